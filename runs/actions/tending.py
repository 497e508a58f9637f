"""Moves a thread on as far as it can go without its agent."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from django.db import transaction

from people import chain
from people.keys import Tampered
from people.prepared import Prepared
from runs import clock, wiring
from runs.actions import folds, resting
from runs.actions.declared import tool_of
from runs.actions.folds import ThreadWriter
from runs.actions.states import may_go_on
from runs.connections import DATABASE_AWAY
from runs.engine import clearance, driver, outcomes
from runs.engine.attempts import Ending, Outcome
from runs.engine.clearance import Cleared
from runs.engine.entries import entry
from runs.engine.writer import Writer
from runs.journal import Entry, Stale, Type, locked
from runs.models import Run
from runs.outages import outage_of
from runs.states import LIVE, StepState, Wait
from runs.steps import Step
from sayso import Tool

log = logging.getLogger(__name__)
T = TypeVar("T")

_DUE = Prepared(lambda id: Run.objects.filter(id=id).values_list("due_at"))


def in_thread(run_id: str, act: Callable[[ThreadWriter], T]) -> tuple[ThreadWriter, T]:
    """Do something to a thread in one transaction, with all that is due done before it and all that follows after."""
    while True:
        with suppress(Stale), locked(run_id) as journal:
            journal.authority = chain.authority()
            writer = folds.take(journal)
            waited_for_its_agent = writer.run.reason == Wait.OUTSIDE
            _move_on(writer)
            done = act(writer)
            _move_on(writer)
            resting.park(writer)
            # A thread that waits only for its agent, before and after, has had no action pending.
            if not (waited_for_its_agent and writer.run.reason == Wait.OUTSIDE):
                resting.tell_of_decisions(writer)
            transaction.on_commit(partial(folds.keep, writer))
            return writer, done


def tend(run_id: str) -> None:
    """Harmless for a thread that needs nothing."""
    try:
        if any(due_at and due_at <= clock.now() for (due_at,) in _DUE.all(run_id)):
            in_thread(run_id, _end_if_idle)
    except Tampered as error:
        log.error("%s It is not executed.", error)
        driver.set_aside(run_id)
    except DATABASE_AWAY as error:
        log.warning("%s Run %s stays due.", outage_of(error), run_id)


def tool_for(step: Step) -> Tool:
    assert step.first
    return tool_of(step.tool, step.first.data)


def clear(writer: Writer, step: Step, fresh: dict[str, Any] | None = None) -> Cleared | None:
    """Leave to start. Otherwise the refusal or the question to a person is recorded. `fresh` is a newer preview."""
    cleared = clearance.clear(writer, step, tool_for(step), lambda args: fresh or last_preview(step))
    if isinstance(cleared, Cleared):
        return cleared
    writer.commit(cleared)
    return None


def last_preview(step: Step) -> dict[str, Any] | None:
    """After an edit its words would describe other arguments, so only the facts that it rests on are kept."""
    assert step.first
    shown = step.asks[-1] if step.asks else step.first
    preview: dict[str, Any] | None = shown.data["preview"]
    if preview and step.edit and step.edit.seq > shown.seq:
        return preview | {"summary": "", "changes": {}, "code": None}
    return preview


def withdraw(writer: Writer, step: Step, reason: str) -> None:
    refusal = Entry(Type.REFUSED, {"cause": "withdrawn", "reason": reason}, step.number, step.label)
    writer.commit(wiring.gate.withdraw(step, reason) + refusal)


def finish(writer: ThreadWriter, output: Any, why: str, by: str = "") -> None:
    """What nobody has claimed is withdrawn, and what is claimed becomes a question to a person."""
    for step in writer.open_steps:
        if step.state is StepState.RUNNING:
            _lapse(writer, step, f"{why} No result had come.")
        if not step.settled and not step.doubts:
            withdraw(writer, step, why)
    ended = wiring.gate.tell_ended(writer.run, writer.journal.authority)
    writer.commit(ended + Entry(Type.COMPLETED, {"output": output, "why": why}, actor=by))


def _move_on(writer: ThreadWriter) -> None:
    for step in writer.open_steps:
        if step.state is StepState.RUNNING and step.doubts[step.attempts].ends <= clock.now():
            _lapse(writer, step, f"No result came in the {step.doubts[step.attempts].timeout:g} seconds of its claim.")
        if step.state is StepState.UNKNOWN and not step.approval:
            shown = {
                "cause": step.failures[-1].data["error"],
                "reconcile": "Its agent runs elsewhere, and may yet answer.",
            }
            writer.commit(wiring.gate.ask_outcome(writer.run, writer.history, step, shown))
        is_unchecked = step.state is StepState.PENDING and not step.allowed and may_go_on(writer, step)
        if is_unchecked and (cleared := clear(writer, step)):
            writer.commit(entry(step, Type.ALLOWED, cleared.tool, cleared.args, **cleared.basis))


def _lapse(writer: Writer, step: Step, why: str) -> None:
    lost = Outcome(Ending.VANISHED, error=why)
    writer.commit(outcomes.failed(writer.run, step, tool_for(step), None, step.attempts, lost))


def _end_if_idle(writer: ThreadWriter) -> None:
    if writer.run.state in LIVE and (moment := resting.idle_at(writer)) and moment <= clock.now():
        finish(writer, None, "The thread ended, because its agent had gone quiet.")
