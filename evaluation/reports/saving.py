"""Keeps results in the installation's database, for the console."""

from dataclasses import asdict
from typing import Any

from django.db import transaction

from evaluation.models import Evaluation
from evaluation.reports.results import Results, Summary
from people.keys import keyring
from runs.ids import new_id
from sayso import codec


@transaction.atomic
def save(results: Results) -> None:
    """A row for each agent. Names and problems may quote a case, so they are sealed."""
    for agent, versions in results.agents.items():
        cases = [case for case in results.cases if case.agent == agent]
        figures = asdict(Summary.of(cases, results.repeat))
        del figures["pass_k"]
        row = Evaluation(id=new_id(), agent=agent, at=results.at, **asdict(versions), **figures)
        row.case_set, row.recorded, row.repeat = results.case_set, results.recorded, results.repeat
        shown = [{key: value for key, value in case.as_json().items() if key != "trials"} for case in cases]
        row.sealed_cases = keyring().admin.seal(codec.encode(shown), _place(row))
        row.save(force_insert=True)


def cases_of(row: Evaluation) -> list[dict[str, Any]]:
    return list(codec.decode(keyring().admin.open(bytes(row.sealed_cases), _place(row))))


def _place(row: Evaluation) -> str:
    return f"evaluation {row.id}"
