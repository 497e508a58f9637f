"""The path of a call, from its proposal to its result. Start reading the engine here.

1. A workflow or a model proposes a step, and a worker hands it to `settle`.
2. `advance` moves the step on by one state. It is the only step driver: an outside agent's actions go through it too.
3. `ToolCallHandler.start` asks `clearance` whether the call may start. If it needs an approval, the run is parked.
   The decision makes the run due, a worker replays it, and the call is cleared again from the top.
4. `HostedCallHandler.execute` commits the intent, runs the tool (`attempts`) and records the result (`outcomes`).
   Reads that were proposed together take the same path, with their attempts side by side (`parallel_reads`).

Three exceptions steer this. `Stale` means that someone else appended first, so the step is looked at again. `MustWait`
means that the step cannot go on yet, so the run is parked. `Suspended` means that the run is parked, paused or another
worker's now, and unwinds its workflow. Other kinds of step are in `handlers`.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

from runs import clock, faults
from runs.database import share_connection
from runs.engine import clearance, delays, outcomes, pacing, parallel_reads, sent_results
from runs.engine.attempts import Attempt, AttemptResult
from runs.engine.clearance import Cleared
from runs.engine.handlers import HANDLERS, StepHandler, W
from runs.engine.lease import Lease, Lost
from runs.engine.workspaces import Loan
from runs.engine.writer import MustWait, Waiting, for_step
from runs.journal import Change, Entry, Stale, Type
from runs.journal.values import StoredPreview
from runs.states import StepKind, StepState, Wait
from runs.steps import Step
from sayso import Tool
from sayso.tools import NOT_WRITES

FindTool = Callable[[str], Tool | None]
"""Returns the agent's tool of that name, if it has one."""


def settle(lease: Lease, steps: Sequence[Step], find_tool: FindTool) -> None:
    """Take steps that were proposed together to their ends, in order. Raises `Suspended` if the run must wait."""
    for index, step in enumerate(steps):
        lease.hide(find_tool(step.asked_tool), step.asked)
        if index + 1 < len(steps) and not step.settled:
            attempt_reads(lease, (steps[later] for later in range(index, len(steps))), find_tool)
        while not step.settled:
            try:
                if pacing.is_ready(lease, step):
                    advance(handler_for(lease, step, current_tool(step, find_tool)))
            except Stale:
                continue
            except MustWait as must:
                with suppress(Stale):
                    _start_early(lease, steps[index + 1 :], find_tool)
                    lease.park(must.waiting, _proposal(step) + must.change)
        if step.state is StepState.CANCELLED:
            lease.require_running()


def attempt_reads(lease: Lease, steps: Iterable[Step], find_tool: FindTool) -> None:
    """Attempt side by side the reads with which these steps begin, as far as their order makes no difference."""

    def call_of(step: Step) -> HostedCallHandler | None:
        lease.hide(find_tool(step.asked_tool), step.asked)
        handler = handler_for(lease, step, current_tool(step, find_tool))
        return handler if isinstance(handler, HostedCallHandler) else None

    if lease.worker.overlaps_reads:
        parallel_reads.attempt_together(lease, (call_of(step) for step in steps if not step.settled))


def advance(handler: StepHandler[Any, Any]) -> None:
    """Move a step on from the state that it is in. Raises `MustWait` if it cannot move yet."""
    writer, step = handler.writer, handler.step
    match step.state:
        case StepState.PENDING:
            handler.start()
        case StepState.WAITING:
            handler.resume()
        case StepState.RUNNING:
            lapse = handler.lapse()
            outcomes.recover(writer, step, handler.tool, lapse)
        case StepState.UNKNOWN:
            too_soon = outcomes.too_soon_to_ask_until(step)
            if inconclusive := handler.reconcile():
                raise MustWait(
                    Waiting(Wait.TIMER, too_soon) if too_soon else outcomes.ask_person(writer, step, inconclusive)
                )


def handler_for(lease: Lease, step: Step, tool: Tool | None) -> StepHandler[Lease, Any]:
    """Return the handler with which a worker takes a step. `tool` is None if the agent has none of that name."""
    return HANDLERS.get(type(tool), HostedCallHandler)(lease, step, tool)


class ToolCallHandler(StepHandler[W, Tool]):
    """A call of a user's tool, wherever that runs. It is cleared afresh before every attempt."""

    def start(self) -> None:
        if cleared := clearance.clear(self.writer, self.step, self.tool, self.preview):
            self.execute(cleared)

    @abstractmethod
    def preview(self, args: dict[str, Any]) -> StoredPreview | None:
        """Return what the call would do with these arguments, in its stored form, or None if the tool does not say."""

    @abstractmethod
    def execute(self, cleared: Cleared) -> None:
        """Make an attempt at a call that has just been cleared, or let whoever runs the tool make one."""


