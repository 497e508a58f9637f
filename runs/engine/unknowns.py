"""Writes whose outcome nobody knows: ask the tool's `reconcile`, and failing that a person."""

from datetime import datetime

from runs import clock, wiring
from runs.engine import outcomes
from runs.engine.attempts import Attempt, Ending, Outcome
from runs.engine.entries import entry
from runs.engine.lease import Lease
from runs.engine.waiting import MustWait, Waiting
from runs.journal import Type
from runs.models import Worker
from runs.states import StepState, Wait
from runs.steps import Step
from sayso import Happened, NotHappened, Tool
from sayso.tools import Effect


def recover(lease: Lease, step: Step, tool: Tool | None) -> None:
    """Record that an intent of an earlier worker has no result."""
    lost = Outcome(Ending.VANISHED, error="Its worker was lost while the call was under way.", is_over=False)
    lease.commit(outcomes.failed(lease.run, step, tool, None, step.attempts, lost))


def resolve(lease: Lease, step: Step, tool: Tool | None) -> Waiting | None:
    """Settle an unknown outcome if the tool can tell. Otherwise make sure that a person is asked, and say what for."""
    said, look_again = "This tool has no way to check for itself.", None
    if tool and "reconcile" in tool.hooks:
        attempt = Attempt(lease, step, tool, step.args, step.attempts)
        # Read before the hook runs: its "no" must have been found after the last attempt could land.
        landing_until = may_land_until(step)
        answer = attempt.hook("reconcile")
        if isinstance(answer.result, Happened):
            outcome = Outcome(Ending.RETURNED, answer.result.result)
            outcome = outcome if outcome.result is None else attempt.checked(outcome)
            withdrawn = wiring.gate.withdraw(step, "The tool checked for itself: it happened.")
            lease.commit(withdrawn + outcomes.succeeded(step, tool, step.args, outcome, "reconcile"))
            return None
        denies = isinstance(answer.result, NotHappened)
        if denies and landing_until is None:
            withdrawn = wiring.gate.withdraw(step, "The tool checked for itself: it did not happen.")
            undone = entry(step, Type.NOT_HAPPENED, source="reconcile")
            lease.commit(withdrawn + wiring.gate.give_back(lease.run, step) + undone)
            return None
        said = f"The tool's own check failed: {answer.error}" if answer.error else "The tool's own check cannot tell."
        if denies:
            said = "The tool's own check finds no trace of it so far, but the attempt may still land."
            # A live worker keeps pushing that moment out, so it is waited for only once.
            still_in_time = any(doubt.ends > clock.now() for doubt in step.doubts.values())
            look_again = landing_until if still_in_time or not step.approval else None
    if not step.approval:
        shown = {"cause": step.failures[-1].data["error"], "reconcile": said}
        lease.commit(wiring.gate.ask_outcome(lease.run, lease.history, step, shown))
    return Waiting(Wait.APPROVAL, look_again, approval=step.approval)


def await_earlier_attempts(lease: Lease, step: Step) -> None:
    """Keep a write from being repeated, whoever said that it did not happen, while a live worker still runs it."""
    if step.effect != Effect.WRITE or not step.under_way:
        return
    if worker := Worker.objects.filter(name__in=step.under_way.values(), alive_until__gt=clock.now()).first():
        told = wiring.gate.tell_owner(lease.run, "write.stuck", f"{step.key(lease.run)} {step.attempts}")
        raise MustWait(Waiting(Wait.ATTEMPT, awaits=worker.name), told)


def wind_up(lease: Lease, step: Step, tool: Tool | None) -> Waiting | None:
    """In a run that has stopped, every intent must still end in a result or a question to a person."""
    if step.state is StepState.RUNNING:
        recover(lease, step, tool)
    if step.state is StepState.PENDING and lease.run.ended:
        lease.commit(entry(step, Type.UNKNOWN, error="The run ended while an earlier attempt was still in doubt."))
    return resolve(lease, step, tool) if step.state is StepState.UNKNOWN else None


def may_land_until(step: Step) -> datetime | None:
    """None once every attempt has returned, or has lost its worker and outlived its timeout."""
    out = [doubt for doubt in step.doubts.values() if not doubt.returned]
    workers = Worker.objects.filter(name__in=[doubt.worker for doubt in out])
    latest = max([*(doubt.ends for doubt in out), *workers.values_list("alive_until", flat=True)], default=None)
    return latest if latest and latest > clock.now() else None
