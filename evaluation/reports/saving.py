"""Keeps results in the installation's database, for the console."""

from dataclasses import asdict
from typing import Any

from django.db import transaction
from django.db.models import Min, QuerySet

from evaluation.models import Evaluation
from evaluation.reports.results import Results, Summary
from people.keys import keyring
from runs.ids import is_id, new_id
from runs.models import Run
from sayso import codec


@transaction.atomic
def save(results: Results) -> None:
    """Save a row for each agent. Names and problems may quote a case, so they are sealed."""
    for agent, versions in results.agents.items():
        cases = [case for case in results.cases if case.agent == agent]
        figures = asdict(Summary.of(cases, results.repeat))
        del figures["pass_k"]
        row = Evaluation(id=new_id(), agent=agent, at=results.at, **asdict(versions), **figures)
        row.case_set, row.recorded, row.repeat = results.case_set, results.recorded, results.repeat
        shown = [{key: value for key, value in case.as_json().items() if key != "trials"} for case in cases]
        _seal(row, _without_erased(shown))
        row.save(force_insert=True)


def cases_of(row: Evaluation) -> list[dict[str, Any]]:
    """Return a saved evaluation's cases, decrypted."""
    return _without_erased(_open(row))


def erase_quotes(erased: QuerySet[Run]) -> None:
    """Drop from the saved evaluations whatever they quote of cases that were made from these runs."""
    began = erased.aggregate(began=Min("created_at"))["began"]
    for row in Evaluation.objects.filter(agent__in=erased.values("agent"), at__gte=began).iterator(chunk_size=20):
        if (kept := _without_erased(cases := _open(row))) != cases:
            _seal(row, kept)
            row.save(update_fields=["sealed_cases"])


def _without_erased(cases: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Remove the name, the file and the problems of each case that was made from an erased run. Its scores stay."""
    # Older results name the run only at the end of the name that `sayso case` gave.
    sources = [case.get("source_run") or case["name"].rpartition("-")[2] for case in cases]
    runs = Run.objects.filter(id__in=filter(is_id, sources), erased_at__isnull=False)
    erased = set(runs.values_list("id", flat=True))
    return [
        case | {"name": f"From the erased run {run_id}", "place": "", "problems": [], "source_run": run_id}
        if run_id in erased
        else case
        for case, run_id in zip(cases, sources, strict=True)
    ]


def _open(row: Evaluation) -> list[dict[str, Any]]:
    return list(codec.decode(keyring().admin.open(bytes(row.sealed_cases), _place(row))))


def _seal(row: Evaluation, cases: list[dict[str, Any]]) -> None:
    row.sealed_cases = keyring().admin.seal(codec.encode(cases), _place(row))


def _place(row: Evaluation) -> str:
    return f"evaluation {row.id}"
