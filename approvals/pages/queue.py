"""The queue: what waits for a person, most urgent first, and the poll that says what has changed since."""

from typing import Any

from django.core.paginator import Paginator
from django.db.models import Exists, Max, OuterRef
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe
from django_htmx.http import HttpResponseClientRefresh

from approvals.asking.terms import objection
from approvals.evidence.warnings import warnings_for
from approvals.models import Approval, Decision, Kind
from approvals.pages.grouping import Row, grouped, grouped_in_order
from approvals.queue.access import permitted_approvals, visible_approvals
from approvals.queue.reading import dossiers
from approvals.queue.selection import TABS, ApprovalFilter, count_listed, count_pending, listed
from people.roles import Actor, Role
from people.signin import actor_of
from runs.ids import is_id
from runs.models import PublishedAgent, PublishedTool

PAGE_SIZE = 25


@require_safe
def queue(request: HttpRequest) -> HttpResponse:
    actor, asked = actor_of(request), request.GET.copy()
    # Only the script shows what is open beside the list, so the links that are made from the address leave it out.
    opened = asked.pop("open", [""])[-1].partition("/")[0]
    request.GET = asked  # type: ignore[assignment]
    usual = "mine" if actor.has(Role.APPROVER, Role.OPERATOR) else "waiting"
    tab = str(asked["show"]) if asked.get("show") in TABS else usual
    where = ApprovalFilter(agent=asked.get("agent", ""), tool=asked.get("tool", ""), q=asked.get("q", ""))
    counts = count_pending(actor)._asdict()
    count = None if tab not in counts else count_listed(actor, tab, where) if where.is_set else counts[tab]
    if "had" in asked and count is not None:
        return _news(
            request, tab, where, count, {"counts": counts, "for_me": counts[usual], "has_own_tab": usual == "mine"}
        )
    approvals = where.narrow(listed(actor, tab))
    newest = Approval.objects.aggregate(newest=Max("id"))["newest"] or ""
    # Ids first: sorting the whole queue with each row's run joined on takes several times as long.
    paginator = Paginator(approvals.values_list("id", flat=True), PAGE_SIZE)
    if count is not None:
        paginator.count = count
    page = paginator.get_page(asked.get("page"))
    rows = _rows(actor, list(page))
    groups = grouped_in_order(rows) if tab == "closed" else grouped(rows)
    context = {
        "tab": tab,
        "tabs": [(name, title, counts.get(name)) for name, title in TABS.items() if name != "mine" or usual == "mine"],
        "page": page,
        "rows": rows,
        "groups": groups,
        "names_requesters": len(groups) == 1 or len({row.requester for row in rows}) > 1,
        "shown": ".".join(row.approval.id for row in rows),
        "opened": opened if is_id(opened) else None,
        "any_tickable": any(row.is_tickable for row in rows),
        "counts": counts,
        "for_me": counts[usual],
        "newest": newest,
        "any_ever": bool(rows) or visible_approvals(actor).exists(),
        "where": where,
        "agents": PublishedAgent.objects.order_by("name").values_list("name", flat=True),
        "tools": PublishedTool.objects.order_by("name").values_list("name", flat=True),
    }
    return render(request, "approvals/queue.html", context)


def _rows(actor: Actor, ids: list[str]) -> list[Row]:
    approvals = visible_approvals(actor).in_bulk(ids)
    found = dossiers(approvals[each] for each in ids if each in approvals)
    warnings = warnings_for(found)
    labels = {id: list(dict.fromkeys(warning.label for warning in each)) for id, each in warnings.items()}
    return [Row(each, labels[each.approval.id], _is_tickable(actor, each.approval)) for each in found]


def _is_tickable(actor: Actor, approval: Approval) -> bool:
    return approval.pending and approval.kind == Kind.ACTION and not objection(actor, approval)


def _news(request: HttpRequest, tab: str, where: ApprovalFilter, count: int, context: dict[str, Any]) -> HttpResponse:
    """Rows never move under the pointer: a list that has changed says so, and waits to be asked."""
    had, newest = request.GET["had"], request.GET.get("newest", "")
    had_count = int(had[:9]) if isinstance(had, str) and had.isdecimal() else 0
    new = count_listed(actor_of(request), tab, where, newest if newest.isalnum() else "")
    if count and not had_count and "typing" not in request.GET:
        return HttpResponseClientRefresh()
    gone = had_count + new - count  # Below zero if an older one has come in, as by an escalation.
    settled = _settled(actor_of(request), tab, request.GET.get("shown", "")) if gone > 0 else []
    by_others = gone - sum(each.is_own for each in settled)
    news = {"new": new - min(0, gone), "gone": max(0, by_others), "settled": settled}
    return render(request, "approvals/news.html", context | news)


def _settled(actor: Actor, tab: str, shown: str) -> list[Any]:
    """Those of the rows on the page that have left the tab, each with `is_own` if this person decided it."""
    ids = [each for each in shown.split(".")[:PAGE_SIZE] if is_id(each)]
    left = set(ids) - set(listed(actor, tab).filter(id__in=ids).values_list("id", flat=True))
    own = Exists(Decision.objects.filter(approval=OuterRef("id"), user_id=actor.user_id or 0))
    return list(permitted_approvals(actor).filter(id__in=left).select_related(None).only("state").annotate(is_own=own))
