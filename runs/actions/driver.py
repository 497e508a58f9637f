"""Takes an outside agent's thread as far as it can go without that agent, and then parks it.

It does for a thread what `runs.driver` does for a hosted run. The steps go through the same `calls.advance`.
"""

import logging
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from enum import StrEnum
from functools import cached_property, partial
from typing import Any, TypeVar

from django.db import transaction

from people import admin_chain
from runs import clock, holds
from runs.actions.threads import ThreadWriter
from runs.actions.tools import tool_of
from runs.database import DATABASE_AWAY, outage_of
from runs.engine import calls, clearance, outcomes
from runs.engine.attempts import AttemptResult, Ending
from runs.engine.clearance import Cleared
from runs.engine.writer import MustWait, Waiting, Writer, closing_flags, defer_tampered_run, for_step
from runs.gate import Backends
from runs.journal import Entry, Stale, Type, locked
from runs.journal.values import StoredPreview
from runs.models import Action, Run
from runs.states import LIVE, State, StepState, Wait
from runs.steps import Step
from sayso import Tool
from sayso.exceptions import Tampered

log = logging.getLogger(__name__)

IDLE = timedelta(hours=1)
IDLE_WITH_ALLOWED = timedelta(hours=72)
"""An agent that suspended itself for an approval may be slow to come back for it."""

T = TypeVar("T")


def with_locked_thread(run_id: str, backends: Backends, act: Callable[[ThreadWriter], T]) -> tuple[ThreadWriter, T]:
    """Call `act` on a locked thread in one transaction. Its steps are advanced before and after, and it is parked."""
    while True:
        with suppress(Stale), locked(run_id) as journal:
            journal.authority = admin_chain.authority()
            writer = ThreadWriter(journal, backends)
            waited_for_its_agent = writer.run.reason == Wait.OUTSIDE
            _advance_steps(writer)
            done = act(writer)
            _advance_steps(writer)
            park(writer)
            # A thread that waits only for its agent, before and after, has had no action pending.
            if not (waited_for_its_agent and writer.run.reason == Wait.OUTSIDE):
                notify_of_decisions(writer)
            transaction.on_commit(writer.keep_history)
            return writer, done


def advance_thread_if_due(run: Run, backends: Backends) -> None:
    """If a run is an outside agent's thread and is due, advance it once the current transaction has committed.

    Call this after appending to a run that may be a thread. It has no worker for `Journal.append` to wake.
    """
    if run.outside and run.due_at and run.due_at <= clock.now():
        transaction.on_commit(partial(advance_thread, run.id, backends))


def advance_thread(run_id: str, backends: Backends) -> None:
    """Advance a thread whose timer is due, and end it if it is idle. This is harmless for one that needs nothing."""
    try:
        if Run.objects.filter(id=run_id, due_at__lte=clock.now()).exists():
            with_locked_thread(run_id, backends, _end_if_idle)
    except Tampered as error:
        log.error("%s It is not executed.", error)
        defer_tampered_run(run_id, backends.notifier)
    except DATABASE_AWAY as error:
        log.warning("%s Run %s stays due.", outage_of(error), run_id)


class OutsideCallHandler(calls.ToolCallHandler[Writer]):
    """A call of a tool that an outside agent runs. Once it is cleared, the agent is told that it may claim it."""

    def __init__(self, writer: Writer, step: Step) -> None:
        self.writer, self.step = writer, step

    @cached_property
    def tool(self) -> Tool:  # type: ignore[override]
        """The tool as it was declared. Every request looks at every open step, and most need only wait on."""
        return tool_for(self.step)

    def start(self) -> None:
        if self.step.allowed or not may_go_on(self.writer, self.step):
            raise MustWait(Waiting(Wait.OUTSIDE))
        super().start()

    def preview(self, args: dict[str, Any]) -> StoredPreview | None:
        return last_preview(self.step)

    def execute(self, cleared: Cleared) -> None:
        self.writer.commit(for_step(self.step, Entry(Type.ALLOWED, {**cleared.basis}), cleared.tool, cleared.args))

    def lapse(self) -> AttemptResult:
        claim = self.step.doubts[self.step.attempts]
        if claim.ends > clock.now():
            raise MustWait(Waiting(Wait.OUTSIDE, claim.ends))
        return AttemptResult(Ending.VANISHED, error=f"No result came in the {claim.timeout:g} seconds of its claim.")

    def reconcile(self) -> outcomes.Inconclusive:
        return outcomes.Inconclusive("Its agent runs elsewhere, and may yet answer.")


