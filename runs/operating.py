"""What an operator does to a run: pause, resume and cancel it."""

from dataclasses import dataclass, field
from typing import Any

from people import chain
from people.refusals import Conflict, Invalid
from people.roles import Actor, Role
from runs import wiring
from runs.access import find_run
from runs.history import History
from runs.journal import Change, Entry, Journal, Type, locked
from runs.models import Run
from runs.starting import check_budget
from runs.states import LIVE, Pause, State, StepKind, StepState
from runs.steps import Step

MAX_NOTE = 4000


@dataclass(frozen=True)
class Supplied:
    """The result that an operator gives in place of a step that cannot succeed."""

    result: Any
    step: int | None = None


@dataclass(frozen=True)
class Resumption:
    budget: dict[str, Any] = field(default_factory=dict)
    """New totals for the fields that it names."""
    note: str = ""
    supplied: Supplied | None = None


def pause(actor: Actor, run_id: str) -> Run:
    """A call that is under way finishes and is recorded; nothing more starts."""
    actor.require(Role.OPERATOR, "pause a run")
    with locked(find_run(actor, run_id).id) as journal:
        if journal.run.ended:
            raise Conflict(f"This run cannot be paused: it is {journal.run.state}.")
        if journal.run.state in LIVE:
            unsettled = any(step.doubts for step in History(journal.read()).steps)
            data = {"reason": Pause.OPERATOR, "detail": f"{actor.name} paused it.", "unsettled": unsettled}
            told = wiring.gate.tell_owner(journal.run, "run.paused", f"{run_id} {journal.run.head_seq}")
            journal.append(told + Entry(Type.PAUSED, data, actor=actor.name))
    return journal.run


def resume(actor: Actor, run_id: str, how: Resumption) -> Run:
    """Go on from the last checkpoint. In a failed run, the step that failed it is tried afresh."""
    actor.require(Role.OPERATOR, "resume a run")
    check_budget(how.budget)
    if len(how.note) > MAX_NOTE:
        raise Invalid(f"The note may be at most {MAX_NOTE:,} characters long.")
    with locked(find_run(actor, run_id).id) as journal:
        if journal.run.state not in (State.PAUSED, State.FAILED):
            raise Conflict(f"Only a paused or failed run can be resumed, and this one is {journal.run.state}.")
        history = History(journal.read())
        cause = history.stop.step if history.stop else None
        data = {"budget": how.budget, "note": how.note.strip()}
        change = Change.of(Entry(Type.RESUMED, data, step=None if how.supplied else cause, actor=actor.name))
        if how.supplied:
            step = _step_to_supply(history, how.supplied.step)
            data = {"result": how.supplied.result, "source": "person" if _lacks_its_result(step) else "operator"}
            change += Entry(Type.SUCCEEDED, data, step=step.number, tool=step.label, actor=actor.name)
        journal.append(change)
    return journal.run


def cancel(actor: Actor, run_id: str) -> Run:
    actor.require(Role.OPERATOR, "cancel a run")
    with locked(find_run(actor, run_id).id) as journal:
        if journal.run.state == State.COMPLETED:
            raise Conflict("This run cannot be cancelled: it is completed.")
        if journal.run.state != State.CANCELLED:
            end(journal, f"{actor.name} cancelled it.", by=actor.name)
    return journal.run


def end(journal: Journal, reason: str, by: str = "") -> None:
    """Cancel a locked run. Its pending actions are withdrawn; a question about an unknown outcome stays."""
    steps = History(journal.read()).steps
    change = Change()
    for step in steps:
        if step.approval and step.state is StepState.WAITING:
            change += wiring.gate.withdraw(step, "The run was cancelled.")
    unsettled = any(step.doubts for step in steps)
    change += wiring.gate.tell_ended(journal.run, chain.authority())
    journal.append(change + Entry(Type.CANCELLED, {"reason": reason, "unsettled": unsettled}, actor=by))


def suppliable(history: History) -> list[Step]:
    """The calls that have failed or are stuck, and whose outcome the agent has not yet built on."""
    last = history.steps[-1].turn if history.steps else 0
    calls = [step for step in history.steps[last - 1 :] if step.kind is StepKind.TOOL and not step.doubts]
    return [step for step in calls if step.state in (StepState.FAILED, StepState.PENDING) or _lacks_its_result(step)]


def _lacks_its_result(step: Step) -> bool:
    """It is known to have happened, but whoever said so gave no result, and a workflow may have needed one."""
    return step.outcome.get("source") in ("person", "reconcile") and step.outcome["result"] is None


def _step_to_supply(history: History, number: int | None) -> Step:
    steps = suppliable(history)
    for step in steps:
        if number in (None, step.number):
            return step
    which = f"Only step {' or '.join(str(step.number) for step in steps)} can" if steps else "No step of this run can"
    raise Invalid(f"{which} be given a result: it must be one of the latest calls, and have failed or be stuck.")
