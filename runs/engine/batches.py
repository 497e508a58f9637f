"""Takes the calls of one `ctx.call_all` to their ends.

All of them are recorded first, and then all that need a person are asked. After that each goes its own way: a call
starts as soon as it is cleared, whatever the others wait for. The run is parked only when none of them can go on.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from runs import clock
from runs.engine import calls, pacing
from runs.engine.lease import Lease
from runs.engine.writer import MustWait, Waiting, for_step
from runs.journal import Change, Entry, Stale, Type
from runs.states import Pause, StepState, Wait
from runs.steps import Step
from sayso import Tool
from sayso.tools import Effect

MAX_CALLS = 2000
MAX_BYTES = 32 * 2**20
"""For the arguments of all the calls together. Every replay of the run reads them."""
LOOK_AGAIN_SECONDS = 600
"""The sweeper watches one thing for a run, so a batch that waits for several looks at the others this often."""
_PER_COMMIT = 250


def settle_batch(lease: Lease, steps: Sequence[Step], tool: Tool) -> None:
    """Take a batch's steps to their ends. Raises `Suspended` if the run must wait."""
    _propose(lease, steps, tool)
    for step in [step for step in steps if not step.asks]:
        _ask_early(lease, step, tool)
    waits: dict[int, tuple[int, MustWait]] = {}
    """By step: what it waits for, and the event as of which that is known."""
    while live := _to_look_at(steps):
        head = lease.run.head_seq
        for index, step in enumerate(live):
            as_of, known = waits.get(step.number, (0, None))
            is_news = known is None or step.last_seq > as_of or _awaits_sibling(lease, known.waiting)
            if is_news and tool.effect is Effect.READ and _is_untried(step):
                rest = (live[later] for later in range(index, len(live)))
                calls.attempt_reads(lease, filter(_is_untried, rest), lambda name: tool)
            if is_news and (must := _go_on(lease, step, tool)):
                waits[step.number] = (lease.run.head_seq, must)
        if lease.run.head_seq == head:
            with suppress(Stale):
                _park(lease, [waits[step.number][1] for step in live])
    if any(step.state is StepState.CANCELLED for step in steps):
        lease.require_running()


def _to_look_at(steps: Sequence[Step]) -> list[Step]:
    """Return the steps that have not ended. Of those that wait only for a decision, the first stands for all."""
    found, has_undecided = [], False
    for step in steps:
        if step.approval and step.state is StepState.WAITING:
            if not has_undecided:
                found.append(step)
            has_undecided = True
        elif not step.settled:
            found.append(step)
    return found


def _propose(lease: Lease, steps: Sequence[Step], tool: Tool) -> None:
    """Record the calls that are new. If the budget has no room for all of them, pause before any is recorded."""
    while new := [step for step in steps if not step.recorded]:
        with suppress(Stale):
            with suppress(MustWait):  # A hold stops each call in its turn.
                pacing.before_acting(lease, min(steps, key=lambda step: step.number))
            most = pacing.budget_of(lease).tool_calls
            if most is not None and (needed := lease.history.tool_calls - lease.history.free_calls) > most:
                why = f"A batch of {len(steps):,} would take it to {needed:,} tool calls, and its budget is {most:,}."
                lease.pause(Pause.BUDGET, why)
            lease.commit(Change(tuple(_proposal(step, tool) for step in new[:_PER_COMMIT])))


def _proposal(step: Step, tool: Tool) -> Entry:
    return for_step(step, Entry(Type.PROPOSED, {}) if step.number == step.batch else Entry(Type.BATCHED, {}), tool)


def _ask_early(lease: Lease, step: Step, tool: Tool) -> None:
    """Put a call that has only been proposed to people, or refuse it, before any of its batch runs."""
    while step.state is StepState.PENDING and not (step.asks or step.attempts):
        with suppress(Stale):
            with suppress(MustWait):
                pacing.before_acting(lease, step)
                calls.handler_for(lease, step, calls.current_tool(step, lambda name: tool)).start_early()
            return


def _is_untried(step: Step) -> bool:
    return step.state is StepState.PENDING and not step.attempts


def _go_on(lease: Lease, step: Step, tool: Tool) -> MustWait | None:
    """Advance a step as far as it can go. Return what it then waits for, or None if it has ended."""
    while not step.settled:
        with suppress(Stale):
            try:
                if pacing.is_ready(lease, step):
                    calls.advance(calls.handler_for(lease, step, calls.current_tool(step, lambda name: tool)))
            except MustWait as must:
                if not must.change.entries:
                    return must
                lease.commit(must.change)  # The other calls must see it, so it cannot wait until the run is parked.
    return None


def _awaits_sibling(lease: Lease, waiting: Waiting) -> bool:
    """Check whether a call waits for another of this run that has the same business key."""
    return waiting.reason is Wait.DUPLICATE and waiting.awaits == lease.run.id


def _park(lease: Lease, waits: Sequence[MustWait]) -> None:
    """Park the run until the first of these waits is over. A decision wakes it whatever it is parked for."""
    distinct: dict[tuple[Wait, str], MustWait] = {}
    for must in waits:
        if not _awaits_sibling(lease, must.waiting):
            distinct.setdefault((must.waiting.reason, must.waiting.awaits), must)
    chosen = [must.waiting for must in distinct.values()] or [waits[0].waiting]
    ends = [must.waiting.until for must in waits if must.waiting.until]
    if sum(bool(each.awaits) for each in chosen) > 1:
        ends.append(clock.after(LOOK_AGAIN_SECONDS))
    first = min(chosen, key=lambda each: (not each.awaits, each.reason is not Wait.APPROVAL))
    notices = sum((must.change for must in distinct.values()), Change())
    lease.park(replace(first, until=min(ends, default=None)), notices)
