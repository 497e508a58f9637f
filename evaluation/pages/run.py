"""Evaluation's part of a run's page: its scores, and the run as a case."""

from typing import get_args

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.http import content_disposition_header
from django.views.decorators.http import require_safe

from evaluation.models import RunScore
from evaluation.pages.recoveries import described
from evaluation.production import scores_of
from evaluation.scores.reading import Reader
from people.signin import actor_of
from runs.hiding.masking import shown_records
from runs.history import History
from runs.pages.values import whole_value
from runs.reading.access import find_run
from runs.reading.listing import one_of


@require_safe
def scores(request: HttpRequest, run_id: str) -> HttpResponse:
    from evaluation.cases.export import objection

    run = find_run(actor_of(request), run_id)
    kept = RunScore.objects.filter(run=run).first() if run.ended else None
    # What cost the points quotes the run, so it is never stored, and is worked out again from the masked journal.
    reader = Reader(lambda each: History(shown_records(each)), with_children=False)
    found = scores_of(run, reader) if run.ended else {}
    if (asked := request.GET.get("findings", "")) in found:
        return whole_value(request, run, f"What cost points for {asked}", list(found[asked].findings))
    rows = [(name, getattr(kept, name, score.value), score.findings) for name, score in found.items()]
    shown = {"run": run, "rows": rows, "kept": kept and described(kept)}
    return render(request, "evaluation/run_scores.html", {**shown, "can_save": not objection(run)})


@require_safe
def case(request: HttpRequest, run_id: str) -> HttpResponse:
    from evaluation.cases import export, shape, writing

    run, kind = find_run(actor_of(request), run_id), request.GET.get("kind", "").strip()
    made = export.case_of(run, one_of("kind", kind, [*get_args(shape.Kind)]) if kind else None)
    saved_as = content_disposition_header(True, f"{made['name']}.yaml") or ""
    return HttpResponse(
        writing.dump(made), "application/yaml; charset=utf-8", headers={"Content-Disposition": saved_as}
    )
