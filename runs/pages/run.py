"""One run: where it stands, and its timeline as it grows."""

from functools import partial
from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from people.refusals import Conflict, Invalid, NotFound
from people.signin import actor_of
from runs.engine import family
from runs.engine.sweeper import attended_agents
from runs.hiding.masking import Mask, mask_of
from runs.models import Run
from runs.pages import asks, children, controls, timeline, windows
from runs.pages.address import number_in
from runs.pages.frame import frame, progress
from runs.pages.writes import Writes, of_descendants
from runs.reading.access import find_run
from runs.reading.clipping import read_clipped
from runs.reading.excerpts import Excerpt
from runs.reading.outline import Outline
from runs.states import State

ASKS_SHOWN = CHILDREN_SHOWN = 5
_WORDING = {"raw": timeline.raw_lines, "wrong": timeline.trouble_lines}


@require_http_methods(["GET", "HEAD", "POST"])
def run(request: HttpRequest, run_id: str) -> HttpResponse:
    actor = actor_of(request)
    try:
        if request.method == "POST":
            messages.success(request, controls.operate(actor, run_id, request.POST))
            return redirect("run", run_id)
        found = find_run(actor, run_id)
        if "step" in request.GET:
            return _jump(found, number_in(request, "step"))
    except (Invalid, Conflict) as refusal:
        typed_in = {"problem": str(refusal), "posted": request.POST}
        return _page(request, find_run(actor, run_id), typed_in, refusal.status)
    return HttpResponse(status=204) if request.GET.get("seen") == progress(found) else _page(request, found)


def _jump(run: Run, step: int) -> HttpResponse:
    try:
        seq = windows.first_event(run, step)
    except NotFound as missing:
        raise Invalid(str(missing)) from None
    return redirect(f"{run.get_absolute_url()}?at={seq}#event-{seq}")


def _page(request: HttpRequest, run: Run, typed_in: dict[str, Any] | None = None, status: int = 200) -> HttpResponse:
    context, outline, mask = frame(request, run, "timeline"), Outline(run), mask_of(run)
    window, writes = windows.window(request, outline), Writes.find(outline)
    records = window.read(run, mask)
    near = min([writes.earliest, *(record.seq for record in records)])
    numbers = [*(record.step for record in records), *writes.numbers]
    excerpt = Excerpt(outline, mask, numbers, near, partial(read_clipped, run, mask))
    below = asks.pending_in(run.descendants) if context["child_count"] else []
    context |= {
        "lines": _WORDING.get(window.show, timeline.lines)(records, excerpt),
        "window": window,
        "filters": windows.FILTERS,
        "writes": writes.steps(excerpt),
        "writes_below": of_descendants(run) if context["child_count"] else [],
        "more_writes": writes.is_partial,
        **_standing(outline, mask, context["standing"].cause, below),
        "used": family.used_with_descendants(run.id) if context["child_count"] else run,
        "budget": controls.budget_of(run, context["agent"], excerpt.budget),
        **controls.offered(actor_of(request), outline, mask, request.POST),
        **(children.first_few(run, below, mask, CHILDREN_SHOWN) if context["child_count"] else {}),
    }
    context["phase_changed"] = request.GET.get("phase") != context["phase"]
    template = "runs/run_update.html" if "seen" in request.GET else "runs/run.html"
    return render(request, template, context | (typed_in or {}), status=status)


def _standing(outline: Outline, mask: Mask, cause: dict[str, Any], below: list[asks.Place]) -> dict[str, Any]:
    run = outline.run
    pending = [(run.id, seq) for seq in outline.asks.values()] + below
    return {
        "asks": asks.asks(pending[:ASKS_SHOWN], mask),
        "more_asks": len(pending[ASKS_SHOWN:]),
        "trouble": len(outline.trouble),
        "waiting_for": timeline.waiting_for(cause) if run.state == State.WAITING else None,
        "unattended": run.state == State.QUEUED and not run.outside and run.agent not in attended_agents(),
    }
