"""The kinds of step. `calls.advance` drives them all through one interface, `StepHandler`.

To add a kind, declare a `sayso.tools.BuiltIn` with its name and the schema of its arguments, write a handler, and list
the two in `HANDLERS`. A workflow can then pass it to `ctx.call`, and an `Agent` can have it among its tools. Replay,
budgets, holds, parking and cancellation come from the driver, and a fork copies the step's events like any others.

The handlers for users' own tools are `calls.HostedCallHandler` and `runs.actions.driver.OutsideCallHandler`.
"""

from abc import ABC, abstractmethod
from types import NoneType
from typing import Any, Generic, TypeVar

from runs import clock
from runs.engine import children, clearance, pacing, signals
from runs.engine.attempts import AttemptResult, Ending
from runs.engine.lease import Lease
from runs.engine.outcomes import Inconclusive
from runs.engine.writer import MustWait, Waiting, Writer, for_step
from runs.journal import Entry, Type, events
from runs.journal.values import RefusedAnswer
from runs.states import Wait
from runs.steps import Step
from sayso import Tool
from sayso.builtin_tools import Delegation, Memory, Question, SignalWait, Sleep
from sayso.exceptions import InvalidValue

W = TypeVar("W", bound=Writer)
T = TypeVar("T", bound=Tool | None)


class StepHandler(ABC, Generic[W, T]):
    """Does what is particular to one kind of step. There is a method for each state, and most kinds need only `start`.

    A method commits events through `writer`, or raises `MustWait`. It is called again for as long as the step stays in
    that state, perhaps by another worker, so a handler must keep nothing that is not in the journal.
    """

    def __init__(self, writer: W, step: Step, tool: T) -> None:
        self.writer, self.step, self.tool = writer, step, tool

    @abstractmethod
    def start(self) -> None:
        """Start a pending step."""

    def start_early(self) -> None:
        """Ask or refuse now, while an earlier step of the same reply waits. This must change nothing in the world."""

    def resume(self) -> None:
        """Go on with a waiting step. By default it looks for its signal, or waits on for its child or its decision.

        The journal says which of those it is, because the agent's code may have changed since the step began.
        """
        if self.step.listening:
            return signals.hear(self.writer, self.step, self.step.listening.data)
        if self.step.child:
            raise MustWait(Waiting(Wait.CHILD, awaits=self.step.child))
        raise MustWait(Waiting(Wait.APPROVAL, approval=self.step.approval))

    def lapse(self) -> AttemptResult:
        """Return why a running step's attempt is given up, or raise `MustWait` while its result may still come.

        A worker records the results of its own attempts, so one that it finds running is a lost worker's.
        """
        return AttemptResult(Ending.VANISHED, error="Its worker was lost while the call was under way.", is_over=False)

    def reconcile(self) -> Inconclusive | None:
        """Find out whether an unknown step happened, and commit that. Otherwise return what to tell a person."""
        return Inconclusive("This tool has no way to check for itself.")


class QuestionHandler(StepHandler[Lease, Question]):
    """`ctx.ask` and `ask_person`. An answer in text settles the step, and one with a type comes back here first."""

    def start(self) -> None:
        writer, step = self.writer, self.step
        if not (call := clearance.validate(writer, step, self.tool)):
            return
        refused: RefusedAnswer | None = None
        if vote := step.votes[-1] if step.votes else None:
            try:
                self.tool.read(vote.data["answer"])
            except InvalidValue as invalid:
                refused = {"by": vote.actor, "answer": vote.data["answer"], "problems": invalid.problems}
            else:
                given = events.Succeeded(result=vote.data["answer"], source="answer")
                writer.commit(for_step(step, Entry(Type.SUCCEEDED, given, actor=vote.actor, approval=vote.approval)))
                return
        writer.commit(clearance.opened(writer.gate.ask_question(call.proposal, refused), call.proposal))

    def start_early(self) -> None:
        self.start()


class MemoryHandler(StepHandler[Lease, Memory]):
    """A plan, a note, or a look at a result that was cut. The step only records its arguments."""

    def start(self) -> None:
        if call := clearance.validate(self.writer, self.step, self.tool):
            data = events.Succeeded(args=call.proposal.args, result=self.tool.result, source=self.tool.source)
            self.writer.commit(for_step(self.step, Entry(Type.SUCCEEDED, data), self.tool))

    def start_early(self) -> None:
        clearance.validate(self.writer, self.step, self.tool)


class DelegationHandler(StepHandler[Lease, Delegation]):
    """`ctx.delegate`, and an agent among another's tools. The end of the child run settles the step."""

    def start(self) -> None:
        self.writer.commit(children.start_child(self.writer, self.step, self.tool))


class SleepHandler(StepHandler[Lease, Sleep]):
    """`ctx.sleep`. The step records when it will end, and waits until then."""

    def start(self) -> None:
        if not self.step.recorded:
            seconds = self.step.args["seconds"]
            slept: events.Slept = {"seconds": seconds, "until": clock.after(seconds)}
            if self.step.patches:
                slept["patches"] = self.step.patches
            self.writer.commit(Entry(Type.SLEPT, slept, step=self.step.number))
        self.resume()

    def resume(self) -> None:
        if not pacing.wait_until(self.step.due):
            self.writer.commit(Entry(Type.WOKE, {}, step=self.step.number))


class SignalHandler(StepHandler[Lease, SignalWait]):
    """`ctx.wait_for` and `wait_for_signal`. A signal or the timeout settles the step."""

    def start(self) -> None:
        if clearance.validate(self.writer, self.step, self.tool):
            self.writer.commit(signals.begin(self.writer, self.step, self.tool))

    def start_early(self) -> None:
        clearance.validate(self.writer, self.step, self.tool)


class MissingToolHandler(StepHandler[Lease, None]):
    """A call of a tool that the agent does not have, or no longer has."""

    def start(self) -> None:
        self.writer.commit(clearance.no_such_tool(self.step, self.writer.agent.tools))

    def start_early(self) -> None:
        self.start()


HANDLERS: dict[type, type[StepHandler[Lease, Any]]] = {
    Question: QuestionHandler,
    Memory: MemoryHandler,
    Delegation: DelegationHandler,
    Sleep: SleepHandler,
    SignalWait: SignalHandler,
    NoneType: MissingToolHandler,
}
"""The handler for each class of tool. A tool of any other class is a user's own."""
