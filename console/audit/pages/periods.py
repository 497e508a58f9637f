"""How long each agent's runs are kept. A period that would erase anything at once is stated and confirmed first."""

import json
from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from console.data import retention
from people.chain import admin_change
from people.merging import merge
from people.pages.forms import opened_with
from people.refusals import Invalid, NotFound
from people.roles import Actor, Role
from people.signin import actor_of
from runs.models import PublishedAgent


@require_http_methods(["GET", "HEAD", "POST"])
def periods(request: HttpRequest) -> HttpResponse:
    actor = actor_of(request)
    actor.require(Role.ADMIN, "see or change how long runs are kept")
    if request.method != "POST":
        return _page(request)
    try:
        return _change(request, actor)
    except (Invalid, NotFound) as problem:
        return _page(request, status=422, problem=str(problem), opened=request.POST.get("opened", ""))


def _change(request: HttpRequest, actor: Actor) -> HttpResponse:
    asked, kept = request.POST, retention.periods()
    opened, agent = opened_with(request, _in_words(kept)), retention.known_agent(asked.get("agent", ""))
    if "unset" in asked:
        wanted = {name: period for name, period in kept.items() if name != agent}
    else:
        wanted = kept | {agent: retention.read_period(asked.get("period", ""))}
    due = 0 if "sure" in asked else retention.count_due(wanted)
    with admin_change(actor):
        now = _in_words(retention.periods())
        is_conflict = bool(merge(*({agent: each.get(agent)} for each in (opened, _in_words(wanted), now))).conflicts)
        if not (due or is_conflict):
            if "unset" in asked:
                retention.unset_period(actor, agent)
            else:
                retention.set_period(actor, agent, wanted[agent])
            messages.success(request, f"Saved. {retention.sentence(agent, wanted)}")
            return redirect("audit_retention")
    conflict = retention.sentence(agent, retention.periods()) if is_conflict else ""
    stated = retention.sentence(agent, wanted, "would be")
    due = retention.count_due(wanted) if "sure" in asked else due
    return _page(request, status=409 if conflict else 200, stated=stated, due=due, conflict=conflict)


def _page(request: HttpRequest, status: int = 200, **shown: Any) -> HttpResponse:
    kept = _in_words(retention.periods())
    context = {
        "asked": request.POST,
        "opened": json.dumps(kept),
        "periods": [(agent, retention.whose(agent), kept[agent]) for agent in sorted(kept)],
        "has_default": retention.DEFAULT in kept,
        "agents": PublishedAgent.objects.order_by("name").values_list("name", flat=True),
    }
    return render(request, "audit/retention.html", context | shown, status=status)


def _in_words(kept: retention.Periods) -> dict[str, str]:
    return {agent: retention.in_words(period) for agent, period in kept.items()}
