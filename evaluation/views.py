"""The pages of evaluations, scores and recoveries."""

from collections.abc import Iterable
from itertools import groupby, zip_longest
from typing import Any, get_args

from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Avg, Count, Max, Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.http import content_disposition_header
from django.views.decorators.http import require_http_methods, require_safe

from evaluation.models import Evaluation, Recovery, RunScore
from evaluation.production import FAULTS, mark_reviewed, scores_of
from evaluation.scores.conduct import CONDUCT
from evaluation.scores.trace import TraceReader
from people.narrowing import viewer_in_use, viewer_of
from people.roles import Actor, Role
from people.signin import actor_of
from runs import teams
from runs.history import History
from runs.ids import is_id
from runs.models import Run
from runs.redaction.masking import shown_records
from runs.selectors.access import find_run
from runs.selectors.listing import one_of
from runs.selectors.status import requests_of
from runs.states import INTERRUPTED, State
from runs.views.step import whole_value
from sayso.exceptions import Forbidden, NotFound
from sayso.options import NAME


@require_http_methods(["GET", "HEAD", "POST"])
def recoveries(request: HttpRequest) -> HttpResponse:
    """List the runs that recovered only in part, or mark one as reviewed."""
    actor = _require_viewer(viewer_of(request))
    if request.method == "POST":
        mark_reviewed(actor_of(request), request.POST.get("run", ""))
        messages.success(request, "You marked it as reviewed.")
        return redirect("recoveries")
    reviewed = "reviewed" in request.GET
    rows = _partial(actor).filter(reviewed_at__isnull=not reviewed).select_related("run").order_by("-run")
    page = Paginator(rows, 50).get_page(request.GET.get("page"))
    shown = {
        "page": page,
        "rows": map(_describe_score, page),
        "reviewed": reviewed,
        "operates": actor.has(Role.OPERATOR),
    }
    return _render_tab(
        request, "evaluation/recoveries.html", shown | {"requests": requests_of([each.run for each in page])}
    )


def _require_viewer(actor: Actor) -> Actor:
    """Return the actor, who must be able to see every run since these pages sum up everyone's."""
    if not actor.sees_every_run:
        actor.require(Role.VIEWER, "see scores")
    return actor


def _render_tab(request: HttpRequest, template: str, shown: dict[str, Any]) -> HttpResponse:
    actor = viewer_in_use(request) or actor_of(request)
    return render(request, template, {**shown, "to_review": _partial(actor).filter(reviewed_at=None).count()})


def _describe_score(score: RunScore) -> dict[str, Any]:
    below = [(name, getattr(score, name), usual) for name, usual in score.below.items()]
    return {"score": score, "met": [FAULTS[fault] for fault in score.faults], "below": below}


def _scores(actor: Actor) -> QuerySet[RunScore]:
    """Return the scores of the runs within someone's reach. They outlive an erasure."""
    return RunScore.objects.filter(teams.in_sight(actor, "run__"))


def _partial(actor: Actor) -> QuerySet[RunScore]:
    return _scores(actor).filter(recovery=Recovery.PARTIAL, run__erased_at=None)


LATEST = 8
PRODUCTION_RUNS = 20_000
_MADE_OF = {"prompt": "prompt", "model": "model", "case_set": "cases"}


@require_safe
def evaluations(request: HttpRequest) -> HttpResponse:
    """Show each agent's scores on its cases, over its versions."""
    actor = _require_viewer(viewer_of(request))
    rows, only = (
        Evaluation.objects.filter(actor.reach()).defer("sealed_cases").order_by("-id"),
        request.GET.get("agent", ""),
    )
    if NAME.fullmatch(only):
        page = Paginator(rows.filter(agent=only), 50).get_page(request.GET.get("page"))
        shown = list(rows.filter(agent=only)[max(page.start_index() - 1, 0) : page.end_index() + 1])
        series = [_series(shown, 50)] if shown else []
        return _render_tab(request, "evaluation/evaluations.html", {"page": page, "agents": series})
    agents = rows.order_by("agent").values_list("agent", flat=True).distinct()
    series = [_series(list(rows.filter(agent=agent)[: LATEST + 1]), LATEST) for agent in agents]
    return _render_tab(request, "evaluation/evaluations.html", {"agents": series})


@require_safe
def evaluation(request: HttpRequest, evaluation_id: str) -> HttpResponse:
    from evaluation.reports.saving import cases_of

    visible = Evaluation.objects.filter(_require_viewer(actor_of(request)).reach())
    if not is_id(evaluation_id) or (row := visible.filter(id=evaluation_id).first()) is None:
        raise NotFound("There is no such evaluation.")
    names = _score_names([row])
    every = sorted(cases_of(row), key=lambda case: case["passed"])
    if asked := next((case for case in every if case["name"] == request.GET.get("problems")), None):
        return whole_value(request, None, f"Why {asked['name']} failed", asked["problems"])
    page = Paginator(every, 100).get_page(request.GET.get("page"))
    cases = [(case, [case["scores"].get(name) for name in names]) for case in page]
    return _render_tab(
        request, "evaluation/evaluation.html", {"row": row, "names": names, "cases": cases, "page": page}
    )


