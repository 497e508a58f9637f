"""One large value of a run, in parts. Pages show its start with `{% cut %}`, and link here for the rest."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from people.refusals import NotFound
from people.signin import actor_of
from runs.hiding.masking import mask_of
from runs.journal import Journal, Record
from runs.models import Run
from runs.pages import timeline
from runs.pages.address import number_in
from runs.reading.access import find_run
from runs.reading.excerpts import Excerpt
from runs.reading.outline import Outline


@require_safe
def event_value(request: HttpRequest, run_id: str, seq: int, field: str) -> HttpResponse:
    run = find_run(actor_of(request), run_id)
    if not 1 <= seq <= run.head_seq:
        raise NotFound(f"This run has no event {seq:,}.")
    mask, outline = mask_of(run), Outline(run)
    record = mask.record(Journal(run).select(seq=seq)[0])
    values = _values(record, Excerpt(outline, mask, [record.step], seq), has_model=bool(outline.turns) or run.outside)
    if field not in values:
        raise NotFound(f"Event {seq:,} of this run has no {field[:40]!r}.")
    name = "arguments" if field == "args" else field.lower()
    return whole_value(request, run, f"The {name} of event {seq:,}", *values[field])


def whole_value(request: HttpRequest, run: Run | None, title: str, value: Any, style: str = "fields") -> HttpResponse:
    """Respond with the part of a masked value that the address asks for. `style` is as for `{% cut %}`."""
    others = request.GET.copy()
    others.pop("from", None)
    url = f"{request.path}?{others.urlencode()}{'&' if others else ''}"
    context = {"run": run, "title": title, "value": value, "style": style, "url": url}
    return render(request, "runs/value.html", context | {"start": number_in(request, "from")})


def _values(record: Record, excerpt: Excerpt, *, has_model: bool) -> dict[str, tuple[Any, str]]:
    """Return each value and its style: the event's data, its step's, and what its line of the timeline shows."""
    styles = {"traceback": "code", "output": "markdown" if has_model else "fields"}
    values = {"Data": record.data, "Actor": record.actor, "Approval": record.approval, **record.data}
    if step := excerpt.step(record.step or 0):
        values = {"args": step.args, "asked": step.asked, **values}
    if line := next(iter(timeline.trouble_lines([record], excerpt)), None):
        values |= {"words": line.text, **(line.values or {})}
        styles |= {"words": "markdown" if line.voice == "claim" else "text", "Thinking": "markdown"}
    return {name: (value, styles.get(name, "fields")) for name, value in values.items()}
