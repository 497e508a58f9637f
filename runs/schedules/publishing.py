"""Stores the schedules that an agent's code declares, so that each keeps its pause and its ticks through a deploy.

A schedule has no name. It is matched with the stored one that is most like it.
"""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta

from people.admin_chain import admin_change
from people.roles import WORKER
from runs import clock
from runs.gate import Notifier
from runs.ids import new_id
from runs.models import PublishedAgent, PublishedSchedule
from runs.schedules import ticks
from sayso.schedules import Schedule

_SAID = ("cron", "tz", "input_hash", "requester", "overlap", "catch_up")
_LIKENESSES = (("cron", "tz", "input_hash", "requester"), ("cron", "tz", "input_hash"), ("input_hash",), ("cron", "tz"))
_PASSES = (
    (_SAID, True),
    (_SAID, False),
    *((fields, declared) for declared in (True, False) for fields in _LIKENESSES),
    ((), True),
)
"""The fields that must be equal, and whether to look among the declared or the removed. The closest match is first."""


def publish(agent: str, version: str, schedules: Sequence[Schedule], notifier: Notifier) -> bool:
    """Make these an agent's schedules and record what changed. Return False if that version is not in force."""
    with admin_change(WORKER) as record:  # Its lock is the one under which a version is put in force.
        if not PublishedAgent.objects.filter(name=agent, version=version).exists():
            return False
        rows = PublishedSchedule.objects.select_for_update(no_key=True).filter(agent=agent)
        stored, now = list(rows.order_by("position", "id")), clock.now()
        wanted = [_row(agent, version, position, each) for position, each in enumerate(schedules)]
        earlier = _match(wanted, stored)
        for row, schedule in zip(wanted, schedules, strict=True):
            before = earlier.get(row.position)
            row.id = before.id if before else row.id
            row.set_input(schedule.input)
            _carry_over(before, row, now, notifier)
            if not before or not before.declared or _values(before, _SAID) != _values(row, _SAID):
                type = "schedule.changed" if before and before.declared else "schedule.added"
                record(type, agent, **described(row), requester=row.requester, overlap=row.overlap, version=version)
        kept = {row.id for row in wanted}
        for row in [row for row in stored if row.declared and row.id not in kept]:
            ticks.abandon(row, now, "The schedule was removed.")
            row.declared, row.sealed_input = False, b""
            ticks.move_on(row, None)
            record("schedule.removed", agent, **described(row), version=version)
    return True


def outline(version: str, schedules: Sequence[Schedule]) -> list[tuple[str, ...]]:
    """Return enough to tell whether these are stored already. The version covers all of them but their order."""
    return [(version, each.cron, each.tz, PublishedSchedule.hash_of(each.input)) for each in schedules]


def stored_outlines() -> defaultdict[str, list[tuple[str, ...]]]:
    """Return each agent's `outline` as it is stored, from one query."""
    found = defaultdict[str, list[tuple[str, ...]]](list)
    rows = PublishedSchedule.objects.filter(declared=True).order_by("position")
    for agent, *said in rows.values_list("agent", "version", "cron", "tz", "input_hash"):
        found[agent].append(tuple(said))
    return found


def described(schedule: PublishedSchedule) -> dict[str, str]:
    """Return the details by which an event of the admin chain names a schedule."""
    return {"schedule": schedule.id, "cron": schedule.cron, "zone": schedule.tz}


def _row(agent: str, version: str, position: int, schedule: Schedule) -> PublishedSchedule:
    row = PublishedSchedule(id=new_id(), agent=agent, version=version, position=position)
    row.cron, row.tz, row.requester = schedule.cron, schedule.tz, schedule.requester or ""
    row.overlap, row.catch_up = schedule.overlap, schedule.catch_up
    row.set_input(schedule.input)
    return row


def _values(row: PublishedSchedule, fields: Sequence[str]) -> tuple[object, ...]:
    return tuple(getattr(row, name) for name in fields)


def _match(wanted: list[PublishedSchedule], stored: list[PublishedSchedule]) -> dict[int, PublishedSchedule]:
    """Return the stored row that each wanted one continues, by position, and give the wanted ones their pauses.

    Where it is not clear which of several continues a paused schedule, all of them are paused.
    """
    found: dict[int, PublishedSchedule] = {}
    for fields, declared in _PASSES:
        taken, alike = {row.id for row in found.values()}, defaultdict(list)
        for row in reversed(stored):
            if row.declared == declared and row.id not in taken:
                alike[_values(row, fields)].append(row)
        paused = {values: row for values, rows in alike.items() for row in rows if row.paused_at}
        for row in [row for row in wanted if row.position not in found]:
            if pause := paused.get(values := _values(row, fields)):
                row.paused_by, row.paused_at = pause.paused_by, pause.paused_at
            if alike[values]:
                found[row.position] = alike[values].pop()
    # A paused schedule may also have been edited into the very likeness of one that was removed earlier.
    taken = {row.id for row in found.values()}
    if pause := next((row for row in stored if row.declared and row.paused_at and row.id not in taken), None):
        for row in [wanted[position] for position, before in found.items() if not before.declared]:
            row.paused_by, row.paused_at = pause.paused_by, pause.paused_at
    return found


def _carry_over(before: PublishedSchedule | None, row: PublishedSchedule, now: datetime, notifier: Notifier) -> None:
    """Save a row with its next tick. A tick that is overdue stays so only if the old and the new times both have it."""
    next_at = row.timetable.next(now)
    if before and before.overlap == "queue" != row.overlap:
        ticks.drop_queued(before, "The schedule no longer queues its ticks.")
    if before and row.paused_at:
        ticks.abandon(before, now, "The schedule was paused.")
    elif before and before.next_at and before.timetable == row.timetable:
        row.next_at, row.told_overdue = before.next_at, before.told_overdue
        return row.save()
    elif before and before.next_at and before.next_at <= now:
        latest = before.timetable.latest(before.next_at, now)
        just_before = latest - timedelta(seconds=1)
        is_kept = latest == row.timetable.next(just_before) and latest == row.timetable.latest(latest, now)
        next_at = latest if is_kept else next_at
        if ticks.miss(before, just_before if is_kept else latest, "Its times were changed before it could run."):
            ticks.tell_missed(before, before.next_at, notifier)
    return ticks.move_on(row, None if row.paused_at else next_at)
