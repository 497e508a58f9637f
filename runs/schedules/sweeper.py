"""Finds the schedules that are due. Only a worker with an agent's current version fires its ticks.

So no runs pile up for an agent that no worker has, and nothing ticks in a sandbox or a command, which has no routines.
"""

from collections.abc import Callable
from datetime import datetime

from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet

from people.admin_chain import authority
from runs import clock, faults, holds
from runs.engine.rollout import Duty
from runs.engine.workers import LocalWorker
from runs.gate import Notifier
from runs.models import PublishedSchedule, Tick
from runs.models.schedules import TickOutcome
from runs.probes import Probe, exists, has_come
from runs.schedules import publishing, ticks

PER_SWEEP = 10
"""Ticks that come together are let in a few at a time, so that a run that someone starts is not behind them all."""
_HURRY_SECONDS = 45
_PER_HURRIED_SWEEP = 100
OVERDUE_SECONDS = 300
_TICKS = Probe(
    queued=exists("runs_tick", "outcome = 'queued'", by="schedule_id"),
    due=has_come("runs_publishedschedule", "next_at"),
)


class ScheduleSweeper:
    """Publishes a worker's schedules and fires their ticks. Any number may run at once."""

    def __init__(self, worker: LocalWorker) -> None:
        self.worker = worker
        self._published: dict[str, str] = {}
        """The agents that this worker fires ticks for, each with the version whose schedules are stored."""

    def sweep(self) -> None:
        """Fire the ticks that have been due longest, and start the queued ones whose turn has come."""
        if self.worker.draining:
            return
        self._publish()
        agents, now = self.worker.catalog.agents, clock.now()
        if not any(agents[name].schedules for name in self._published):
            return
        if "queued" in (found := _TICKS.found()):
            queued = Tick.objects.filter(outcome=TickOutcome.QUEUED)
            free = queued.exclude(Exists(ticks.unfinished().filter(schedule=OuterRef("schedule"))))
            self._each(PublishedSchedule.objects.filter(id__in=free.values("schedule")), ticks.start_queued, now)
        if "due" in found:
            self._each(PublishedSchedule.objects.filter(next_at__lte=now), ticks.fire, now)

    def _publish(self) -> None:
        """Store the schedules of each agent whose version in force has just become this worker's."""
        worker, catalog = self.worker, self.worker.catalog
        current = {name: own for name, own in catalog.versions.items() if worker.rollout.duty(name) is Duty.CURRENT}
        self._published = dict(self._published.items() & current.items())
        if not (new := current.keys() - self._published.keys()):
            return
        stored = publishing.stored_outlines()
        for name in sorted(new):
            schedules, version = catalog.agents[name].schedules, current[name]
            is_stored = stored[name] == publishing.outline(version, schedules)
            if is_stored or publishing.publish(name, version, schedules, worker.backends.notifier):
                self._published[name] = version

    def _each(
        self,
        rows: QuerySet[PublishedSchedule],
        act: Callable[[PublishedSchedule, datetime, Notifier], None],
        now: datetime,
    ) -> None:
        """Act on a few of these schedules, each under its lock. One that is on hold stays due, as in an outage."""
        found = rows.exclude(next_at=None).order_by("next_at", "id").values_list("id", "agent", "version", "next_at")
        if not (own := [row for row in found if self._published.get(row[1]) == row[2]]):
            return
        held, done = holds.held(authority()), 0
        for id, agent, version, next_at in own:
            is_late = next_at and (now - next_at).total_seconds() > _HURRY_SECONDS
            if done >= (_PER_HURRIED_SWEEP if is_late else PER_SWEEP) or self.worker.draining:
                break
            if held & {holds.EVERYTHING, agent}:
                continue
            with transaction.atomic():
                unchanged = PublishedSchedule.objects.filter(id=id, version=version, next_at=next_at)
                if schedule := unchanged.select_for_update(no_key=True, skip_locked=True).first():
                    act(schedule, now, self.worker.backends.notifier)
                    done += 1
                    faults.point("before:tick")
            faults.point("after:tick")


def notify_of_overdue(notifier: Notifier) -> None:
    """Tell the owner of each schedule whose tick nothing has fired. Every process does this, worker or not."""
    overdue = PublishedSchedule.objects.filter(next_at__lt=clock.after(-OVERDUE_SECONDS), told_overdue=False)
    if ids := list(overdue.values_list("id", flat=True)[:_PER_HURRIED_SWEEP]):
        with transaction.atomic():
            for schedule in overdue.filter(id__in=ids).select_for_update(no_key=True, skip_locked=True):
                assert schedule.next_at
                ticks.tell_missed(schedule, schedule.next_at, notifier)
                overdue.filter(id=schedule.id).update(told_overdue=True)
