"""The page of one run: where it stands, its timeline, and the writes that it made."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from people.roles import Role
from people.signin import actor_of
from runs import teams
from runs.engine import family, reversible
from runs.gate import Backends
from runs.journal import Journal, Record, Type, events
from runs.models import Event, Run
from runs.redaction.masking import Mask, mask_of
from runs.selectors.access import find_run
from runs.selectors.excerpts import Excerpt, Outline, clipped, read_clipped
from runs.selectors.listing import one_of
from runs.states import Flag, State
from runs.sweeper import attended_agents
from runs.views import base, children, controls, signals, timeline
from runs.views.base import existing_step, header_context, number_in
from runs.views.live import live_words
from runs.views.writes import Writes, about_writes, descendant_writes
from sayso.exceptions import Conflict, Invalid, NotFound

ASKS_SHOWN = CHILDREN_SHOWN = 5
_WORDING = {"raw": timeline.raw_lines, "wrong": timeline.trouble_lines}


@require_http_methods(["GET", "HEAD", "POST"])
def run(request: HttpRequest, run_id: str, backends: Backends) -> HttpResponse:
    """Show a run and its timeline, answer a poll for them, or take an operator's form."""
    actor = actor_of(request)
    try:
        if request.method == "POST":
            messages.success(request, controls.operate(actor, run_id, request.POST, backends))
            return redirect("run", run_id)
        found = find_run(actor, run_id)
        if "step" in request.GET:
            return _redirect_to_step(found, number_in(request, "step"))
    except (Invalid, Conflict) as refusal:
        typed_in = {"problem": str(refusal), "posted": request.POST}
        return _render_page(request, find_run(actor, run_id), typed_in, refusal.status)
    return HttpResponse(status=204) if base.is_current(request, found) else _render_page(request, found)


def _redirect_to_step(run: Run, step: int) -> HttpResponse:
    try:
        seq = first_event(run, step)
    except NotFound as missing:
        raise Invalid(str(missing)) from None
    return redirect(f"{run.get_absolute_url()}?at={seq}#event-{seq}")