class ClaimHandler(calls.ToolCallHandler[Writer]):
    """An outside agent's claim of a pending call. It is cleared once more, and the claim is then its intent."""

    def __init__(self, writer: Writer, step: Step, digest: str, timeout: float, fresh: StoredPreview | None) -> None:
        """`digest` is that of the claim's key, and `fresh` is a newer preview if the agent sent one."""
        super().__init__(writer, step, tool_for(step))
        self._digest, self._timeout, self._fresh = digest, timeout, fresh

    def preview(self, args: dict[str, Any]) -> StoredPreview | None:
        return self._fresh or last_preview(self.step)

    def execute(self, cleared: Cleared) -> None:
        run, step = self.writer.run, self.step
        self.writer.commit(clearance.intent(run, step, cleared, worker="", timeout=self._timeout, claim=self._digest))


def tool_for(step: Step) -> Tool:
    """Return a step's tool, as the agent declared it with that action."""
    assert step.first
    assert step.first.type is Type.PROPOSED
    return tool_of(step.tool, step.first.data)


def last_preview(step: Step) -> StoredPreview | None:
    """Return the latest preview of a step.

    After an edit its words would describe other arguments, so only the facts that it rests on are kept.
    """
    assert step.first
    shown = step.asks[-1] if step.asks else step.first
    preview = shown.data.get("preview")
    if preview and step.edit and step.edit.seq > shown.seq:
        preview = preview | {"summary": "", "changes": {}, "code": None}
        preview.pop("diff", None)
        preview.pop("diff_notes", None)
        preview.pop("diff_left_out", None)
    return preview


def withdraw(writer: Writer, step: Step, reason: str) -> None:
    """Refuse a step that nobody has claimed, and take its approval off the queue."""
    refusal = Entry(Type.REFUSED, {"cause": "withdrawn", "reason": reason}, step=step.number, tool=step.label)
    writer.commit(writer.gate.withdraw(step, reason) + refusal)


def finish(writer: ThreadWriter, output: Any, why: str, by: str = "") -> None:
    """End a thread. What nobody has claimed is withdrawn, and what is claimed becomes a question to a person."""
    for step in writer.open_steps:
        if step.state is StepState.RUNNING:
            lapse = AttemptResult(Ending.VANISHED, error=f"{why} No result had come.")
            outcomes.recover(writer, step, tool_for(step), lapse)
        if not step.settled and not step.doubts:
            withdraw(writer, step, why)
    flags = closing_flags(writer.history.steps)
    ended = writer.notifier.tell_ended(writer.run, writer.journal.authority)
    writer.commit(ended + Entry(Type.COMPLETED, {"output": output, "why": why, "flags": flags}, actor=by))


def _advance_steps(writer: ThreadWriter) -> None:
    """Advance each open step until it has settled or must wait. `park` then records what the thread waits for."""
    for step in writer.open_steps:
        handler = OutsideCallHandler(writer, step)
        with suppress(MustWait):
            while not step.settled:
                calls.advance(handler)


def _end_if_idle(writer: ThreadWriter) -> None:
    if writer.run.state in LIVE and (moment := idle_at(writer)) and moment <= clock.now():
        finish(writer, None, "The thread ended, because its agent had gone quiet.")


# What an outside agent is told of a step.


class ActionState(StrEnum):
    """A step's state, as its outside agent is told it."""

    PENDING = "pending"  # For a person, a delay, a hold or an operator who paused its thread.
    ALLOWED = "allowed"  # It may be claimed, which checks everything again.
    DENIED = "denied"
    WITHDRAWN = "withdrawn"  # By its agent, or by the end of its thread.
    CLAIMED = "claimed"
    DONE = "done"
    FAILED = "failed"  # Nothing happened.
    UNKNOWN = "unknown"


