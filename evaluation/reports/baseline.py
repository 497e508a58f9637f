"""Compares results with those of an earlier evaluation."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from evaluation.reports.results import Results
from people.refusals import Invalid

TOLERANCE = 0.05


class _EarlierCase(BaseModel):
    name: str
    passes: int
    scores: dict[str, float]


class Baseline(BaseModel):
    format: Literal[1]
    case_set: str
    repeat: int = Field(ge=1)
    cases: list[_EarlierCase]


@dataclass
class Comparison:
    regressions: dict[str, str] = field(default_factory=dict)
    """By case."""
    fixed: list[str] = field(default_factory=list)
    gone: list[str] = field(default_factory=list)


def read(file: str) -> Baseline:
    try:
        return Baseline.model_validate(json.loads(Path(file).expanduser().read_bytes()))
    except OSError as error:
        raise Invalid(f"The baseline {file} cannot be read: {error.strerror}. Check the path.") from None
    except (ValueError, RecursionError):
        raise Invalid(f"{file} is not a baseline. Give a file that `sayso eval --json FILE` wrote.") from None


def compare(results: Results, baseline: Baseline, tolerance: float = TOLERANCE) -> Comparison:
    earlier, found = {case.name: case for case in baseline.cases}, Comparison()
    for case in results.cases:
        if (before := earlier.pop(case.name, None)) is None:
            if not case.passed:
                found.regressions[case.name] = "It is new, and fails."
            continue
        was, now = before.passes / baseline.repeat, case.scores
        fallen = [
            f"{name} fell from {score:.2f} to {now[name]:.2f}"
            for name, score in before.scores.items()
            if name in now and round(score - now[name], 4) > tolerance
        ]
        if case.passes / results.repeat < was:
            counts = f"{before.passes} of {baseline.repeat} times, and now {case.passes} of {results.repeat}"
            found.regressions[case.name] = f"It passed {counts}."
        elif fallen:
            found.regressions[case.name] = f"Its {', and '.join(fallen)}."
        elif case.passed and was < 1:
            found.fixed.append(case.name)
    found.gone = list(earlier)
    return found