def _render_page(
    request: HttpRequest, run: Run, typed_in: dict[str, Any] | None = None, status: int = 200
) -> HttpResponse:
    context, outline, mask = header_context(request, run, "timeline"), Outline(run), mask_of(run)
    # A child's end brings its output and its writes, so a page of those takes twice as long to draw.
    window = event_page_for(request, outline, SIZE // 2 if context["child_count"] > SIZE else SIZE)
    writes = Writes.find(outline)
    records = window.read(run, mask)
    numbers = [*(record.step for record in records), *writes.numbers]
    excerpt = Excerpt(outline, mask, numbers, partial(read_clipped, run, mask, known=records))
    reached = teams.in_sight(actor := actor_of(request))
    below = base.pending_in(run.descendants.filter(reached)) if context["child_count"] else []
    context |= {
        "lines": _WORDING.get(window.show, timeline.lines)(records, excerpt),
        "window": window,
        "live": live_words(run) if window.room and context["is_model"] else None,
        "filters": FILTERS,
        "writes": (shown := writes.steps(excerpt)),
        "undone": reversible.undone_steps(shown) if shown else set(),
        "writes_below": descendant_writes(run, reached) if context["child_count"] else [],
        "more_writes": writes.is_partial,
        **_status_context(outline, mask, context["run_status"].parked, below),
        "used": family.used_with_descendants(run.id) if context["child_count"] else run,
        "budget": controls.budget_of(run, context["agent"], excerpt.budget),
        **controls.form_context(actor, outline, mask, request.POST),
        **(children.first_few(run, reached, below, mask, CHILDREN_SHOWN) if context["child_count"] else {}),
    }
    context["signal"] = signal = signals.awaited(run, mask)
    if signal and signal.is_open and actor.has(Role.OPERATOR) and teams.acts_on(actor, run):
        context |= {"can_signal": True, "phase": f"{context['phase']}-{signal.seq}"}
    context["phase_changed"] = request.GET.get("phase") != context["phase"]
    template = "runs/run_update.html" if "seen" in request.GET else "runs/run.html"
    return render(request, template, context | (typed_in or {}), status=status)


def _status_context(
    outline: Outline, mask: Mask, parked: events.Parked | None, below: list[base.Place]
) -> dict[str, Any]:
    run = outline.run
    pending = [(run.id, seq) for seq in outline.asks.values()] + below
    return {
        "asks": base.asks(pending[:ASKS_SHOWN], mask, [run]),
        "more_asks": len(pending[ASKS_SHOWN:]),
        "trouble": len(outline.trouble),
        "waiting_for": timeline.waiting_for(parked) if parked else None,
        "unattended": run.state == State.QUEUED and not run.outside and run.agent not in attended_agents(),
    }


# Paging the timeline.

SIZE = 60
# How many events an open page takes in before it only counts the new ones.
ROOM = 1000
FILTERS = {"story": "Story", "wrong": "Went wrong", "writes": "Writes", "people": "People", "raw": "Raw events"}
_UNFILTERED = ("story", "raw")


@dataclass(frozen=True)
class EventPage:
    """The events that the timeline shows: one page of those that its filter lets through."""

    show: str
    among: Sequence[int]
    """The numbers of all the events that the filter lets through."""
    start: int
    stop: int
    room: int = 0
    """How many more events the page may add below these. With none, it stands still."""
    at: int = 0
    """The event that a link pointed to."""

    @property
    def is_filtered(self) -> bool:
        return self.show not in _UNFILTERED

    @property
    def later(self) -> int:
        return len(self.among) - self.stop

    @property
    def previous(self) -> int:
        return self.among[self.start - 1] if self.start else 0

    @property
    def last(self) -> int:
        return self.among[self.stop - 1] if self.stop else 0

    def read(self, run: Run, mask: Mask) -> list[Record]:
        """Return its events, masked and clipped. A window that reaches the head is also checked against the chain."""
        if self.is_filtered or self.start == self.stop or self.last < run.head_seq:
            return read_clipped(run, mask, seq__in=list(self.among[self.start : self.stop]))
        anchor = run.events.filter(seq=self.previous).values_list("hash", flat=True).first() if self.previous else b""
        checked = Journal(run).stream(since=Run(head_seq=self.previous, head_hash=anchor or b""))
        return [clipped(mask.record(record)) for record in checked]


def event_page_for(request: HttpRequest, outline: Outline, size: int) -> EventPage:
    """Return the page that the URL asks for: around the event `at`, or by `after` or `until`, or else the latest."""
    show, head = one_of("filter", request.GET.get("show") or "story", list(FILTERS)), outline.run.head_seq
    if "seen" in request.GET:
        return _new_events(show, head, min(number_in(request, "after"), head), number_in(request, "room"))
    among, at = _filtered_seqs(outline, show), number_in(request, "at")
    if at or "after" in request.GET:
        around = max(0, min(bisect_left(among, at) - size // 4, len(among) - size))
        start = around if at else bisect_right(among, number_in(request, "after"))
        stop = min(start + size, len(among))
    else:
        stop = bisect_right(among, number_in(request, "until") or head)
        start = max(0, stop - size)
    return EventPage(show, among, start, stop, ROOM if show in _UNFILTERED and stop == head else 0, at)


def _new_events(show: str, head: int, after: int, room: int) -> EventPage:
    """Return the events that are new to an open page: all of them, or none if there are too many to follow."""
    fits = head - after <= min(room, SIZE)
    return EventPage(show, range(1, head + 1), after, head if fits else after, room - (head - after) if fits else 0)


def first_event(run: Run, step: int) -> int:
    """Return the `seq` of a step's first event.

    A call that a model asked for has no event until its turn comes, and is found at the end.
    """
    events = run.events_where(step=existing_step(run, step))
    return events.values_list("seq", flat=True).first() or run.head_seq


def _filtered_seqs(outline: Outline, show: str) -> Sequence[int]:
    match show:
        case "wrong":
            return sorted([*outline.trouble, *_unverified(outline.run)])
        case "writes":
            writes = Event.objects.filter(about_writes(), run_id=outline.run.id, seq__lte=outline.run.head_seq)
            return list(writes.order_by("seq").values_list("seq", flat=True))
        case "people":
            return list(outline.events.exclude(actor="", approval="").values_list("seq", flat=True))
    return range(1, outline.run.head_seq + 1)


def _unverified(run: Run) -> list[int]:
    """Return the `seq` of each result that failed its verification.

    No clear column tells these from other results, so they are looked for only where the run's flag promises one.
    """
    results = Journal(run).select(type=Type.SUCCEEDED, seq__lte=run.head_seq) if Flag.UNVERIFIED in run.flags else []
    return [record.seq for record in results if "unverified" in record.data]