@require_safe
def production(request: HttpRequest) -> HttpResponse:
    """Show the mean scores of production runs, by agent and version."""
    visible = _scores(_require_viewer(viewer_of(request)))
    oldest = visible.order_by("-run").values_list("run", flat=True)[PRODUCTION_RUNS : PRODUCTION_RUNS + 1]
    versions = visible.filter(run__gt=next(iter(oldest), "")).values("agent", "version")
    counts = {kind.value: Count("run", filter=Q(recovery=kind)) for kind in Recovery}
    interrupted = Run.objects.filter(state=State.CANCELLED, reason=INTERRUPTED)  # Cheaper than a join with every run.
    counts |= {"runs": Count("run", filter=~Q(run__in=interrupted)), "done": Count("run", filter=Q(completed=True))}
    means = {f"mean_{name}": Avg(name) for name in CONDUCT}
    rows: Iterable[Any] = versions.annotate(**counts, **means, latest=Max("run")).order_by("agent", "-latest")
    scored = [{**row, "scores": [row[mean] for mean in means]} for row in rows]
    agents = [(agent, list(each)) for agent, each in groupby(scored, key=lambda row: row["agent"])]
    return _render_tab(
        request, "evaluation/production.html", {"agents": agents, "names": CONDUCT, "most": PRODUCTION_RUNS}
    )


def _series(rows: list[Evaluation], most: int) -> dict[str, Any]:
    """Return an agent's evaluations, the newest first, each with how it differs from the one before."""
    names = _score_names(rows[:most])
    lines = [
        {"row": row, "scores": [row.scores.get(name) for name in names], **_difference(row, before)}
        for row, before in zip_longest(rows, rows[1:])
    ]
    return {"name": rows[0].agent, "names": names, "lines": lines[:most], "has_more": len(rows) > most}


def _difference(row: Evaluation, before: Evaluation | None) -> dict[str, Any]:
    if before is None:
        return {}
    changed = [word for field, word in _MADE_OF.items() if getattr(row, field) != getattr(before, field)]
    if row.version != before.version and not {"prompt", "model"} & set(changed):
        changed.append("tools")
    is_comparable = (row.case_set, row.repeat, row.recorded) == (before.case_set, before.repeat, before.recorded)
    gained = row.passed - before.passed if is_comparable else 0
    shown = ["code" if word == "prompt" and not row.model else word for word in changed]
    return {"changed": shown, "gained": max(gained, 0), "lost": max(-gained, 0)}


def _score_names(rows: Iterable[Evaluation]) -> list[str]:
    built_in = ["completion", *CONDUCT]
    return built_in + sorted({name for row in rows for name in row.scores} - {*built_in})


@require_safe
def scores(request: HttpRequest, run_id: str) -> HttpResponse:
    """Show the scores of one run, and what cost it points."""
    from evaluation.export import why_not_exportable

    run = find_run(actor_of(request), run_id)
    kept = RunScore.objects.filter(run=run).first() if run.ended else None
    # What cost the points quotes the run, so it is never stored, and is worked out again from the masked journal.
    reader = TraceReader(lambda each: History(shown_records(each)), with_children=False)
    found = scores_of(run, reader) if run.ended else {}
    if (asked := request.GET.get("findings", "")) in found:
        return whole_value(request, run, f"What cost points for {asked}", list(found[asked].findings))
    rows = [(name, getattr(kept, name, score.value), score.findings) for name, score in found.items()]
    shown = {"run": run, "rows": rows, "kept": kept and _describe_score(kept)}
    return render(request, "evaluation/run_scores.html", {**shown, "can_save": not why_not_exportable(run)})


@require_safe
def case(request: HttpRequest, run_id: str) -> HttpResponse:
    """Download a run as a case file."""
    from evaluation import export
    from evaluation.cases import files, shape

    run, kind = find_run(actor_of(request), run_id), request.GET.get("kind", "").strip()
    reached = teams.in_sight(actor_of(request))
    quoted = run.descendants if run.parent_id else Run.objects.filter(conversation=run.conversation)
    if reached and quoted.exclude(reached).exists():
        raise Forbidden("A case would hold the work of another team's agent, so only an admin can save this one.")
    made = export.case_of(run, one_of("kind", kind, [*get_args(shape.CaseKind)]) if kind else None)
    saved_as = content_disposition_header(True, f"{made['name']}.yaml") or ""
    return HttpResponse(files.dump(made), "application/yaml; charset=utf-8", headers={"Content-Disposition": saved_as})
