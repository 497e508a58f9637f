"""The runs that recovered only in part, for someone to look at."""

from typing import Any

from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from evaluation import production
from evaluation.models import Recovery, RunScore
from people.roles import Actor, Role
from people.signin import actor_of
from runs.reading.standing import requests_of


@require_http_methods(["GET", "HEAD", "POST"])
def recoveries(request: HttpRequest) -> HttpResponse:
    actor = reader(request)
    if request.method == "POST":
        production.mark_reviewed(actor, request.POST.get("run", ""))
        messages.success(request, "You marked it as reviewed.")
        return redirect("recoveries")
    reviewed = "reviewed" in request.GET
    rows = _partial().filter(reviewed_at__isnull=not reviewed).select_related("run").order_by("-run")
    page = Paginator(rows, 50).get_page(request.GET.get("page"))
    shown = {"page": page, "rows": map(described, page), "reviewed": reviewed, "operates": actor.has(Role.OPERATOR)}
    return tab(request, "evaluation/recoveries.html", shown | {"requests": requests_of([each.run for each in page])})


def reader(request: HttpRequest) -> Actor:
    """These pages sum up everyone's runs."""
    actor = actor_of(request)
    if not actor.sees_every_run:
        actor.require(Role.VIEWER, "see scores")
    return actor


def tab(request: HttpRequest, template: str, shown: dict[str, Any]) -> HttpResponse:
    return render(request, template, {**shown, "to_review": _partial().filter(reviewed_at=None).count()})


def described(score: RunScore) -> dict[str, Any]:
    below = [(name, getattr(score, name), usual) for name, usual in score.below.items()]
    return {"score": score, "met": [production.FAULTS[fault] for fault in score.faults], "below": below}


def _partial() -> QuerySet[RunScore]:
    return RunScore.objects.filter(recovery=Recovery.PARTIAL, run__erased_at=None)
