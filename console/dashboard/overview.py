"""The first page."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from console.dashboard import attention, charts, fleet, tables
from console.dashboard.frame import show
from console.dashboard.scope import Scope
from people.refusals import Invalid
from people.signin import actor_of
from runs.figures.reading import figures
from runs.reading.access import visible_runs
from runs.reading.standing import standings
from sayso.errors import suggest


@require_safe
def overview(request: HttpRequest) -> HttpResponse:
    actor = actor_of(request)
    if request.headers.get("HX-Trigger") == "needs":
        return render(request, "dashboard/needs.html#counts", {"needs": attention.needs(actor)})
    names = [agent.name for agent in fleet.agents_for(actor)]
    if (agent := request.GET.get("agent", "").strip()) and agent not in names:
        raise Invalid(f"There is no agent {agent[:80]!r}. {suggest(agent, names)}")
    scope = Scope.of(request, agent=agent)
    found = figures(actor, scope.period, agent=agent)
    context = {
        "needs": attention.needs(actor),
        **attention.blockages(actor),
        "agents": names,
        "chosen": agent,
        "period": scope.period,
        "charts": charts.charts(charts.OF_RUNS, found, scope) if found.total else [],
        "rows": tables.agent_rows(list(found.by_agent), found.by_agent, scope),
        "standings": standings(list(visible_runs(actor).order_by("-id")[:5])),
    }
    return show(request, "console/overview.html", context)
