"""The queue: what waits for a person, most urgent first."""

from django.core.paginator import Paginator
from django.db.models import F, Max, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe
from django_htmx.http import HttpResponseClientRefresh

from approvals.models import Approval, ApprovalState, Kind
from approvals.reading import dossiers, visible_approvals
from approvals.terms import decidable_by
from people.roles import Actor, Role
from people.signin import actor_of

PAGE_SIZE = 50
TABS = {"mine": "For me", "waiting": "All waiting", "outcomes": "Unknown outcomes", "closed": "Decided"}


def listed(actor: Actor, tab: str) -> QuerySet[Approval]:
    approvals = visible_approvals(actor)
    if tab == "closed":
        return approvals.exclude(state=ApprovalState.PENDING).order_by("-closed_at")
    # An unknown outcome has no deadline, and nothing is more urgent.
    pending = approvals.filter(state=ApprovalState.PENDING).order_by(F("expires_at").asc(nulls_first=True), "id")
    if tab == "outcomes":
        return pending.filter(kind=Kind.OUTCOME)
    return pending.filter(decidable_by(actor)) if tab == "mine" else pending


@require_safe
def queue(request: HttpRequest) -> HttpResponse:
    actor = actor_of(request)
    usual = "mine" if actor.has(Role.APPROVER, Role.OPERATOR) else "waiting"
    tab = request.GET.get("show", "")
    tab = tab if tab in TABS else usual
    if "had" in request.GET:
        return _news(request, listed(actor, tab))
    page = Paginator(listed(actor, tab), PAGE_SIZE).get_page(request.GET.get("page"))
    counts = {name: listed(actor, name).count() for name in TABS if name != "closed"}
    context = {
        "tab": tab,
        "tabs": [(name, title, counts.get(name)) for name, title in TABS.items() if name != "mine" or usual == "mine"],
        "page": page,
        "dossiers": dossiers(page),
        "counts": counts,
        "newest": listed(actor, tab).aggregate(newest=Max("id"))["newest"] or "",
        "any_ever": page.paginator.count or visible_approvals(actor).exists(),
    }
    return render(request, "approvals/queue.html", context)


def _news(request: HttpRequest, approvals: QuerySet[Approval]) -> HttpResponse:
    """Rows never move under the pointer: a list that has changed says so, and waits to be asked."""
    had, newest = request.GET["had"], request.GET.get("newest", "")
    had_count, count = int(had) if had.isascii() and had.isdigit() and len(had) < 10 else 0, approvals.count()
    if count and not had_count:
        return HttpResponseClientRefresh()
    new = approvals.filter(id__gt=newest).count() if newest.isalnum() else count
    return render(request, "approvals/queue.html#news", {"new": new, "gone": max(0, had_count + new - count)})
