"""What holds a run back before a step: its budget, a hold, a timer, an open breaker, or its worker's need to let go."""

import time
from dataclasses import replace
from datetime import datetime

from runs import clock, holds
from runs.database import share_connection
from runs.engine.lease import Lease, Suspended
from runs.engine.writer import MustWait, Waiting
from runs.models import Worker
from runs.states import Pause, StepState, Wait
from runs.steps import Step
from sayso import Breaker, Budget
from sayso.tools import Effect

SLICE_SECONDS = 2
SLICE_SECONDS_AN_EVENT = 0.001
"""About twenty times what it takes to replay one."""
_SHORT_WAIT_SECONDS = 1


def is_ready(lease: Lease, step: Step) -> bool:
    """Check whether a worker may advance a step now. Raises `MustWait` or `Suspended` if the run has to stop first.

    It returns False after sleeping through a short backoff, since everything must then be checked again.
    """
    before_acting(lease, step)
    if step.state is StepState.PENDING:
        if wait_until(step.due):
            return False
        _await_earlier_attempts(lease, step)
    return True


def budget_of(lease: Lease) -> Budget:
    """Return the agent's budget, with whatever the run's caller and its operators have set in its place."""
    return replace(lease.agent.budget, **lease.history.budget) if lease.history.budget else lease.agent.budget


def before_acting(lease: Lease, step: Step) -> None:
    """Raise `MustWait` or `Suspended` unless the run may spend on this step now."""
    lease.refresh()
    lease.require_running()
    is_superseded = not lease.worker.rollout.takes(lease.agent.name, lease.run.version)
    is_superseded |= lease.agent is not lease.worker.catalog.agents[lease.agent.name]  # A listing has changed.
    if lease.worker.draining or is_superseded or _must_make_room(lease):
        raise Suspended
    if spent := exceeded(lease, step):
        lease.pause(Pause.BUDGET, spent)
    if step.state is not StepState.PENDING:
        return
    if name := holds.blocking_hold(lease.journal.authority, lease.agent.name, step.tool):
        raise MustWait(Waiting(Wait.HOLD, awaits=name))


def _await_earlier_attempts(lease: Lease, step: Step) -> None:
    """Keep a write from being repeated, whoever said that it did not happen, while a live worker still runs it."""
    if step.effect != Effect.WRITE or not step.under_way:
        return
    if worker := Worker.objects.filter(name__in=step.under_way.values(), alive_until__gt=clock.now()).first():
        told = lease.notifier.tell_owner(lease.run, "write.stuck", f"{step.key(lease.run)} {step.attempts}")
        raise MustWait(Waiting(Wait.ATTEMPT, awaits=worker.name), told)


def _must_make_room(lease: Lease) -> bool:
    """Check whether the run has had its time slice on a full worker that other runs wait for.

    Its next claim begins with a replay, so a long run's slice is longer, or its cost would grow with its square.
    """
    if not (lease.worker.is_behind and lease.worker.is_full and lease.run.head_seq > lease.claimed_seq):
        return False
    return time.monotonic() - lease.began > max(SLICE_SECONDS, lease.claimed_seq * SLICE_SECONDS_AN_EVENT)


def exceeded(lease: Lease, step: Step | None) -> str | None:
    """Return which part of its budget the run has used up, as a sentence, or None if it may take this step."""
    budget, run, free = budget_of(lease), lease.run, lease.history.free_steps
    if step and step.number - free > budget.steps:
        return f"It has used its budget of {budget.steps:,} steps."
    if step and budget.tool_calls is not None and step.ordinal - lease.history.free_calls > budget.tool_calls:
        return f"It has used its budget of {budget.tool_calls:,} tool calls."
    if budget.active_seconds is not None and run.active_ms / 1000 >= budget.active_seconds:
        return f"It has used its budget of {budget.active_seconds:g} active seconds."
    if (
        budget.deadline_seconds is not None
        and (clock.now() - run.created_at).total_seconds() >= budget.deadline_seconds
    ):
        return f"Its deadline has passed, {budget.deadline_seconds:g} seconds after it was started."
    return None


def wait_until(moment: datetime | None) -> bool:
    """Sleep until a moment that is near, and return whether that took any time. Raises `MustWait` for a later one.

    A short sleep costs less than parking the run and replaying it would.
    """
    left = (moment - clock.now()).total_seconds() if moment else 0
    if left > _SHORT_WAIT_SECONDS:
        raise MustWait(Waiting(Wait.TIMER, moment))
    if left > 0:
        share_connection()
        clock.sleep(left)
    return left > 0


def breaker_wait(lease: Lease, name: str, breaker: Breaker) -> MustWait:
    """Return the exception that parks a run until a breaker's cooldown ends.

    The sweeper wakes the run sooner if the breaker closes. The agent's owner is told once for each run.
    """
    latest = clock.after(breaker.cooldown)
    until = min(lease.breakers.open_until(name) or latest, latest)
    told = lease.notifier.tell_owner(lease.run, "breaker.open", f"{lease.run.id} {name}")
    return MustWait(Waiting(Wait.BREAKER, until, awaits=name), told)
