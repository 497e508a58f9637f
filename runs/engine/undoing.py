"""Executes an undo run, whose steps reverse another run's writes, and starts one for `ctx.undo`.

Each step is an ordinary write by a tool such as `refund.undo`. Its business key is the operation key of the write that
it reverses, which is what keeps any two runs from both reversing it.
"""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

from runs.engine import calls, children, reversible
from runs.engine.handlers import HANDLERS, StepHandler
from runs.engine.lease import Lease
from runs.engine.writer import for_step
from runs.journal import Change, Entry, Type, events
from runs.journal.values import KeptWrite, WriteToUndo
from runs.states import StepKind, StepState
from runs.steps import Step
from sayso import Tool
from sayso.exceptions import Conflict, Invalid
from sayso.options import UNDO_SUFFIX
from sayso.text import counted
from sayso.tools import BuiltIn
from sayso.undo import Undo


class UndoStopped(Exception):
    """A write was not undone, so the older ones are left alone. `step` is tried afresh if the run is resumed."""

    def __init__(self, what: str, why: str, older: int, step: Step | None = None) -> None:
        left = f" {counted(older, 'older write')} {'was' if older == 1 else 'were'} left alone." if older else ""
        super().__init__(f"{what} {why.strip().rstrip('.')}.{left}")
        self.step = step.number if step and step.state is StepState.FAILED else None


def run_undo(lease: Lease) -> dict[str, list[KeptWrite]]:
    """Undo the requested writes one by one, and return the run's output. Raises `UndoStopped` or `Suspended`."""
    request = lease.history.undo
    assert request is not None
    undone, kept, left = list[KeptWrite](), list(request["kept"]), len(request["writes"])
    for number, writes in enumerate(_parts(lease.run.agent, request["writes"]), 1):
        left -= len(writes)
        if _taker(writes[0]) == lease.run.agent:
            step = _undo_own(lease, number, writes[0], left)
        else:
            step = _hand_over(lease, number, writes, left)
        named = [KeptWrite(step=each["step"], tool=each["tool"]) for each in writes]
        if step.outcome.get("source") == "operator":  # A result in place of an undo that cannot succeed.
            kept += named
        elif step.child:
            undone, kept = undone + step.outcome["result"]["undone"], kept + step.outcome["result"]["kept"]
        else:
            undone += named
    return {"undone": undone, "kept": kept}


def _parts(own: str, writes: list[WriteToUndo]) -> Iterator[list[WriteToUndo]]:
    """Yield what each step undoes: one write of the run's own agent, or another agent's that follow each other."""
    for agent, together in groupby(writes, _taker):
        its = list(together)
        yield from ([each] for each in its) if agent == own else [its]


def _taker(write: WriteToUndo) -> str:
    """Return the agent whose undo run takes a write next."""
    return write.get("through", write["agent"])


def _undo_own(lease: Lease, number: int, write: WriteToUndo, older: int) -> Step:
    name, failed = write["tool"] + UNDO_SUFFIX, f"Step {write['step']} ({write['tool']}) was not undone."
    step = lease.history.step(number) or lease.history.add(StepKind.TOOL, name, write["args"])
    if not step.settled:
        undo, tool = lease.worker.catalog.tools.get(name), None
        if not step.recorded and (why := _why_impossible(undo, write)):
            raise UndoStopped(failed, why, older)
        if isinstance(undo, Undo):
            result = lease.journal.blobs.with_files(write["result"], loaded=True)
            summary = write["summary"] or f"{write['tool']}, step {write['step']} of run {lease.run.undoes_id}"
            tool = undo.for_call(write["key"], result, summary)
        calls.settle(lease, [step], lambda _: tool)
    if step.state is not StepState.DONE:
        raise UndoStopped(failed, _why_not_done(step), older, step)
    return step


def _why_impossible(undo: Tool | None, write: WriteToUndo) -> str | None:
    if not isinstance(undo, Undo):
        return f"Today's version of {write['agent']} has no undo for it."
    if write["lost_result"] and undo.needs_result:
        return "Its undo needs its result, which was lost. Give the hook's `result` a default, and use `call.undoes`."
    return None


def _why_not_done(step: Step) -> str:
    assert step.ending
    if step.state is StepState.REJECTED and step.ending.actor:
        return f"{step.ending.actor} rejected its undo. {step.outcome['reason']}"
    return step.outcome.get("error") or step.outcome.get("reason") or "Its undo did not run."


def _hand_over(lease: Lease, number: int, writes: list[WriteToUndo], older: int) -> Step:
    """Have a child undo another agent's writes, so that they run on its workers and under its policies and holds."""
    tool, asked = BackOut(writes), {"steps": [each["step"] for each in writes]}
    step = lease.history.step(number) or lease.history.add(StepKind.TOOL, tool.name, asked)
    calls.settle(lease, [step], lambda _: tool)
    if step.state is not StepState.DONE:
        raise UndoStopped(f"The undo of {_taker(writes[0])}'s writes stopped.", _why_not_done(step), older, step)
    return step


class BackOut(BuiltIn):
    """The step that starts an undo run as a child: for `ctx.undo`, or for the given writes of another agent."""

    def __init__(self, writes: list[WriteToUndo] | None = None) -> None:
        super().__init__("undo", "Undo this run's writes.", {"type": "object"})
        self.name, self.writes = "ctx.undo", writes  # No tool of a user's can have this name.


class BackOutHandler(StepHandler[Lease, BackOut]):
    """The end of the child settles the step."""

    def start(self) -> None:
        lease, step = self.writer, self.step
        if writes := self.tool.writes:
            assert lease.run.undoes_id
            handed: events.UndoRequested = {"writes": reversible.copied_in_full(writes), "kept": []}
            lease.commit(self._child(_taker(writes[0]), lease.run.undoes_id, handed))
            return
        try:
            made = reversible.writes_of(lease.run, lease.history)
            request = reversible.request_for(reversible.choose(made, step.asked["steps"]), made, lease.run)
        except (Invalid, Conflict) as refusal:
            lease.commit(for_step(step, Entry(Type.CALL_FAILED, {"error": str(refusal)}), self.tool))
        else:
            lease.commit(self._child(lease.run.agent, lease.run.id, request))

    def _child(self, agent: str, undoes: str, request: events.UndoRequested) -> Change:
        undo = children.UndoChild(agent, undoes, title_of(undoes, request), budget_for(request), request)
        return children.start_undo(self.writer, self.step, undo)


HANDLERS[BackOut] = BackOutHandler


def title_of(original: str, request: events.UndoRequested) -> str:
    """Return the `input` of an undo run, by which lists and approvals know it."""
    return f"Undo {counted(len(request['writes']), 'write')} of run {original}"


def budget_for(request: events.UndoRequested) -> dict[str, Any]:
    """Return the budget of an undo run. Its agent's own was set for other work."""
    return {"steps": len(request["writes"]) or 1, "tool_calls": None, "active_seconds": None, "deadline_seconds": None}
