"""The schedules on an agent's page, and their buttons."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.views.decorators.http import require_POST

from people.signin import actor_of
from runs import clock
from runs.models import PublishedSchedule, Tick
from runs.redaction import patterns
from runs.schedules import operating, ticks
from sayso.exceptions import Tampered

PER_PAGE = 10
TICKS_SHOWN = 5


@dataclass
class ScheduleCard:
    """One schedule as its agent's page shows it. Times are in the schedule's own zone."""

    schedule: PublishedSchedule

    @property
    def input(self) -> Any:
        try:
            return patterns.scrub(self.schedule.read_input(), patterns.patterns())
        except Tampered as error:
            return str(error)

    @property
    def next(self) -> str:
        return self._local(self.schedule.next_at) if self.schedule.next_at else ""

    @property
    def is_overdue(self) -> bool:
        return self.schedule.next_at is not None and self.schedule.next_at < clock.after(-ticks.ON_TIME_SECONDS)

    @cached_property
    def problem(self) -> str:
        """Why its next tick would be refused, so that it can be put right before then."""
        return ticks.requester_problem(self.schedule)

    @cached_property
    def in_the_way(self) -> Tick | None:
        return ticks.in_the_way(self.schedule)

    @cached_property
    def latest(self) -> list[tuple[Tick, str]]:
        """Its latest ticks, each with its time or times in words. The last that started a run is always among them."""
        rows = self.schedule.ticks.select_related("run").order_by("-id")
        found = list(rows[:TICKS_SHOWN])
        if not any(tick.run for tick in found):
            found += rows.exclude(run=None)[:1]
        return [(tick, " to ".join(map(self._local, sorted({tick.at, tick.until})))) for tick in found]

    def _local(self, moment: datetime) -> str:
        local = self.schedule.timetable.local(moment)
        return f"{local:%a} {local.day} {local:%b %Y, %H:%M %Z}"


def cards(request: HttpRequest, agent: str) -> dict[str, Any]:
    """Return the context of `dashboard/schedules.html`."""
    rows = operating.visible_schedules(actor_of(request)).filter(agent=agent)
    page = Paginator(rows, PER_PAGE).get_page(request.GET.get("page"))
    return {"page": page, "schedules": [ScheduleCard(schedule) for schedule in page]}


@require_POST
def pause(request: HttpRequest, id: str) -> HttpResponse:
    schedule = operating.pause(actor_of(request), id)
    messages.success(request, "The schedule is paused. Runs that have started go on.")
    return _back_to(schedule)


@require_POST
def resume(request: HttpRequest, id: str) -> HttpResponse:
    schedule = operating.resume(actor_of(request), id)
    messages.success(request, f"The schedule is resumed. Its next run is on {ScheduleCard(schedule).next}.")
    return _back_to(schedule)


@require_POST
def run_now(request: HttpRequest, id: str) -> HttpResponse:
    return redirect(operating.run_now(actor_of(request), id))


def _back_to(schedule: PublishedSchedule) -> HttpResponse:
    page = schedule.position // PER_PAGE + 1
    return redirect(reverse("agent", args=[schedule.agent], query={"page": page} if page > 1 else None))
