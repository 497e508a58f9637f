"""The page of search results: the approvals and the runs that match, each with the words that did."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_safe

from approvals.selectors.access import visible_approvals
from approvals.selectors.details import approval_details
from approvals.selectors.listing import matching
from people.narrowing import viewer_of
from people.roles import Actor
from people.signin import actor_of
from runs.search.excerpts import excerpts
from runs.search.queries import Search
from runs.selectors.access import Paging, visible_runs
from runs.selectors.status import statuses
from sayso.exceptions import Invalid

_SIZES = {"": {"approvals": 5, "runs": 10}, "approvals": {"approvals": 20}, "runs": {"runs": 20}}
"""For each value of `show`, how many of each kind a page lists."""


@require_safe
def search(request: HttpRequest) -> HttpResponse:
    """List what matches `q`, the newest first. An id, or the address of a page, leads straight to its page."""
    actor, query = actor_of(request), request.GET.get("q", "").strip()
    show = str(request.GET["show"]) if request.GET.get("show") in _SIZES else ""
    context: dict[str, Any] = {"query": query, "show": show}
    try:
        wanted = Search(query)
        for rows in (visible_runs(actor), visible_approvals(actor)) if wanted.id and not show else ():
            if named := rows.filter(id=wanted.id).first():
                return redirect(named)
        if query:
            context |= _results(viewer_of(request), wanted, _SIZES[show], request.GET.get("cursor") if show else None)
    except Invalid as refusal:
        context["problem"] = str(refusal)
    return render(request, "console/search.html", context, status=422 if "problem" in context else 200)


def _results(actor: Actor, wanted: Search, sizes: dict[str, int], cursor: str | None) -> dict[str, Any]:
    def page_of(kind: str, rows: Any) -> tuple[list[Any], str | None]:
        return Paging(cursor=cursor, limit=sizes[kind]).newest_first(rows) if kind in sizes else ([], None)

    approvals, more_approvals = page_of("approvals", visible_approvals(actor).filter(matching(wanted)))
    runs, more_runs = page_of("runs", visible_runs(actor).filter(wanted.runs()))
    details = approval_details(approvals)
    why = excerpts(wanted, [*((each.run, each.id) for each in approvals), *((run, "") for run in runs)])
    return {
        "approvals": [(each, why.get((each.approval.run_id, each.approval.id))) for each in details],
        "runs": [(each, why.get((each.run.id, ""))) for each in statuses(runs)],
        "more_approvals": more_approvals,
        "more_runs": more_runs,
    }
