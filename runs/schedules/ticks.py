"""Deals with a schedule's ticks: starts their runs, or records why not.

Whatever is given a schedule here needs its row locked. The run, the `Tick` and the new `next_at` commit together, so
a tick is dealt with once, whichever worker gets there and wherever it dies.
"""

from dataclasses import replace
from datetime import datetime, timedelta
from itertools import islice, takewhile

from django.db.models import QuerySet

from people.accounts import find_user, user_named
from people.keys import keyring
from people.roles import Actor, Role
from runs import starting
from runs.gate import Notifier
from runs.journal import Journal, events
from runs.models import PublishedSchedule, Run, Tick
from runs.models.schedules import TickOutcome
from sayso.exceptions import Conflict, Tampered

ON_TIME_SECONDS = 60
"""A tick that is no later than this runs, whatever its `catch_up`."""
MAX_QUEUED = 10
KEPT = 200
"""How many `Tick` rows a schedule keeps. Its runs' own records are not touched."""
NOBODY = Actor("a schedule", frozenset())
"""The requester of a schedule that names none. The space keeps any user from taking the name."""
_SECOND = timedelta(seconds=1)


def unfinished() -> QuerySet[Tick]:
    """Return the ticks whose runs have not ended. A run that waits or is paused has not."""
    return Tick.objects.filter(run__isnull=False, run__ended_at=None)


def in_the_way(schedule: PublishedSchedule) -> Tick | None:
    """Return the tick whose run keeps the schedule from starting another, if there is one."""
    return None if schedule.overlap == "allow" else unfinished().filter(schedule=schedule).order_by("id").first()


def fire(schedule: PublishedSchedule, now: datetime, notifier: Notifier) -> None:
    """Deal with all the ticks that have come: the latest runs if it is recent enough, and the others are missed."""
    assert schedule.next_at
    first, latest = schedule.next_at, schedule.timetable.latest(schedule.next_at, now)
    is_in_time = (now - latest).total_seconds() <= max(schedule.catch_up, ON_TIME_SECONDS)
    if miss(schedule, latest - _SECOND if is_in_time else latest, "No worker had the agent, or it was on hold."):
        tell_missed(schedule, first, notifier)
    if is_in_time:
        _take(schedule, latest, now, notifier)
    move_on(schedule, schedule.timetable.next(now))


def move_on(schedule: PublishedSchedule, next_at: datetime | None) -> None:
    """Save the schedule, with the tick that it waits for next."""
    schedule.next_at, schedule.told_overdue = next_at, False
    schedule.save()


def miss(schedule: PublishedSchedule, until: datetime, why: str) -> bool:
    """Record the ticks from `next_at` up to `until` as missed, in one row. Return whether there were any."""
    if (first := schedule.next_at) is None or first > until:
        return False
    later = takewhile(lambda tick: tick <= until, schedule.timetable.after(first))
    count, last = 1 + len(list(islice(later, Tick.MOST_COUNTED - 1))), schedule.timetable.latest(first, until)
    _add(Tick(schedule=schedule, outcome=TickOutcome.MISSED, at=first, until=last, count=count, detail=why))
    return True


def tell_missed(schedule: PublishedSchedule, first: datetime, notifier: Notifier) -> None:
    """Tell the owner of an outage. Its first tick names it, so they are told once, during it or after."""
    if not schedule.told_overdue:
        notifier.tell_of_schedule(schedule.agent, "schedule.missed", f"{schedule.id} {first.isoformat()}")


def abandon(schedule: PublishedSchedule, now: datetime, why: str) -> None:
    """Give up the ticks that are overdue or queued, so that none of them starts later by surprise."""
    miss(schedule, now, why)
    drop_queued(schedule, why)


def drop_queued(schedule: PublishedSchedule, why: str) -> None:
    schedule.ticks.filter(outcome=TickOutcome.QUEUED).update(outcome=TickOutcome.SKIPPED, detail=why)


def start_queued(schedule: PublishedSchedule, now: datetime, notifier: Notifier) -> None:
    """Start the oldest queued tick, if the schedule's earlier runs have ended."""
    tick = schedule.ticks.filter(outcome=TickOutcome.QUEUED).order_by("id").first()
    if tick and not in_the_way(schedule):
        _try_to_start(schedule, tick, now, notifier)
        tick.save()


