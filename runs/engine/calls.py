"""The path of a call: cleared, intended, attempted, recorded. Start reading the engine here.

Three exceptions leave it. `Stale`: someone else appended first, so look at the step again. `MustWait`: the step cannot
go on yet, so `settle` parks the run. `Suspended`: the run is parked, paused or no longer ours, so unwind its workflow.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from runs import faults
from runs.database import DATABASE_AWAY
from runs.engine import children, clearance, outcomes, pacing
from runs.engine.attempts import Attempt
from runs.engine.clearance import Cleared, Offered, circuit, standing_in, tool_for
from runs.engine.lease import Lease, Lost
from runs.engine.writer import MustWait, Waiting, entry, filled_in
from runs.journal import Change, Entry, Stale, Type
from runs.states import StepState, Wait
from runs.steps import Step
from sayso import Tool
from sayso.builtin_tools import Delegation
from sayso.tools import Effect


def settle(lease: Lease, steps: Sequence[Step], offered: Offered) -> None:
    """Take one turn's calls to their ends, in order. Raises `Suspended` if the run must wait first."""
    for index, step in enumerate(steps):
        lease.hide(offered(step.asked_tool), step.asked)
        while not step.settled:
            try:
                _advance(lease, step, tool_for(step, offered))
            except Stale:
                continue
            except MustWait as must:
                with suppress(Stale):
                    _ask_about(lease, steps[index + 1 :], offered)
                    proposal = Change() if step.recorded else Change.of(entry(step, Type.PROPOSED))
                    lease.park(must.waiting, proposal + must.change)
        if step.state is StepState.CANCELLED:
            lease.require_running()


def _advance(lease: Lease, step: Step, tool: Tool | None) -> None:
    pacing.before_acting(lease, step)
    match step.state:
        case StepState.PENDING:
            if not pacing.wait_until(step.due):  # After a backoff, everything is looked at again.
                outcomes.await_earlier_attempts(lease, step)
                _start(lease, step, tool)
        case StepState.WAITING if step.child:
            raise MustWait(Waiting(Wait.CHILD, awaits=step.child))
        case StepState.WAITING:
            raise MustWait(Waiting(Wait.APPROVAL, approval=step.approval))
        case StepState.RUNNING:
            outcomes.recover(lease, step, tool)
        case StepState.UNKNOWN:
            if waiting := outcomes.resolve(lease, step, tool):
                raise MustWait(waiting)


def _start(lease: Lease, step: Step, tool: Tool | None) -> None:
    answer = children.delegating(lease, step, tool) if isinstance(tool, Delegation) else _clear(lease, step, tool)
    if isinstance(answer, Cleared):
        _execute(lease, step, answer)
    else:
        lease.commit(answer)


def _ask_about(lease: Lease, later: Sequence[Step], offered: Offered) -> None:
    """Before the run waits, its turn's other calls are put to people too, so that they are decided together."""
    for step in later:
        unasked = step.state is StepState.PENDING and not (step.grant and step.grant.complete)
        tool = tool_for(step, offered)
        if unasked and not isinstance(tool, Delegation) and not pacing.exceeded(lease, step):
            change = _clear(lease, step, tool, ahead=True)
            if isinstance(change, Change) and change.entries:
                lease.commit(change)


def _clear(lease: Lease, step: Step, tool: Tool | None, *, ahead: bool = False) -> Cleared | Change:
    if tool is None:
        return clearance.no_such_tool(step, lease.agent.tools)

    def take_preview(args: dict[str, Any]) -> dict[str, Any] | None:
        has_one = "preview" in lease.worker.catalog.as_called(tool).hooks
        return (
            clearance.stored(Attempt(lease, step, tool, args, step.attempts + 1).hook("preview")) if has_one else None
        )

    return clearance.clear(lease, step, tool, take_preview, ahead=ahead)


def _execute(lease: Lease, step: Step, cleared: Cleared) -> None:
    tool, args = cleared.tool, cleared.args
    if tool.breaker and not lease.breakers.admit(circuit(tool), tool.timeout):
        if standing_in(lease, step, tool):
            return
        raise pacing.breaker_wait(lease, circuit(tool), tool.breaker)
    attempt = Attempt(lease, step, tool, args, step.attempts + 1)
    if tool.effect is not Effect.READ:
        lease.renew_if_short()
        lease.commit(clearance.intent(lease.run, step, cleared, worker=lease.worker.name, timeout=tool.timeout))
    elif cleared.verdict.reserve.writes or cleared.business:
        reserved = clearance.reservations(lease.run, step, cleared)
        lease.commit(reserved + entry(step, Type.PROPOSED, tool, args, **cleared.basis))
    faults.point("before:tool")
    outcome = attempt.run(lambda progress: _record_progress(attempt, progress))
    # A call that never started, or was told to stop, says nothing of the service.
    breaker = tool.breaker if outcome.started and not lease.interrupted else None
    noted = lease.breakers.noting(circuit(tool), breaker, healthy=outcomes.is_healthy(outcome))
    try:
        lease.report(lambda: outcomes.conclude(lease, step, attempt, outcome) + noted)
    except Lost:
        outcomes.report_without_lease(attempt, outcome)
        raise
    finally:
        outcomes.await_late_result(attempt, outcome)


def _record_progress(attempt: Attempt, progress: Entry) -> None:
    with suppress(Stale, Lost, *DATABASE_AWAY):  # It is only a courtesy, and must not cost the call its result.
        if attempt.lease.held:
            attempt.lease.commit(filled_in(progress, attempt.step, attempt.tool, attempt.args))
