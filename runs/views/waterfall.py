"""Shows where a run's time went, in all and step by step.

All of it follows from the events' unencrypted columns.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from typing import Any, NamedTuple

from django.core.paginator import Paginator
from django.db.models import Count, QuerySet, Sum
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from people.signin import actor_of
from runs import clock
from runs.journal import Type
from runs.journal.events import COPIED
from runs.models import Event
from runs.models.journal import NOT_ROUTINE
from runs.selectors.access import find_run
from runs.views.base import header_context

KINDS = {
    "model": "Model", "tool": "Tool", "failed": "Failed attempt", "child": "Child run",
    "person": "Waiting for a person", "timer": "Sleep or backoff", "doubt": "Outcome unknown",
    "signal": "Waiting for a signal", "delay": "Delayed, and can be stopped",
}  # fmt: skip
WORK = ("model", "tool", "failed")
# What a step does from such an event until its next one.
_BEGINS: dict[str, str] = {
    Type.INTENDED: "tool", Type.OPENED: "person", Type.SLEPT: "timer", Type.RETRYING: "timer",
    Type.MODEL_FAILED: "timer", Type.UNKNOWN: "doubt", Type.CHILD_STARTED: "child", Type.LISTENING: "signal",
    Type.DELAYED: "delay",
}  # fmt: skip
_INTERRUPT_NOTHING = (Type.PROGRESS, Type.DECIDED, Type.COMMENTED, Type.ESCALATED, Type.MASKED)
# What the time that an event has measured was spent on.
_MEASURES: dict[str, str] = {Type.REPLIED: "model", Type.SUCCEEDED: "tool"}
_SHORTEST_WAIT = 0.05


class EventTiming(NamedTuple):
    """The clear columns of one event."""

    seq: int
    step: int
    type: str
    tool: str
    at: datetime
    duration_ms: int | None


@dataclass(frozen=True)
class Segment:
    """A stretch of time in which a step did one kind of thing."""

    kind: str
    began: float
    ended: float

    @property
    def milliseconds(self) -> int:
        return round((self.ended - self.began) * 1000)


def segments_of(marks: Iterable[EventTiming], now: datetime) -> list[Segment]:
    """Return the segments of one step. What it has not finished lasts until `now`."""
    found, doing, since = [], None, 0.0
    for mark in marks:
        if mark.type in _INTERRUPT_NOTHING:
            continue
        at = mark.at.timestamp()
        began = at - (mark.duration_ms or 0) / 1000
        if doing and not (doing == "tool" and mark.duration_ms is not None):
            # An intent that no measured attempt follows lost its worker, or its answer came late.
            is_lost = doing == "tool" and mark.type not in (Type.SUCCEEDED, Type.LATE)
            found.append(Segment("failed" if is_lost else doing, since, max(since, began)))
        if mark.duration_ms is not None:
            found.append(Segment(_MEASURES.get(mark.type, "failed"), began, at))
        doing, since = _BEGINS.get(mark.type), at
    return [*found, Segment(doing, since, max(since, now.timestamp()))] if doing else found


def merged(found: Iterable[Segment]) -> list[tuple[float, float]]:
    """Return the stretches of time that these segments cover."""
    stretches: list[tuple[float, float]] = []
    for span in sorted(found, key=lambda span: span.began):
        if stretches and span.began <= stretches[-1][1]:
            stretches[-1] = (stretches[-1][0], max(stretches[-1][1], span.ended))
        else:
            stretches.append((span.began, span.ended))
    return stretches


class Axis:
    """Turns a moment into a share of the chart's width. With `shorten`, no pause in the work takes much of it."""

    def __init__(self, found: list[Segment], *, shorten: bool) -> None:
        self.began, self.ended = min(span.began for span in found), max(span.ended for span in found)
        work = merged(span for span in found if span.kind in WORK)
        longest = max(_SHORTEST_WAIT, sum(end - start for start, end in work) / 5) if shorten else float("inf")
        self._moments = [self.began, *(moment for stretch in work for moment in stretch), self.ended]
        self._places = [0.0]
        for index, (start, end) in enumerate(pairwise(self._moments)):
            self._places.append(self._places[-1] + (end - start if index % 2 else min(end - start, longest)))

    def share(self, moment: float) -> float:
        index = min(bisect_right(self._moments, moment), len(self._moments) - 1)
        (start, end), (left, right) = self._moments[index - 1 : index + 1], self._places[index - 1 : index + 1]
        place = left + (right - left) * (moment - start) / (end - start) if end > start else right
        return place / self._places[-1] if self._places[-1] else 0


# The page.

PAGE = 100
TOTALS_SHOWN = 10
_WAITS = (Type.OPENED, Type.CLOSED, Type.SLEPT, Type.WOKE, Type.LISTENING, Type.CHILD_STARTED, Type.CHILD_ENDED)
_THINNEST = 0.4
_BARS_A_ROW = 11


