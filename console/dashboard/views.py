"""The dashboard's pages: the overview, agents, tools and workers, with holds and bulk actions."""

from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from django.contrib import messages
from django.db.models import Count, Min
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST, require_safe

from approvals.gate import BACKENDS
from approvals.policies import store
from approvals.policies.matching import covers, is_for_tool
from approvals.policies.rules import ALLOW_READS, ASK_ANYONE, Rule, Then
from approvals.policies.sentences import sentence
from console.dashboard import charts, schedules, selectors, series
from console.dashboard.charts import step_counts
from console.dashboard.selectors import Scope
from people.narrowing import viewer_of
from people.roles import Actor, Role
from people.signin import actor_of
from runs import clock, holds
from runs.actions import tools as action_tools
from runs.control import operating
from runs.ids import is_id
from runs.models import AgentVersion, PublishedAgent, PublishedTool, Worker
from runs.redaction import patterns as redaction_patterns
from runs.selectors.access import visible_runs
from runs.selectors.listing import one_of
from runs.selectors.published import description_for, visible_agents, visible_tools, visible_workers
from runs.selectors.status import requests_of, statuses
from runs.states import State
from runs.stats.selectors import by_tool, has_been_called, may_see_stats, period_stats
from runs.stats.sums import PERIODS
from runs.sweeper import attended_agents
from runs.takeover import runs_by_worker
from sayso.exceptions import Forbidden, Invalid, NotFound, suggest
from sayso.tools import NOT_WRITES


def render_dashboard(request: HttpRequest, template: str, context: dict[str, Any]) -> HttpResponse:
    """Render one of the dashboard's pages, with its tabs and the choice of a period."""
    actor = actor_of(request)
    tabs = [("Summary", "/"), ("Agents", "/agents/")]
    tabs += [("Tools", "/tools/"), ("Workers", "/workers/")] if actor.sees_every_run else []
    here = "".join(f"/{part}" for part in request.path.split("/")[1:2] if part) + "/"
    shared = {
        "tabs": [(*tab, tab[1] == here) for tab in tabs],
        "periods": PERIODS.values(),
        "as_tables": request.GET.get("view") == "tables",
        "has_figures": may_see_stats(actor),
        "sees_all": actor.sees_every_run,
        "may_start": actor.has(Role.REQUESTER),
        "may_operate": actor.has(Role.OPERATOR),
    }
    return render(request, template, shared | context)


def dashboard_actor(actor: Actor, doing: str) -> Actor:
    """Return the actor, or raise `Forbidden` unless they may see everyone's runs."""
    if not actor.sees_every_run:
        raise Forbidden(f"To {doing} takes the viewer or the operator role, which you do not have. Ask an admin.")
    return actor


@require_safe
def overview(request: HttpRequest) -> HttpResponse:
    """Show the first page: what needs a person, the charts and the latest runs."""
    actor = viewer_of(request)
    if request.headers.get("HX-Trigger") == "needs":
        return render(request, "dashboard/needs.html#counts", {"needs": selectors.needs(actor)})
    names = [agent.name for agent in selectors.agents_for(actor)]
    if (agent := request.GET.get("agent", "").strip()) and agent not in names:
        raise Invalid(f"There is no agent {agent[:80]!r}. {suggest(agent, names)}")
    scope = Scope.of(request, agent=agent)
    found = period_stats(actor, scope.period, agent=agent)
    context = {
        "needs": selectors.needs(actor),
        **selectors.blockages(actor),
        "agents": names,
        "chosen": agent,
        "period": scope.period,
        "charts": charts.charts(charts.OF_RUNS, found, scope) if found.total else [],
        "rows": series.agent_rows(list(found.by_agent), found.by_agent, scope),
        "run_statuses": statuses(list(visible_runs(actor).order_by("-id")[:5])),
    }
    return render_dashboard(request, "console/overview.html", context)


SHOWN = 20


@dataclass(frozen=True)
class VersionDiff:
    """One version of an agent, with what changed since the one before."""

    made_of: AgentVersion
    before: AgentVersion | None

    @property
    def tools_added(self) -> list[str]:
        return sorted(set(self.made_of.tools) - set(self.before.tools)) if self.before else []

    @property
    def tools_removed(self) -> list[str]:
        return sorted(set(self.before.tools) - set(self.made_of.tools)) if self.before else []

    @property
    def has_new_models(self) -> bool:
        return bool(self.before and self.before.models_used != self.made_of.models_used)

    @property
    def has_new_text(self) -> bool:
        return bool(self.before and self.before.text != self.made_of.text)


def versions_of(agent: PublishedAgent, actor: Actor) -> list[VersionDiff]:
    """Return an agent's latest few versions, the newest first."""
    rows = list(AgentVersion.objects.filter(agent=agent.name).order_by("-id")[: SHOWN + 1])
    patterns, closed = redaction_patterns.patterns(), set(actor.closed_agents)
    for row in rows:
        row.text = redaction_patterns.scrub(row.text, patterns)
        row.tools = [name for name in row.tools if name not in closed]
    return [VersionDiff(row, before) for row, before in zip_longest(rows, rows[1:]) if row][:SHOWN]


