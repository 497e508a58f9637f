"""The first page."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from approvals.selection import listed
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