@dataclass(frozen=True)
class Total:
    name: str
    kind: str
    milliseconds: int
    count: int


@require_safe
def waterfall(request: HttpRequest, run_id: str) -> HttpResponse:
    """Show a run's total times, and a bar for each step."""
    run = find_run(actor_of(request), run_id)
    now, shorten = run.ended_at or clock.now(), "shorten" in request.GET
    page = Paginator(range(1, run.steps + 1), PAGE).get_page(request.GET.get("page"))
    events = run.events.exclude(type=COPIED).order_by("seq")
    marks = _by_step(run.events_where(step__in=page.object_list).exclude(type=COPIED))
    found = {number: segments_of(own, now) for number, own in marks.items()}
    every = [span for own in found.values() for span in own]
    axis = Axis(every, shorten=shorten) if every else None
    totals, elapsed = _totals(events, now), round((now - run.created_at).total_seconds() * 1000)
    whole = max([1, elapsed, *(total.milliseconds for total in totals)])
    context = {
        "page": page,
        "address": run.get_absolute_url(),
        "shorten": shorten,
        "elapsed": elapsed,
        "totals": [(total, max(_THINNEST, 100 * total.milliseconds / whole)) for total in totals[:TOTALS_SHOWN]],
        "more_totals": len(totals[TOTALS_SHOWN:]),
        "rows": [_row(marks[number], found[number], axis) for number in sorted(marks)] if axis else [],
        "length": round((axis.ended - axis.began) * 1000) if axis else 0,
        "legend": [(kind, name) for kind, name in KINDS.items() if any(span.kind == kind for span in every)],
    }
    return render(request, "runs/waterfall.html", header_context(request, run, "waterfall") | context)


def _by_step(events: QuerySet[Event]) -> dict[int, list[EventTiming]]:
    marks = defaultdict(list)
    for mark in map(EventTiming._make, events.values_list(*EventTiming._fields)):
        marks[mark.step].append(mark)
    return marks


def _row(marks: list[EventTiming], found: list[Segment], axis: Axis) -> dict[str, Any]:
    first, bars = marks[0], []
    for span in _bars_to_draw(found):
        left = min(100 * axis.share(span.began), 100 - _THINNEST)
        bars.append(
            (span, KINDS[span.kind], f"{left:.2f}", f"{max(_THINNEST, 100 * axis.share(span.ended) - left):.2f}")
        )
    unnamed = {"model": "Model", "sleep": "Sleep"}.get(first.type.partition(".")[0], "Invalid call")
    # All but plain work is also put into words, so that colour is not the only signal.
    told = dict.fromkeys(span.kind for span in found if span.kind not in ("model", "tool") and span.milliseconds)
    return {
        "number": first.step,
        "seq": first.seq,
        "name": first.tool or unnamed,
        "bars": bars,
        "milliseconds": _length(found),
        "parts": [(KINDS[kind], _length(span for span in found if span.kind == kind)) for kind in told],
    }


def _bars_to_draw(found: list[Segment]) -> list[Segment]:
    """Return the bars to draw. Of a step with very many attempts, those in the middle are drawn as one."""
    if len(found) <= _BARS_A_ROW:
        return found
    ends = _BARS_A_ROW // 2
    middle = found[ends:-ends]
    longest = max({span.kind for span in middle}, key=lambda kind: _length(s for s in middle if s.kind == kind))
    return [*found[:ends], Segment(longest, middle[0].began, middle[-1].ended), *found[-ends:]]


def _totals(events: QuerySet[Event], now: datetime) -> list[Total]:
    measured = events.exclude(duration_ms=None).order_by()
    totals = [
        Total(tool or "Model", "tool" if tool else "model", milliseconds, count)
        for tool, milliseconds, count in measured.values_list("tool").annotate(Sum("duration_ms"), Count("seq"))
    ]
    waiting = _by_step(events.filter(NOT_ROUTINE, type__in=_WAITS))
    # A wait for a signal ends with a call's ordinary end, so its steps are read whole.
    if listening := [step for step, own in waiting.items() if any(mark.type == Type.LISTENING for mark in own)]:
        waiting |= _by_step(events.filter(step__in=listening))
    waits = [span for own in waiting.values() for span in segments_of(own, now)]
    for kind in {span.kind for span in waits}:
        own = [span for span in waits if span.kind == kind]
        totals.append(Total("Sleep" if kind == "timer" else KINDS[kind], kind, _length(own), len(own)))
    return sorted(totals, key=lambda total: (-total.milliseconds, total.name))


def _length(found: Iterable[Segment]) -> int:
    return round(sum(end - start for start, end in merged(found)) * 1000)
