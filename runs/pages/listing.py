"""The list of runs, and the form that starts one."""

import secrets

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_safe

from people.refusals import Conflict, Invalid
from people.roles import Role
from people.signin import actor_of
from runs import starting
from runs.access import find_run
from runs.listing import RunFilter
from runs.models import PublishedAgent
from runs.paging import Paging
from runs.standing import standings
from runs.states import State
from runs.sweeper import attended_agents
from runs.typed import typed_input, typed_object


@require_safe
def runs(request: HttpRequest) -> HttpResponse:
    actor, asked = actor_of(request), request.GET
    where = RunFilter(agent=asked.get("agent", ""), state=asked.get("state", ""), label=asked.getlist("label"))
    page, cursor = Paging(cursor=asked.get("cursor"), limit=50).newest_first(where.runs(actor))
    context = {
        "standings": standings(page),
        "cursor": cursor,
        "where": where,
        "is_filtered": bool(where.agent or where.state or any(where.label)),
        "agents": PublishedAgent.objects.order_by("name").values_list("name", flat=True),
        "states": [state.value for state in State],
        "may_start": actor.has(Role.REQUESTER),
    }
    return render(request, "runs/list.html", context)


@require_http_methods(["GET", "HEAD", "POST"])
def start(request: HttpRequest) -> HttpResponse:
    actor = actor_of(request)
    actor.require(Role.REQUESTER, "start a run")
    typed = request.POST if request.method == "POST" else request.GET
    earlier = find_run(actor, str(typed["continues"])) if typed.get("continues") else None
    agent, problem = typed.get("agent", earlier.agent if earlier else ""), None
    if request.method == "POST":
        try:
            wanted = starting.Request(
                agent=agent,
                input=typed_input(agent, typed.get("input", "")),
                context=typed_object("The context", typed.get("context", "")),
                continues=earlier.id if earlier else None,
            )
            # The form's own key makes a double click start one run.
            return redirect(starting.start(actor, wanted, idempotency_key=typed.get("key", "")))
        except (Invalid, Conflict) as refusal:
            problem = refusal
    context = {
        "agents": PublishedAgent.objects.order_by("name"),
        "attended": attended_agents(),
        "chosen": agent,
        "typed": typed,
        "earlier": earlier,
        "key": secrets.token_urlsafe(16),
        "problem": problem and str(problem),
    }
    return render(request, "runs/start.html", context, status=problem.status if problem else 200)
