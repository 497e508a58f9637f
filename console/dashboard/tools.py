"""The list of tools, and the page of one."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST, require_safe

from approvals.policies import store
from approvals.policies.matching import covers
from approvals.policies.rules import ALLOW_READS, ASK_ANYONE, Rule, Then
from approvals.policies.sentences import sentence
from console.dashboard import attention, charts, fleet, tables
from console.dashboard.frame import onlooker, show
from console.dashboard.scope import Scope
from people.refusals import Invalid, NotFound
from people.roles import Role
from people.signin import actor_of
from runs.actions import traits
from runs.figures.reading import by_tool, figures, has_been_called
from runs.models import PublishedTool


@require_safe
def tools(request: HttpRequest) -> HttpResponse:
    actor, scope = onlooker(request, "see the tools"), Scope.of(request)
    used, effects = by_tool(actor, scope.period), dict(PublishedTool.objects.values_list("name", "effect"))
    held = set(fleet.holds_for(actor).values_list("name", flat=True))
    broken = set(fleet.circuits_for(actor).exclude(open_until=None).values_list("name", flat=True))
    rows = [
        (name, row, effects.get(name), name in held, f"tool {name}" in broken)
        for name, row in tables.tool_rows({*effects, *used}, used, scope)
    ]
    return show(request, "dashboard/tools.html", {"period": scope.period, "rows": rows})


@require_safe
def tool(request: HttpRequest, name: str) -> HttpResponse:
    return _tool_page(request, name)


@require_POST
def loosen(request: HttpRequest, name: str) -> HttpResponse:
    form = request.POST
    try:
        changed = traits.loosen(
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
    """Built-in tools have figures, although no worker reports them."""
    actor, published = onlooker(request, "see a tool"), PublishedTool.objects.filter(name=name).first()
    users = {agent.name for agent in fleet.agents_for(actor) if name in agent.tools}
    if not (published or users or has_been_called(actor, name)):
        raise NotFound("No worker has reported a tool of that name, and no run has called one.")
    scope = Scope.of(request, tool=name)
    found = figures(actor, scope.period, tool=name)
    context = {
        "name": name,
        "tool": published,
        "may_loosen": actor.has(Role.ADMIN)
        and published
        and published.outside
        and traits.Traits.of(published) != traits.MILDEST,
        "milder_effects": traits.MILDEST_FIRST[: traits.MILDEST_FIRST.index(published.effect)] if published else [],
        "is_held": fleet.holds_for(actor).filter(name=name).exists(),
        **attention.blockages(actor, name, f"tool {name}"),
        "circuit": fleet.circuits_for(actor).filter(name=f"tool {name}").first(),
        # A condition's figures are for admins, as on the pages of policies.
        "rules": [
            (rule, sentence(rule) if actor.has(Role.ADMIN) or not rule.name else "")
            for rule in (_rules_for(published) if published else [])
        ],
        "period": scope.period,
        "charts": charts.charts(charts.OF_A_TOOL, found, scope) if found.total else [],
        "rows": tables.tool_rows({*users, *found.by_agent}, found.by_agent, scope, by="agent"),
    }
    return show(request, "dashboard/tool.html", context | more)


def _rules_for(tool: PublishedTool) -> list[Rule]:
    """Those that can decide a call of it, in the order in which they are tried."""
    rules, is_read = [], tool.effect == "read"
    for rule in store.current().rules:
        if covers(rule.tools, tool.name):
            rules.append(rule)
            survives_taint = rule.then is not Then.ALLOW or rule.allow_tainted or is_read
            if survives_taint and not (rule.when or rule.limit or rule.agents):
                return rules
    return [*rules, ALLOW_READS if is_read else ASK_ANYONE]
