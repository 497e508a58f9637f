"""The tree of a run's children, with the approvals that they wait for."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from django.core.paginator import Paginator
from django.db.models import Count, F, Q, QuerySet, Window
from django.db.models.functions import Length, RowNumber
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from people.signin import actor_of
from runs.ids import is_id
from runs.models import Run
from runs.redaction.masking import Mask, mask_of
from runs.selectors.access import find_run
from runs.selectors.listing import one_of
from runs.selectors.status import RunStatus, statuses
from runs.states import State
from runs.teams import in_sight
from runs.views import base
from runs.views.base import header_context

PAGE = 50
NESTED = 3
"""How many children of each child are shown below it."""
MOST_ROWS, MOST_ASKS = 120, 60
_BY_STEP = (Length("lineage").asc(), F("lineage").asc(), F("id").asc())


@dataclass
class ChildNode:
    """One run in the tree."""

    run_status: RunStatus
    asks: list[base.PendingApproval]
    count: int = 0
    """Of all its children."""
    nodes: list["ChildNode"] = field(default_factory=list)


@require_safe
def children(request: HttpRequest, run_id: str) -> HttpResponse:
    """Show a page of a run's children, or answer a poll for it."""
    run = find_run(actor_of(request), run_id)
    if base.is_current(request, run):
        return HttpResponse(status=204)
    reached = in_sight(actor_of(request))
    context, pending = header_context(request, run, "children"), base.pending_in(run.descendants.filter(reached))
    show = one_of("filter", request.GET.get("show") or "all", ["all", "asking", "flagged", *State])
    subsets = _subsets(run, pending)
    page = Paginator(Run.objects.filter(subsets[show], reached, parent=run).order_by(*_BY_STEP), PAGE).get_page(
        request.GET.get("page")
    )
    rows = (
        list(page)
        if show == "all"
        else _kept_in_place(run.children.filter(reached), request.GET.get("kept", "").split(), list(page))
    )
    kept = None if show == "all" else " ".join(each.id for each in rows)
    context |= _tally(run, reached, subsets) | {"show": show, "page": page, "kept": kept}
    return render(request, "runs/children.html", context | {"nodes": _tree(rows, reached, pending, mask_of(run))})


def _kept_in_place(among: QuerySet[Run], shown: list[str], matching: list[Run]) -> list[Run]:
    """Return the children that an open page already shows, and then those that have come to match its filter."""
    found = among.in_bulk(filter(is_id, shown[:PAGE]))
    return list(dict.fromkeys([*(found[each] for each in shown if each in found), *matching]))[:PAGE]


def first_few(run: Run, reached: Q, pending: Sequence[base.Place], mask: Mask, count: int) -> dict[str, Any]:
    """Return the context for the first few children, which the run's own page shows."""
    nodes = _tree(
        list(run.children.filter(reached).order_by(*_BY_STEP)[:count]), reached, pending, mask, most=2 * count
    )
    return _tally(run, reached, _subsets(run, pending)) | {"nodes": nodes}


def _subsets(run: Run, pending: Sequence[base.Place]) -> dict[str, Q]:
    """Return the condition for each of the page's filters, by name."""
    lineages = Run.objects.filter(id__in={run_id for run_id, _ in pending}).values_list("lineage", flat=True)
    # A child is asking if it or any run below it is.
    asking = {"-".join(lineage.split("-")[: run.depth + 2]) for lineage in lineages}
    by_state = {state.value: Q(state=state) for state in State}
    return {"all": Q(), "asking": Q(lineage__in=asking), "flagged": ~Q(flags=""), **by_state}


def _tally(run: Run, reached: Q, subsets: dict[str, Q]) -> dict[str, Any]:
    """Return the context that counts the children under each filter that has any, and those of other teams."""
    counts = {name: Count("id", filter=subsets[name] or None) for name in ("all", "asking", "flagged")}
    total = Counter[str]()
    for state, *found in run.children.filter(reached).values("state").annotate(**counts).values_list("state", *counts):
        total.update(dict(zip(counts, found, strict=True)) | {state: found[0]})
    closed = run.children.count() - total["all"] if reached else 0
    return {"tally": [(name, total[name]) for name in subsets if total[name]], "closed_children": closed}


def _counts(parents: list[Run], reached: Q) -> dict[str | None, int]:
    below = Run.objects.filter(reached, parent__in=[run.id for run in parents])
    return dict(below.values_list("parent").annotate(Count("id")))


def _tree(
    top: list[Run], reached: Q, pending: Sequence[base.Place], mask: Mask, most: int = MOST_ROWS
) -> list[ChildNode]:
    runs, level = list(top), top
    counts = _counts(level, reached)
    while (parents := [run.id for run in level if run.id in counts]) and len(runs) < most:
        place = Window(RowNumber(), partition_by="parent", order_by=_BY_STEP)
        below = Run.objects.filter(reached, parent__in=parents).annotate(place=place).filter(place__lte=NESTED)
        level = list(below.order_by("parent", "place")[: most - len(runs)])
        runs, counts = runs + level, counts | _counts(level, reached)
    shown, waiting = {run.id for run in runs}, defaultdict(list)
    for ask in base.asks([place for place in pending if place[0] in shown][:MOST_ASKS], mask, runs):
        waiting[ask.run.id].append(ask)
    nodes = {each.run.id: ChildNode(each, waiting[each.run.id], counts.get(each.run.id, 0)) for each in statuses(runs)}
    for run in runs[len(top) :]:
        nodes[run.parent_id or ""].nodes.append(nodes[run.id])
    return [nodes[run.id] for run in top]