_STATES = {
    StepState.RUNNING: ActionState.CLAIMED,
    StepState.UNKNOWN: ActionState.UNKNOWN,
    StepState.DONE: ActionState.DONE,
    StepState.FAILED: ActionState.FAILED,
    StepState.REJECTED: ActionState.DENIED,
}


def state_of(writer: Writer, step: Step) -> ActionState:
    """Return the state that an outside agent is told a step is in."""
    if step.state in _STATES and step.outcome.get("cause") != "withdrawn":
        return _STATES[step.state]
    if step.settled or writer.run.ended:
        return ActionState.WITHDRAWN
    return ActionState.ALLOWED if step.allowed and may_go_on(writer, step) else ActionState.PENDING


def may_go_on(writer: Writer, step: Step) -> bool:
    """Check whether a step is free of any pause, ending or hold."""
    return writer.run.state in LIVE and not hold_on(writer, step)


def hold_on(writer: Writer, step: Step) -> str:
    """Return the name of the hold that stops a step. Empty if there is none."""
    return holds.blocking_hold(writer.journal.authority, writer.run.agent, step.tool) or ""


# Parks a thread between its agent's requests, and tells webhooks which of its actions no longer wait.


def park(writer: ThreadWriter) -> None:
    """Record what a thread waits for and until when, unless its row says so already."""
    claims = [step.doubts[step.attempts] for step in writer.open_steps if step.state is StepState.RUNNING]
    first_lapse = min((claim.ends for claim in claims), default=None)
    if writer.run.state not in LIVE:
        if writer.run.due_at != first_lapse:
            writer.commit(Entry(Type.RELEASED, {"until": first_lapse}))
    elif not _is_parked(writer, waiting := _waiting(writer, first_lapse or idle_at(writer))):
        writer.commit(waiting.entry)


def idle_at(writer: ThreadWriter) -> datetime | None:
    """Return when a thread ends for want of requests. None while a person, a hold or a claim keeps it open."""
    states = {state_of(writer, step) for step in writer.open_steps}
    if states - {ActionState.ALLOWED}:
        return None
    return writer.history.active.at + (IDLE_WITH_ALLOWED if states else IDLE)


def notify_of_decisions(writer: ThreadWriter) -> None:
    """Tell webhooks of the actions that were pending and no longer are."""
    pending = {step.number for step in writer.open_steps if state_of(writer, step) is ActionState.PENDING}
    actions = Action.objects.filter(run=writer.run)
    awaited = dict(actions.filter(awaited=True).values_list("step", "id"))
    if decided := awaited.keys() - pending:
        for number in decided:
            writer.notifier.tell_decided(writer.run, awaited[number])
        actions.filter(step__in=decided).update(awaited=False)
    if new := pending - awaited.keys():
        actions.filter(step__in=new).update(awaited=True)


def _waiting(writer: ThreadWriter, until: datetime | None) -> Waiting:
    steps = writer.open_steps
    approval = next((step.approval for step in steps if step.approval), "")
    hold = next(filter(None, (hold_on(writer, step) for step in steps if step.state is StepState.PENDING)), "")
    # One that is over and still has no leave is held, and a timer in the past would only fire again and again.
    ends = [step.delay.data["until"] for step in steps if step.delay and not step.allowed]
    ends = [moment for moment in ends if not hold or moment > clock.now()]
    reason = Wait.HOLD if hold else Wait.APPROVAL if approval else Wait.DELAY if ends else Wait.OUTSIDE
    return Waiting(reason, min(filter(None, [until, *ends]), default=None), awaits=hold, approval=approval)


def _is_parked(writer: ThreadWriter, waiting: Waiting) -> bool:
    """Check whether the row already says this. A timer that fires early will do: the thread is only parked again."""
    run, parked = writer.run, writer.history.parked
    if parked is None or run.state != State.WAITING:
        return False
    if any(parked.data[name] != getattr(waiting, name) for name in ("reason", "awaits", "approval")):
        return False
    if run.due_at is None:
        return waiting.until is None
    return clock.now() < run.due_at and (waiting.until is None or run.due_at <= waiting.until)
