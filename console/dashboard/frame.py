"""What the dashboard's pages share: their tabs, and the choice of a period."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from people.refusals import Forbidden
from people.roles import Actor, Role
from people.signin import actor_of
from runs.figures.periods import PERIODS
from runs.figures.reading import has_figures


def show(request: HttpRequest, template: str, context: dict[str, Any]) -> HttpResponse:
    actor = actor_of(request)
    tabs = [("Summary", "/"), ("Agents", "/agents/")]
    tabs += [("Tools", "/tools/"), ("Workers", "/workers/")] if actor.sees_every_run else []
    here = "".join(f"/{part}" for part in request.path.split("/")[1:2] if part) + "/"
    shared = {
        "tabs": [(*tab, tab[1] == here) for tab in tabs],
        "periods": PERIODS.values(),
        "as_tables": request.GET.get("view") == "tables",
        "has_figures": has_figures(actor),
        "sees_all": actor.sees_every_run,
        "may_start": actor.has(Role.REQUESTER),
        "may_operate": actor.has(Role.OPERATOR),
    }
    return render(request, template, shared | context)


def onlooker(request: HttpRequest, doing: str) -> Actor:
    """For pages that tell of everyone's runs."""
    if not (actor := actor_of(request)).sees_every_run:
        raise Forbidden(f"To {doing} takes the viewer or the operator role, which you do not have. Ask an admin.")
    return actor
