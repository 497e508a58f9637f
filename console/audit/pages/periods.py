"""How long each agent's runs are kept. A period that would erase anything at once is confirmed first."""

from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from console.data import retention
from people.refusals import Invalid, NotFound
from people.roles import Role
from people.signin import actor_of
from runs.models import PublishedAgent


@require_http_methods(["GET", "HEAD", "POST"])
def periods(request: HttpRequest) -> HttpResponse:
    actor, asked, kept = actor_of(request), request.POST, retention.periods()
    actor.require(Role.ADMIN, "see or change how long runs are kept")
    context: dict[str, Any] = {"asked": asked}
    if request.method == "POST":
        try:
            agent = retention.known_agent(asked.get("agent", ""))
            length = None if "unset" in asked else retention.read_period(asked.get("period", ""))
            wanted = kept | {agent: length}
            if "unset" in asked:
                del wanted[agent]
            context["due"] = 0 if "sure" in asked else sum(1 for _ in retention.expired(wanted))
            if not context["due"]:
                retention.unset_period(actor, agent) if "unset" in asked else retention.set_period(actor, agent, length)
                messages.success(request, "Saved.")
                return redirect("audit_retention")
        except (Invalid, NotFound) as problem:
            context["problem"] = str(problem)
    context |= {
        "periods": [(agent, retention.whose(agent), retention.in_words(kept[agent])) for agent in sorted(kept)],
        "has_default": retention.DEFAULT in kept,
        "agents": PublishedAgent.objects.order_by("name").values_list("name", flat=True),
    }
    return render(request, "audit/retention.html", context, status=422 if "problem" in context else 200)
