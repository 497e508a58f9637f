"""The list of agents, and the page of one."""

from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe

from console.dashboard import attention, charts, fleet, tables
from console.dashboard.frame import show
from console.dashboard.scope import Scope
from console.dashboard.step_counts import step_counts
from console.dashboard.versions import versions_of
from people.refusals import NotFound
from people.signin import actor_of
from runs.engine.sweeper import attended_agents
from runs.figures.reading import by_tool, figures
from runs.models import PublishedAgent


@require_safe
def agents(request: HttpRequest) -> HttpResponse:
    actor = actor_of(request)
    context = {
        "agents": fleet.agents_for(actor),
        "attended": attended_agents(),
        "held": set(fleet.holds_for(actor).values_list("name", flat=True)),
    }
    return show(request, "dashboard/agents.html", context)


@require_safe
def agent(request: HttpRequest, name: str) -> HttpResponse:
    actor = actor_of(request)
    if not actor.reaches(name) or (published := PublishedAgent.objects.filter(name=name).first()) is None:
        raise NotFound("No worker has reported an agent of that name.")
    scope = Scope.of(request, agent=name)
    found, budget = figures(actor, scope.period, agent=name), published.budget
    context = {
        "agent": published,
        "is_held": fleet.holds_for(actor).filter(name=name).exists(),
        **attention.blockages(actor, name, f"model {published.model}"),
        "limits": {field: limit for field, limit in budget.items() if limit is not None},
        "period": scope.period,
        "charts": charts.charts(charts.OF_RUNS, found, scope) if found.total else [],
        "steps": step_counts(found.total, budget["steps"], scope) if found.total and budget.get("steps") else None,
    }
    if actor.sees_every_run:
        used = by_tool(actor, scope.period, agent=name)
        delegates = set(PublishedAgent.objects.filter(name__in=published.tools).values_list("name", flat=True))
        context |= {
            "rows": tables.tool_rows({*published.tools, *used} - delegates, used, scope),
            "delegates": sorted(delegates),
            "versions": versions_of(published),
        }
    return show(request, "dashboard/agent.html", context)
