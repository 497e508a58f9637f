"""Resuming "with today's call": the steps that a workflow's code no longer asks for are set aside, if none was tried.

The worker that pauses a run as `code_changed` records which steps those are. Once they are superseded, a replay passes
over them, and whatever the code asks for in their place is a new step, with a new key and no votes.
"""

from runs.engine.replay import why_not_replaceable
from runs.gate import Gate
from runs.history import History
from runs.journal import Change, Entry, Record, Type
from runs.states import Pause
from sayso.exceptions import Conflict


def why_not_afresh(stop: Record | None) -> str | None:
    """Return why a run that this event stopped cannot be resumed with today's call, or None if it can."""
    if stop is None or stop.type is not Type.PAUSED or stop.data["reason"] != Pause.CODE_CHANGED:
        return "Only a run that is paused as code_changed can take today's call. Resume this one in the ordinary way."
    if "mismatch" not in stop.data:
        return (
            "This pause does not say what today's call is. Resume the run in the ordinary way, "
            "and try again if it pauses once more. If the agent is no longer a workflow, start a new run."
        )
    return stop.data["mismatch"]["obstacle"] or None


def replacement(history: History, gate: Gate, by: str, seen: int | None) -> Change:
    """Return the change that sets aside a paused run's outdated steps. `seen` is the pause that the person saw."""
    stop = history.stop
    if obstacle := why_not_afresh(stop):
        raise Conflict(obstacle)
    assert stop is not None
    assert stop.type is Type.PAUSED
    if seen not in (None, stop.seq):
        raise Conflict("The run has paused again since this page was opened. Look at today's call, and then decide.")
    steps = [history.steps[number - 1] for number in stop.data["mismatch"]["steps"]]
    if obstacle := why_not_replaceable(steps):
        raise Conflict(obstacle)
    reason = f"The agent's code has changed, and {by} resumed the run with today's call in place of this one."
    changes = []
    for step in steps:
        if not step.settled:
            refusal = Entry(Type.REFUSED, {"cause": "withdrawn", "reason": reason}, step=step.number, tool=step.label)
            changes.append(gate.withdraw(step, reason, even_if_approved=True) + refusal)
        changes.append(Change.of(Entry(Type.REPLACED, {}, step=step.number, tool=step.label, actor=by)))
    return Change(
        tuple(entry for each in changes for entry in each.entries),
        tuple(write for each in changes for write in each.writes),
    )
