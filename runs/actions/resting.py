"""Parks a thread between its agent's requests, and tells webhooks which of its actions no longer wait."""

from datetime import datetime, timedelta

from people.prepared import Prepared
from runs import clock, wiring
from runs.actions.folds import ThreadWriter
from runs.actions.states import ActionState, hold_on, state_of
from runs.engine.waiting import Waiting
from runs.journal import Entry, Type
from runs.models import Action
from runs.states import LIVE, State, StepState, Wait

IDLE = timedelta(hours=1)
IDLE_WITH_ALLOWED = timedelta(hours=72)
"""An agent that suspended itself for an approval may be slow to come back for it."""
_AWAITED = Prepared(lambda id: Action.objects.filter(run_id=id, awaited=True).values_list("step", "id"))


def park(writer: ThreadWriter) -> None:
    """Records what it waits for and until when, unless its row says so already."""
    claims = [step.doubts[step.attempts] for step in writer.open_steps if step.state is StepState.RUNNING]
    first_lapse = min((claim.ends for claim in claims), default=None)
    if writer.run.state not in LIVE:
        if writer.run.due_at != first_lapse:
            writer.commit(Entry(Type.RELEASED, {"until": first_lapse}))
    elif not _is_parked(writer, waiting := _waiting(writer, first_lapse or idle_at(writer))):
        writer.commit(waiting.entry)


def idle_at(writer: ThreadWriter) -> datetime | None:
    """When it ends for want of requests. None while a person, a hold or a claim keeps it open."""
    states = {state_of(writer, step) for step in writer.open_steps}
    if states - {ActionState.ALLOWED}:
        return None
    return writer.history.active.at + (IDLE_WITH_ALLOWED if states else IDLE)


def tell_of_decisions(writer: ThreadWriter) -> None:
    pending = {step.number for step in writer.open_steps if state_of(writer, step) is ActionState.PENDING}
    awaited, actions = dict(_AWAITED.all(writer.run.id)), Action.objects.filter(run=writer.run)
    if decided := awaited.keys() - pending:
        for number in decided:
            wiring.gate.tell_decided(writer.run, awaited[number])
        actions.filter(step__in=decided).update(awaited=False)
    if new := pending - awaited.keys():
        actions.filter(step__in=new).update(awaited=True)


def _waiting(writer: ThreadWriter, until: datetime | None) -> Waiting:
    steps = writer.open_steps
    approval = next((step.approval for step in steps if step.approval), "")
    hold = next(filter(None, (hold_on(writer, step) for step in steps if step.state is StepState.PENDING)), "")
    reason = Wait.HOLD if hold else Wait.APPROVAL if approval else Wait.OUTSIDE
    return Waiting(reason, until, awaits=hold, approval=approval)


def _is_parked(writer: ThreadWriter, waiting: Waiting) -> bool:
    """A timer that fires too early will do, since the thread is then only looked at and parked again."""
    run, parked = writer.run, writer.history.parked
    if parked is None or run.state != State.WAITING:
        return False
    if any(parked.data[name] != getattr(waiting, name) for name in ("reason", "awaits", "approval")):
        return False
    if run.due_at is None:
        return waiting.until is None
    return clock.now() < run.due_at and (waiting.until is None or run.due_at <= waiting.until)