class HostedCallHandler(ToolCallHandler[Lease]):
    """A call of a tool that this worker runs itself."""

    def start_early(self) -> None:
        clearance.clear(self.writer, self.step, self.tool, self.preview, early=True)

    def preview(self, args: dict[str, Any]) -> StoredPreview | None:
        if "preview" not in self.writer.worker.catalog.as_called(self.tool).hooks:
            return None
        self.writer.confirm_for_call()
        return clearance.stored_preview(self._next_attempt(args).hook("preview"))

    def execute(self, cleared: Cleared) -> None:
        if attempt := self.prepare(cleared):
            self.record(attempt, attempt.run())

    def prepare(self, cleared: Cleared, shared: Loan | None = None) -> Attempt | None:
        """Commit a cleared call's intent, and return its attempt. That is None if its breaker has just opened."""
        lease, step, tool = self.writer, self.step, self.tool
        circuit = clearance.circuit_of(tool)
        if tool.breaker and not lease.breakers.admit(circuit, tool.timeout):
            if clearance.fallback_for(lease, step, tool):
                return None  # The next clearance hands the call to the fallback.
            raise pacing.breaker_wait(lease, circuit, tool.breaker)
        attempt = self._next_attempt(cleared.args, shared)
        if attempt.lender and not shared:
            attempt.lender.prepare()
        self._commit_intent(cleared)
        faults.point("before:tool")
        return attempt

    def record(self, attempt: Attempt, result: AttemptResult) -> None:
        """Record how an attempt ended, and count it for or against its breaker."""
        lease, step, tool = self.writer, self.step, self.tool
        # A call that never started, or was told to stop, says nothing of the service.
        breaker = tool.breaker if result.started and not lease.interrupted else None
        circuit, healthy = clearance.circuit_of(tool), outcomes.is_healthy(result)
        noted = lease.breakers.count_attempt(circuit, breaker, healthy=healthy, began=attempt.began)

        def describe() -> Change:
            return outcomes.conclude(lease, step, attempt, result) + noted

        try:
            if not sent_results.send(attempt, result, describe):
                lease.report(describe)
        except Lost:
            outcomes.report_without_lease(attempt, result)
            raise
        finally:
            outcomes.await_late_result(attempt, result)

    def reconcile(self) -> outcomes.Inconclusive | None:
        if "reconcile" not in self.tool.hooks:
            return super().reconcile()
        return outcomes.reconcile(self.writer, self.step, self.tool)

    def _next_attempt(self, args: dict[str, Any], shared: Loan | None = None) -> Attempt:
        return Attempt(self.writer, self.step, self.tool, args, self.step.attempts + 1, shared)

    def _commit_intent(self, cleared: Cleared) -> None:
        """Record that a write is about to happen. A read commits first only for a limit, grant, key or delay."""
        lease, step, tool = self.writer, self.step, self.tool
        if tool.effect not in NOT_WRITES:
            lease.renew_if_short()
            lease.commit(clearance.intent(lease.run, step, cleared, worker=lease.worker.name, timeout=tool.timeout))
        elif cleared.verdict.reserve.writes or cleared.business or cleared.delayed:
            reserved = clearance.reservations(lease.run, step, cleared)
            proposed = Entry(Type.PROPOSED, {**cleared.basis}, approval=cleared.basis.get("grant", ""))
            lease.commit(reserved + for_step(step, proposed, tool, cleared.args))
        else:
            lease.confirm_for_call()


def wind_up(lease: Lease, step: Step, tool: Tool | None) -> Waiting | None:
    """End a stopped run's write that is in doubt, with a result or a question. Return what is then waited for."""
    handler = handler_for(lease, step, tool)
    try:
        if step.state is StepState.RUNNING:
            advance(handler)
        if step.state is StepState.PENDING and lease.run.ended:
            lease.commit(
                for_step(
                    step, Entry(Type.UNKNOWN, {"error": "The run ended while an earlier attempt was still in doubt."})
                )
            )
        if step.state is StepState.UNKNOWN:
            # A stopped run is not let go without its question, since a later turn or an undo goes by that.
            while too_soon := outcomes.too_soon_to_ask_until(step):
                share_connection()
                clock.sleep(max(0, (too_soon - clock.reading()).total_seconds()))
            advance(handler)
    except MustWait as must:
        return must.waiting
    return None


def current_tool(step: Step, find_tool: FindTool) -> Tool | None:
    """Return the tool that was asked for, or the fallback that the step has passed to."""
    tool = find_tool(step.asked_tool)
    while tool and step.tool not in (step.asked_tool, tool.name):
        tool = tool.fallback
    return tool


def _start_early(lease: Lease, later: Sequence[Step], find_tool: FindTool) -> None:
    """Put a reply's later calls to people before the run waits, so that they are decided together.

    Their delays begin now too, so that they run side by side.
    """
    for step in later:
        is_unasked = step.state is StepState.PENDING and not (step.consent and step.consent.complete)
        is_due_a_delay = step.state is StepState.PENDING and delays.was_promised(step)
        if (is_unasked or is_due_a_delay) and not pacing.exceeded(lease, step):
            handler_for(lease, step, current_tool(step, find_tool)).start_early()


def _proposal(step: Step) -> Change:
    """Return the event that shows what a parked run is about to call, unless the journal has that already."""
    return (
        Change.of(for_step(step, Entry(Type.PROPOSED, {})))
        if step.kind is StepKind.TOOL and not step.recorded
        else Change()
    )
