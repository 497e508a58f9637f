"""The queue: what waits for a person, most urgent first."""

from django.core.paginator import Paginator
from django.db.models import Max
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe
from django_htmx.http import HttpResponseClientRefresh

from approvals.asking.terms import objection
from approvals.evidence.warnings import warnings_for
from approvals.models import Approval, Kind
from approvals.queue.access import visible_approvals
from approvals.queue.reading import dossiers
from approvals.queue.selection import TABS, ApprovalFilter, count_listed, count_pending, listed
from people.roles import Actor, Role
from people.signin import actor_of
from runs.models import PublishedAgent, PublishedTool

PAGE_SIZE = 25


@require_safe
def queue(request: HttpRequest) -> HttpResponse:
    actor, asked = actor_of(request), request.GET
    usual = "mine" if actor.has(Role.APPROVER, Role.OPERATOR) else "waiting"
    tab = str(asked["show"]) if asked.get("show") in TABS else usual
    where = ApprovalFilter(agent=asked.get("agent", ""), tool=asked.get("tool", ""), q=asked.get("q", ""))
    counts = count_pending(actor)._asdict()
    count = None if tab not in counts else count_listed(actor, tab, where) if where.is_set else counts[tab]
    if "had" in asked and count is not None:
        return _news(request, tab, where, count, counts[usual])
    approvals = where.narrow(listed(actor, tab))
    newest = Approval.objects.aggregate(newest=Max("id"))["newest"] or ""
    # Ids first: sorting the whole queue with each row's run joined on takes several times as long.
    paginator = Paginator(approvals.values_list("id", flat=True), PAGE_SIZE)
    if count is not None:
        paginator.count = count
    page = paginator.get_page(asked.get("page"))
    rows = visible_approvals(actor).in_bulk(ids := list(page))
    found = dossiers(rows[each] for each in ids)
    warnings = warnings_for(found)
    context = {
        "tab": tab,
        "tabs": [(name, title, counts.get(name)) for name, title in TABS.items() if name != "mine" or usual == "mine"],
        "page": page,
        "rows": [(each, warnings[each.approval.id], _is_tickable(actor, each.approval)) for each in found],
        "any_tickable": any(_is_tickable(actor, each.approval) for each in found),
        "counts": counts,
        "for_me": counts[usual],
        "newest": newest,
        "any_ever": bool(found) or visible_approvals(actor).exists(),
        "where": where,
        "agents": PublishedAgent.objects.order_by("name").values_list("name", flat=True),
        "tools": PublishedTool.objects.order_by("name").values_list("name", flat=True),
    }
    return render(request, "approvals/queue.html", context)


def _is_tickable(actor: Actor, approval: Approval) -> bool:
    return approval.pending and approval.kind == Kind.ACTION and not objection(actor, approval)


def _news(request: HttpRequest, tab: str, where: ApprovalFilter, count: int, for_me: int) -> HttpResponse:
    """Rows never move under the pointer: a list that has changed says so, and waits to be asked."""
    had, newest = request.GET["had"], request.GET.get("newest", "")
    had_count = int(had[:9]) if isinstance(had, str) and had.isdecimal() else 0
    new = count_listed(actor_of(request), tab, where, newest if newest.isalnum() else "")
    if count and not had_count and "typing" not in request.GET:
        return HttpResponseClientRefresh()
    context = {"new": new, "gone": max(0, had_count + new - count), "for_me": for_me}
    return render(request, "approvals/news.html", context)