def _take(schedule: PublishedSchedule, at: datetime, now: datetime, notifier: Notifier) -> None:
    """Start, queue or skip one tick, as the schedule's `overlap` says."""
    if Run.objects.filter(idempotency_key=_key(schedule, at), idempotency_key__gt="").exists():
        return  # The clock was set back. A run keeps its key when it is erased.
    tick = Tick(schedule=schedule, at=at, until=at)
    queued = schedule.ticks.filter(outcome=TickOutcome.QUEUED).count() if schedule.overlap == "queue" else 0
    if not queued and not in_the_way(schedule):
        _try_to_start(schedule, tick, now, notifier)
    elif schedule.overlap == "queue" and queued < MAX_QUEUED:
        tick.outcome = TickOutcome.QUEUED
        if queued:  # It has fallen a whole tick behind.
            _tell_daily(schedule, "schedule.blocked", now, notifier)
    else:
        tick.outcome = TickOutcome.SKIPPED
        tick.detail = f"{queued} ticks were queued already." if queued else "The run before it had not ended."
        _tell_daily(schedule, "schedule.blocked", now, notifier)
    _add(tick)


def _try_to_start(schedule: PublishedSchedule, tick: Tick, now: datetime, notifier: Notifier) -> None:
    try:
        tick.outcome, tick.run = TickOutcome.STARTED, _start_run(schedule, tick.at, _key(schedule, tick.at))
    except (Conflict, Tampered) as refusal:
        tick.outcome, tick.detail = TickOutcome.REFUSED, str(refusal)
        _tell_daily(schedule, "schedule.refused", now, notifier)


def start_now(schedule: PublishedSchedule, now: datetime, by: Actor, key: str) -> Run:
    """Start a run outside the timetable, just as a tick would."""
    run = _start_run(schedule, now, key, by.name)
    _add(Tick(schedule=schedule, outcome=TickOutcome.STARTED, at=now, until=now, run=run, by=by.name))
    return run


def _start_run(schedule: PublishedSchedule, at: datetime, key: str, pressed_by: str = "") -> Run:
    """Create a tick's run. Its input was checked when the worker that declared it started."""
    requester = _requester(schedule)
    run = starting.new_run(requester, schedule.agent, {})
    run.idempotency_key, run.scheduled = key, True
    tick = schedule.timetable.local(at).isoformat(timespec="seconds")
    data = events.Created(input=schedule.read_input(), context={"tick": tick}, labels={}, budget={})
    data["schedule"] = {"id": schedule.id, "cron": schedule.cron, "tz": schedule.tz, "tick": tick, "by": pressed_by}
    if pressed_by:
        data["forkers"] = [pressed_by]  # So that `self_approval: false` keeps them from approving its calls.
    journal = Journal.create(run)
    journal.append(starting.created_by(replace(requester, via=NOBODY.name), data))
    return journal.run


def _requester(schedule: PublishedSchedule) -> Actor:
    """Return the schedule's requester with their rights of this moment. Raise `Conflict` if they may start no run."""
    if problem := requester_problem(schedule):
        raise Conflict(problem)
    return find_user(schedule.requester).as_actor() if schedule.requester else NOBODY


def requester_problem(schedule: PublishedSchedule) -> str:
    """Return why the schedule's requester may not start a run just now, or nothing."""
    if not (name := schedule.requester):
        return ""
    if (user := user_named(name)) is None:
        return f"Its requester, {name}, is not a user. Add them, or name another in the schedule."
    if not user.is_active:
        return f"Its requester, {name}, is disabled. Enable them, or name another in the schedule."
    if not (actor := user.as_actor()).has(Role.REQUESTER):
        return f"Its requester, {name}, lacks the requester role. Give it, or name another in the schedule."
    if not actor.acts_on(schedule.agent):
        team = actor.team_of(schedule.agent)
        return f"Its requester, {name}, is not in the team {team}. Add them, or name another in the schedule."
    return ""


def _key(schedule: PublishedSchedule, at: datetime) -> str:
    return keyring().keyed_hash("tick", schedule.id, int(at.timestamp()))


def _tell_daily(schedule: PublishedSchedule, type: str, now: datetime, notifier: Notifier) -> None:
    notifier.tell_of_schedule(schedule.agent, type, f"{schedule.id} {schedule.timetable.local(now).date()}")


def _add(tick: Tick) -> None:
    """Store a tick, or count it into the row before if it was skipped or refused alike. Drop the oldest rows."""
    rows = Tick.objects.filter(schedule=tick.schedule_id).order_by("-id")
    last = rows.first() if tick.outcome in (TickOutcome.SKIPPED, TickOutcome.REFUSED) else None
    if last and (last.outcome, last.detail) == (tick.outcome, tick.detail):
        rows.filter(id=last.id).update(until=tick.until, count=last.count + 1)
        return
    tick.save()
    if old := list(rows.values_list("id", flat=True)[KEPT:]):
        over = rows.filter(id__in=old).exclude(outcome=TickOutcome.QUEUED)
        over.exclude(run__isnull=False, run__ended_at=None).delete()
