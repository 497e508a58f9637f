"""Watches a case play undisturbed, and lists the faults that could strike it."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from approvals import models as approvals
from approvals.models import Approval, ApprovalState
from evaluation.drills import outages, rights
from evaluation.drills.fault import Fault
from evaluation.trials.meddling import Meddler
from evaluation.trials.trial import Trial
from runs.journal import Type
from runs.models import Event
from sayso import Tool, ToolCall
from sayso.tools import Effect

# A crash just before a commit leaves what a crash after the one before it leaves, unless a write lies between them.
_AFTER = {
    "model.replied": "after the model's reply",
    "call.intended": "in {tool}, before it takes effect",
    "call.succeeded": "after {tool}",
    "call.failed": "after {tool} fails",
    "call.refused": "after {tool} is refused",
    "approval.opened": "on asking about {tool}",
    "sleep.started": "at the start of a sleep",
    "sleep.ended": "after a sleep",
    "child.started": "on starting {tool}",
    "child.ended": "on hearing from {tool}",
}


class Survey(Meddler):
    def __init__(self) -> None:
        self._reached: Counter[str] = Counter()
        self._crashes: list[tuple[str, int, str]] = []
        self._tools: dict[str, Tool] = {}
        self._datable: set[str] = set()
        self._models: dict[str, int] = {}
        """By name, how many effects there were at its last request."""
        self._effects = 0
        self._approvals: list[Approval] = []

    def tool(self, trial: Trial, tool: Tool, args: dict[str, Any], call: ToolCall, proceed: outages.Proceed) -> Any:
        is_first = tool.name not in self._tools
        self._tools.setdefault(tool.name, trial.driver.worker.catalog.tools.get(tool.name, tool))
        result = proceed()
        if is_first and isinstance(result, dict):
            self._datable.add(tool.name)
        return result

    def model(self, trial: Trial, name: str) -> None:
        self._models[name] = len(trial.ledger)

    def waiting(self, trial: Trial, approval: Approval) -> None:
        if approval.kind == approvals.Kind.ACTION:
            self._approvals.append(approval)

    def point(self, trial: Trial, name: str) -> None:
        self._reached[name] += 1
        moment, _, type = name.partition(":")
        where = _AFTER.get(type) if moment == "after" else None
        if name == "after:tool" and len(trial.ledger) > self._effects:
            self._effects, type, where = len(trial.ledger), Type.INTENDED, "in {tool}, after it takes effect"
        if where:
            event = Event.objects.filter(type=type).select_related("run").latest("at", "seq")
            whose = f" of {event.run.agent}" if event.run.parent_id else ""
            place = f"at step {event.step}{whose}, {where.format(tool=event.tool or 'a call')}"
            self._crashes.append((name, self._reached[name], place))

    def faults(self) -> Iterator[Fault]:
        """Take them all before the stage plays its next trial."""
        yield from (outages.WorkerDies(*crash) for crash in self._crashes)
        for name, tool in self._tools.items():
            yield from (fault(tool) for fault in (outages.DownOnce, outages.Down, outages.Slow, outages.Rubbish))
            if tool.effect is Effect.READ:
                yield outages.Missing(tool)
                if name in self._datable or tool.max_age:
                    yield outages.Stale(tool)
        for name, effects in self._models.items():
            yield from (outages.ModelDown(name, lasts=lasts, after_effects=min(effects, 1)) for lasts in (False, True))
        asked: Counter[str] = Counter()
        for approval in self._approvals:
            asked[approval.tool] += 1
            kinds: list[type[rights.WaitFault]] = [rights.Expires]
            if Approval.objects.filter(id=approval.id, state=ApprovalState.APPROVED).exists():
                kinds += [rights.RequesterDisabled, rights.ApproverDemoted, rights.PolicyDenies]
            yield from (kind(approval.tool, asked[approval.tool]) for kind in kinds)
