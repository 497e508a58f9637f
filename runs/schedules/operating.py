"""What people do with a schedule: look at it, pause it, resume it and run it now."""

from django.db import transaction
from django.db.models import QuerySet

from people.admin_chain import admin_change
from people.keys import keyring
from people.roles import Actor, Role
from runs import clock
from runs.ids import is_id
from runs.models import PublishedSchedule, Run
from runs.schedules import ticks
from runs.schedules.publishing import described
from sayso.exceptions import Conflict, NotFound


def visible_schedules(actor: Actor) -> QuerySet[PublishedSchedule]:
    """Return the schedules of the agents that the actor reaches, each agent's in the order of its code."""
    rows = PublishedSchedule.objects.filter(declared=True).order_by("agent", "position")
    return rows.filter(actor.reach())


def find_schedule(actor: Actor, id: str, *, lock: bool = False) -> PublishedSchedule:
    rows = visible_schedules(actor).select_for_update(no_key=True) if lock else visible_schedules(actor)
    if is_id(id) and (schedule := rows.filter(id=id).first()):
        return schedule
    raise NotFound("There is no such schedule. Its agent's code may no longer have it.")


def _lock(actor: Actor, id: str) -> PublishedSchedule:
    """Lock and return a schedule that the actor may act on."""
    schedule = find_schedule(actor, id, lock=True)
    actor.require_team("change or run this schedule", schedule.agent)
    return schedule


def pause(actor: Actor, id: str) -> PublishedSchedule:
    """Stop a schedule from ticking, and drop its queued ticks. Its runs go on. Pausing it again changes nothing."""
    actor.require(Role.OPERATOR, "pause a schedule")
    with admin_change(actor) as record:
        schedule, now = _lock(actor, id), clock.now()
        if not schedule.paused_at:
            ticks.abandon(schedule, now, "The schedule was paused.")
            schedule.paused_by, schedule.paused_at = actor.name, now
            ticks.move_on(schedule, None)
            record("schedule.paused", schedule.agent, **described(schedule))
    return schedule


def resume(actor: Actor, id: str) -> PublishedSchedule:
    """Let a schedule tick from now on. The ticks of the time when it was paused are not made up for."""
    actor.require(Role.OPERATOR, "resume a schedule")
    with admin_change(actor) as record:
        if (schedule := _lock(actor, id)).paused_at:
            schedule.paused_by, schedule.paused_at = "", None
            ticks.move_on(schedule, schedule.timetable.next(clock.now()))
            record("schedule.resumed", schedule.agent, **described(schedule))
    return schedule


def run_now(actor: Actor, id: str, *, idempotency_key: str = "") -> Run:
    """Start a run as a tick would, even while the schedule is paused. The same idempotency key gives the same run."""
    actor.require(Role.OPERATOR, "run a schedule now")
    key = keyring().keyed_hash("run now", id, actor.name, idempotency_key) if idempotency_key else ""
    with admin_change(actor) as record:
        schedule = _lock(actor, id)
        if key and (first := Run.objects.filter(idempotency_key=key, idempotency_key__gt="").first()):
            return first
        if earlier := ticks.in_the_way(schedule):
            raise Conflict(f"This schedule's run {earlier.run_id} has not ended. Wait for it, or cancel it.")
        run = ticks.start_now(schedule, clock.now(), actor, key)
        record("schedule.run_now", schedule.agent, **described(schedule), run=run.id)
    return run


@transaction.atomic
def pass_over_restored() -> None:
    """Give up the ticks since a backup was made. The installation that it was made from may have run them."""
    now = clock.now()
    for schedule in PublishedSchedule.objects.exclude(next_at=None):
        ticks.abandon(schedule, now, "A backup was restored. It may have run after that backup was made.")
        ticks.move_on(schedule, schedule.timetable.next(now))