@require_safe
def agents(request: HttpRequest) -> HttpResponse:
    actor = viewer_of(request)
    context = {
        "agents": [(agent, actor.team_of(agent.name)) for agent in selectors.agents_for(actor)],
        "attended": attended_agents(),
        "held": set(selectors.holds_for(actor).values_list("name", flat=True)),
    }
    return render_dashboard(request, "dashboard/agents.html", context)


@require_safe
def agent(request: HttpRequest, name: str) -> HttpResponse:
    actor = actor_of(request)
    if not actor.reaches(name) or (published := PublishedAgent.objects.filter(name=name).first()) is None:
        raise NotFound("No worker has reported an agent of that name.")
    scope = Scope.of(request, agent=name)
    found, budget = period_stats(actor, scope.period, agent=name), published.budget
    tools = [each for each in published.tools if each not in actor.closed_agents]
    context = {
        "agent": published,
        "team": actor.team_of(name),
        "tools": tools,
        "may_operate": actor.has(Role.OPERATOR) and actor.acts_on(name),
        "may_start": actor.has(Role.REQUESTER) and actor.acts_on(name),
        "is_held": selectors.holds_for(actor).filter(name=name).exists(),
        **selectors.blockages(actor, name, f"model {published.model}"),
        **schedules.cards(request, name),
        "limits": {field: limit for field, limit in budget.items() if limit is not None},
        "period": scope.period,
        "charts": charts.charts(charts.OF_RUNS, found, scope) if found.total else [],
        "steps": step_counts(found.total, budget["steps"], scope) if found.total and budget.get("steps") else None,
    }
    if actor.sees_every_run:
        used = by_tool(actor, scope.period, agent=name)
        delegates = set(PublishedAgent.objects.filter(name__in=tools).values_list("name", flat=True))
        context |= {
            "rows": series.tool_rows({*tools, *used} - delegates, used, scope),
            "delegates": sorted(delegates),
            "versions": versions_of(published, actor),
        }
    return render_dashboard(request, "dashboard/agent.html", context)


RUNS_SHOWN = 200
"""Of all the workers together."""


