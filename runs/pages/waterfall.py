"""Where a run's time went: in all, and step by step."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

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
from runs.pages.frame import frame
from runs.pages.spans import KINDS, Axis, Mark, Span, merged, spans
from runs.reading.access import find_run

PAGE = 100
TOTALS_SHOWN = 10
_WAITS = (Type.OPENED, Type.CLOSED, Type.SLEPT, Type.WOKE, Type.CHILD_STARTED, Type.CHILD_ENDED)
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
    run = find_run(actor_of(request), run_id)
    now, shorten = run.ended_at or clock.now(), "shorten" in request.GET
    page = Paginator(range(1, run.steps + 1), PAGE).get_page(request.GET.get("page"))
    events = run.events.exclude(type=COPIED).order_by("seq")
    marks = _by_step(events.filter(step__range=(page.start_index(), page.end_index())))
    found = {number: spans(own, now) for number, own in marks.items()}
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
    return render(request, "runs/waterfall.html", frame(request, run, "waterfall") | context)


def _by_step(events: QuerySet[Event]) -> dict[int, list[Mark]]:
    marks = defaultdict(list)
    for mark in map(Mark._make, events.values_list(*Mark._fields)):
        marks[mark.step].append(mark)
    return marks


def _row(marks: list[Mark], found: list[Span], axis: Axis) -> dict[str, Any]:
    first, bars = marks[0], []
    for span in _few(found):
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


def _few(found: list[Span]) -> list[Span]:
    """Return the bars to draw. Of a step with very many attempts, those in the middle are drawn as one."""
    if len(found) <= _BARS_A_ROW:
        return found
    ends = _BARS_A_ROW // 2
    middle = found[ends:-ends]
    longest = max({span.kind for span in middle}, key=lambda kind: _length(s for s in middle if s.kind == kind))
    return [*found[:ends], Span(longest, middle[0].began, middle[-1].ended), *found[-ends:]]


def _totals(events: QuerySet[Event], now: datetime) -> list[Total]:
    measured = events.exclude(duration_ms=None).order_by()
    totals = [
        Total(tool or "Model", "tool" if tool else "model", milliseconds, count)
        for tool, milliseconds, count in measured.values_list("tool").annotate(Sum("duration_ms"), Count("seq"))
    ]
    waits = [span for own in _by_step(events.filter(NOT_ROUTINE, type__in=_WAITS)).values() for span in spans(own, now)]
    for kind in {span.kind for span in waits}:
        own = [span for span in waits if span.kind == kind]
        totals.append(Total("Sleep" if kind == "timer" else KINDS[kind], kind, _length(own), len(own)))
    return sorted(totals, key=lambda total: (-total.milliseconds, total.name))


def _length(found: Iterable[Span]) -> int:
    return round(sum(end - start for start, end in merged(found)) * 1000)
