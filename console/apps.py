"""Connects the engine to the gate and to the broker."""

from django.apps import AppConfig


class ConsoleConfig(AppConfig):
    name = "console"

    def ready(self) -> None:
        from approvals.gate import ApprovalGate
        from console.processes import broker
        from evaluation import production
        from runs import wiring
        from runs.actions.tending import tend
        from runs.figures.keeping import keep_figures

        wiring.gate = ApprovalGate()
        wiring.wake = broker.wake
        wiring.tend = tend
        wiring.digesters.append(keep_figures)
        wiring.digesters.append(production.digest)
