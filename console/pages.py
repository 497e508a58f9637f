"""The two pages that look across the apps: the overview and the admin chain."""

from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from approvals.selection import listed
from people import chain
from people.models import AdminEvent
from people.roles import Role
from people.signin import actor_of
from runs.access import visible_runs
from runs.models import Circuit, Hold, PublishedAgent
from runs.standing import standings
from runs.states import State
from runs.sweeper import attended_agents


@require_safe
def overview(request: HttpRequest) -> HttpResponse:
    actor = actor_of(request)
    runs = visible_runs(actor)
    context = {
        "figures": [
            ("Waiting for a person", listed(actor, "waiting").count(), "/approvals/?show=waiting"),
            ("Unknown outcomes", listed(actor, "outcomes").count(), "/approvals/?show=outcomes"),
            ("Paused runs", runs.filter(state=State.PAUSED).count(), "/runs/?state=paused"),
            ("Failed runs", runs.filter(state=State.FAILED).count(), "/runs/?state=failed"),
        ],
        "holds": Hold.objects.order_by("name"),
        "breakers": Circuit.objects.exclude(open_until=None).order_by("name"),
        "agents": PublishedAgent.objects.order_by("name"),
        "attended": attended_agents(),
        "standings": standings(list(runs.order_by("-id")[:8])),
        "may_start": actor.has(Role.REQUESTER),
    }
    return render(request, "console/overview.html", context)


@require_safe
def audit(request: HttpRequest) -> HttpResponse:
    actor_of(request).require(Role.ADMIN, "read the admin chain")
    page = Paginator(AdminEvent.objects.order_by("-seq"), 50).get_page(request.GET.get("page"))
    # A version of the policies has a page of its own.
    events = [
        (event, {k: v for k, v in chain.details(event).items() if v and k not in ("rules", "via")}) for event in page
    ]
    return render(request, "console/audit.html", {"page": page, "events": events})
