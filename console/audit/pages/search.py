"""The search over decisions, executions and the admin chain."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from console.audit import findings
from console.audit.searching import KINDS, Search
from console.audit.spans import Span
from people.models import User
from people.refusals import Invalid
from people.roles import Role
from people.signin import actor_of
from runs.models import PublishedAgent, PublishedTool

_FIELDS = ("kind", "person", "tool", "agent", "since", "until")


@require_safe
def search(request: HttpRequest) -> HttpResponse:
    actor_of(request).require(Role.ADMIN, "search the audit trail")
    asked = {name: request.GET.get(name, "").strip()[:200] for name in _FIELDS}
    agents = list(PublishedAgent.objects.order_by("name").values_list("name", flat=True))
    tools = list(PublishedTool.objects.order_by("name").values_list("name", flat=True))
    context: dict[str, Any] = {
        "asked": asked,
        "is_filtered": any(asked.values()),
        "kinds": KINDS,
        "names": {
            "person": User.objects.order_by("username").values_list("username", flat=True)[:1000],
            "tool": tools,
            "agent": agents,
        },
    }
    try:
        wanted = Search(
            kind=asked["kind"].lower(),
            person=asked["person"].lower(),
            tool=_spelled(asked["tool"], tools),
            agent=_spelled(asked["agent"], agents),
            span=Span.read(asked["since"], asked["until"]),
        )
        events, cursor = wanted.page(request.GET.get("cursor", ""))
    except Invalid as problem:
        return render(request, "audit/search.html", context | {"problem": str(problem)}, status=problem.status)
    return render(request, "audit/search.html", context | {"findings": findings.describe(events), "cursor": cursor})


def _spelled(name: str, known: list[str]) -> str:
    """Any name may be searched for, since a tool that is long gone is still in the record."""
    return name if name in known else next((each for each in known if each.lower() == name.lower()), name)