@require_safe
def workers(request: HttpRequest) -> HttpResponse:
    """Show which workers are alive, what each is running, and what waits for one."""
    actor, now = dashboard_actor(viewer_of(request), "see the workers"), clock.now()
    running_by_worker = runs_by_worker(visible_runs(actor).filter(state=State.RUNNING))
    known = [_as_seen_by(actor, each) for each in visible_workers(actor)]
    due = selectors.due_runs(actor).values_list("agent").annotate(Count("pk"), Min("due_at")).order_by("agent")
    shown = max(1, RUNS_SHOWN // max(1, len(running_by_worker)))
    context = {
        "shown": shown,
        "requests": requests_of([run for runs in running_by_worker.values() for run in runs[:shown]]),
        "alive": [(worker, running_by_worker[worker.name]) for worker in known if worker.is_alive(now)],
        "lost": [(worker, running_by_worker[worker.name]) for worker in known if not worker.is_alive(now)],
        "due": due,
        "unattended": selectors.blockages(actor)["unattended"],
    }
    return render_dashboard(request, "dashboard/workers.html", context)


def _as_seen_by(actor: Actor, worker: Worker) -> Worker:
    """Return a worker without what it reports of other teams. Its problem may name any of its agents' tools."""
    if worker.problem and not set(actor.closed_agents).isdisjoint(worker.agents):
        worker.problem = "It also serves another team, so only an admin can see why."
    worker.agents = list(filter(actor.reaches, worker.agents))
    return worker


@require_POST
def hold(request: HttpRequest, name: str, page: str) -> HttpResponse:
    holds.hold(actor_of(request), name)
    return redirect(page, name)


@require_POST
def release(request: HttpRequest, name: str, page: str) -> HttpResponse:
    was_held = holds.release(actor_of(request), name)
    messages.success(request, f"{name} is released, and its work goes on." if was_held else f"{name} was not on hold.")
    return redirect(page, name)


_DONE = {"cancel": "cancelled", "pause": "paused", "resume": "resumed", "afresh": "resumed"}


@require_POST
def bulk_operate(request: HttpRequest) -> HttpResponse:
    """Show exactly the ticked runs for confirmation, and then pause, resume or cancel them with a result for each."""
    actor, posted = actor_of(request), request.POST
    action = one_of("action", posted.get("action", ""), list(operating.ACTIONS))
    ids = operating.checked_ids(actor, action, posted.getlist("id"))
    results = operating.operate_many(actor, action, ids, BACKENDS) if "confirmed" in posted else []
    found = {each.run.id: each for each in statuses(list(visible_runs(actor).filter(id__in=filter(is_id, ids))))}
    context = {
        "action": action,
        "verb": operating.verb(action),
        "did": _DONE[action],
        "filters": posted.get("filters", ""),
    }
    if results:
        rows = [(found.get(result.id), result) for result in results]
        done = sum(result.refusal is None for result in results)
        return render(request, "dashboard/bulk_results.html", context | {"rows": rows, "done": done})
    ticked = [(found[each], operating.why_left_out(action, found[each], found)) for each in ids if each in found]
    able, left_out = [each for each, why in ticked if not why], [(each, why) for each, why in ticked if why]
    return render(request, "dashboard/bulk.html", context | {"able": able, "left_out": left_out})


@require_safe
def tools(request: HttpRequest) -> HttpResponse:
    actor, scope = dashboard_actor(viewer_of(request), "see the tools"), Scope.of(request)
    used, effects = by_tool(actor, scope.period), dict(visible_tools(actor).values_list("name", "effect"))
    held = set(selectors.holds_for(actor).values_list("name", flat=True))
    broken = set(selectors.circuits_for(actor).exclude(open_until=None).values_list("name", flat=True))
    rows = [
        (name, row, effects.get(name), name in held, f"tool {name}" in broken)
        for name, row in series.tool_rows({*effects, *used} - {*actor.closed_agents}, used, scope)
    ]
    return render_dashboard(request, "dashboard/tools.html", {"period": scope.period, "rows": rows})


@require_safe
def tool(request: HttpRequest, name: str) -> HttpResponse:
    return _tool_page(request, name)


@require_POST
def loosen(request: HttpRequest, name: str) -> HttpResponse:
    form = request.POST
    try:
        changed = action_tools.loosen(
            actor_of(request),
            name,
            effect=form.get("effect", ""),
            reversible="reversible" in form,
            trusted="trusted" in form,
            not_secret=form.getlist("not_secret"),
        )
    except Invalid as refusal:
        response = _tool_page(request, name, problem=str(refusal), not_secret=form.getlist("not_secret"))
        response.status_code = refusal.status
        return response
    messages.success(
        request, f"{name} is loosened, until an agent declares it more strictly." if changed else "It was so already."
    )
    return redirect("tool", name)


def _tool_page(request: HttpRequest, name: str, **more: object) -> HttpResponse:
    """Render a tool's page. Built-in tools have figures, although no worker reports them."""
    actor = dashboard_actor(actor_of(request), "see a tool")
    published = visible_tools(actor).filter(name=name).first()
    users = {agent.name for agent in selectors.agents_for(actor) if name in agent.tools}
    if name in actor.closed_agents or not (published or users or has_been_called(actor, name)):
        raise NotFound("No worker has reported a tool of that name, and no run has called one.")
    scope = Scope.of(request, tool=name)
    found = period_stats(actor, scope.period, tool=name)
    context = {
        "name": name,
        "tool": published,
        "description": published and description_for(actor, published),
        "may_operate": holds.may_hold(actor, name),
        "may_loosen": actor.has(Role.ADMIN)
        and published
        and published.outside
        and action_tools.Traits.of(published) != action_tools.MILDEST,
        "milder_effects": action_tools.MILDEST_FIRST[: action_tools.MILDEST_FIRST.index(published.effect)]
        if published and published.outside
        else [],
        "is_held": selectors.holds_for(actor).filter(name=name).exists(),
        **selectors.blockages(actor, name, f"tool {name}"),
        "circuit": selectors.circuits_for(actor).filter(name=f"tool {name}").first(),
        # A condition's figures are for admins and auditors, as on the pages of policies.
        "rules": [
            (rule, sentence(rule) if actor.has(Role.AUDITOR) or not rule.name else "")
            for rule in (_rules_for(published, actor) if published else [])
        ],
        "period": scope.period,
        "charts": charts.charts(charts.OF_A_TOOL, found, scope) if found.total else [],
        "rows": series.tool_rows({*users, *found.by_agent}, found.by_agent, scope, by="agent"),
    }
    return render_dashboard(request, "dashboard/tool.html", context | more)


def _rules_for(tool: PublishedTool, actor: Actor) -> list[Rule]:
    """Return the rules that can decide a call of this tool by an agent in reach, in the order of trial."""
    rules, is_read = [], tool.effect in NOT_WRITES
    agents = list(visible_agents(actor).values_list("name", flat=True))
    for rule in store.current().rules:
        is_in_reach = actor.reaches_every_agent or any(covers(rule.agents, agent) for agent in agents)
        if is_in_reach and is_for_tool(rule, tool.name):
            rules.append(rule)
            survives_taint = rule.then is not Then.ALLOW or rule.allow_tainted or is_read
            if survives_taint and not (rule.when or rule.limit or rule.agents):
                return rules
    return [*rules, ALLOW_READS if is_read else ASK_ANYONE]
