"""What one evaluation found, compared with a baseline or written as JUnit XML."""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from datetime import datetime
from math import ceil, comb
from pathlib import Path
from statistics import fmean
from typing import Any, Literal
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from pydantic import BaseModel, Field

from evaluation.cases.files import Malformed
from evaluation.trials.verdict import TrialResult
from runs.engine.catalog import Catalog, text_of
from sayso.exceptions import Invalid

FORMAT = 1


@dataclass(frozen=True)
class Versions:
    version: str
    prompt: str
    """A hash of its instructions, or of a workflow's source."""
    model: str

    @classmethod
    def of(cls, catalog: Catalog, agent: str) -> "Versions":
        prompt = hashlib.sha256(text_of(catalog.agents[agent]).encode(errors="surrogatepass")).hexdigest()[:12]
        models = catalog.models.get(agent)
        return cls(catalog.versions[agent], prompt, models[0].name if models else "")


@dataclass(frozen=True)
class CaseResult:
    name: str
    place: str
    agent: str
    kind: str
    trials: list[TrialResult] = field(default_factory=list)
    source_run: str = ""
    """The run that the case was made from."""

    @property
    def passes(self) -> int:
        return sum(trial.passed for trial in self.trials)

    @property
    def passed(self) -> bool:
        return self.passes == len(self.trials)

    @property
    def scores(self) -> dict[str, float]:
        return mean_scores(self.trials)

    @property
    def problems(self) -> list[str]:
        return list(dict.fromkeys(problem for trial in self.trials for problem in trial.problems))

    def as_json(self) -> dict[str, Any]:
        summed_up = {"passed": self.passed, "passes": self.passes, "scores": self.scores, "problems": self.problems}
        return summed_up | asdict(self)


@dataclass(frozen=True)
class Summary:
    cases: int
    passed: int
    """The cases that passed every time."""
    pass_k: dict[int, float]
    """For each k up to the number of repeats: the chance that k trials of a case all pass."""
    scores: dict[str, float]
    p95_seconds: float
    tokens: int
    cost: float | None

    @classmethod
    def of(cls, cases: Sequence[CaseResult], repeat: int) -> "Summary":
        trials = [trial for case in cases for trial in case.trials]
        seconds, costs = sorted(trial.seconds for trial in trials), [trial.cost for trial in trials]
        ks = range(1, repeat + 1) if cases else ()
        return cls(
            cases=len(cases),
            passed=sum(case.passed for case in cases),
            pass_k={k: fmean(comb(case.passes, k) / comb(repeat, k) for case in cases) for k in ks},
            scores=mean_scores(trials),
            p95_seconds=seconds[ceil(len(seconds) * 0.95) - 1] if seconds else 0,
            tokens=sum(trial.tokens for trial in trials),
            cost=None if None in costs else round(sum(filter(None, costs)), 6),
        )


@dataclass(frozen=True)
class Results:
    """What one evaluation found, with the versions of all that it depended on."""

    at: datetime
    case_set: str
    recorded: bool
    repeat: int
    agents: dict[str, Versions]
    cases: list[CaseResult]
    malformed: list[Malformed]

    @property
    def summary(self) -> Summary:
        return Summary.of(self.cases, self.repeat)

    def as_json(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "at": self.at.isoformat(),
            "case_set": self.case_set,
            "recorded": self.recorded,
            "repeat": self.repeat,
            "agents": {name: asdict(versions) for name, versions in self.agents.items()},
            "summary": asdict(self.summary),
            "cases": [case.as_json() for case in self.cases],
            "malformed": [asdict(each) for each in self.malformed],
        }


def mean_scores(trials: Iterable[TrialResult]) -> dict[str, float]:
    values = defaultdict(list)
    for trial in trials:
        for name, value in trial.scores.items():
            values[name].append(value)
    return {name: round(fmean(each), 4) for name, each in values.items()}


# Comparing with a baseline.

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


def read_baseline(file: str) -> Baseline:
    try:
        return Baseline.model_validate(json.loads(Path(file).expanduser().read_bytes()))
    except OSError as error:
        raise Invalid(f"The baseline {file} cannot be read: {error.strerror}. Check the path.") from None
    except (ValueError, RecursionError):
        raise Invalid(f"{file} is not a baseline. Give a file that `sayso eval --json FILE` wrote.") from None


def compare(results: Results, baseline: Baseline, tolerance: float = TOLERANCE) -> Comparison:
    """Return the cases that have regressed, been fixed or gone since a baseline."""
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


# Results as JUnit XML, which CI servers show as tests.

_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def as_xml(results: Results) -> str:
    summary, errors = results.summary, len(results.malformed)
    seconds = {case.name: sum(trial.seconds for trial in case.trials) for case in results.cases}
    counts = {"tests": summary.cases + errors, "failures": summary.cases - summary.passed, "errors": errors}
    root = Element("testsuites")
    suite = _add(root, "testsuite", name="sayso", **counts, time=f"{sum(seconds.values()):.3f}")
    versions = {f"{name}.{key}": text for name, each in results.agents.items() for key, text in asdict(each).items()}
    properties = _add(suite, "properties")
    for name, value in {"case_set": results.case_set, "repeat": results.repeat, **versions}.items():
        _add(properties, "property", name=name, value=value)
    for case in results.cases:
        test = _add(suite, "testcase", classname=case.agent, name=case.name, time=f"{seconds[case.name]:.3f}")
        if not case.passed:
            lines = [f"{case.place} passed {case.passes} of {results.repeat} times.", *case.problems]
            _add(test, "failure", message=case.problems[0]).text = "\n".join(lines)
        _add(test, "system-out").text = ", ".join(f"{name} {value:.2f}" for name, value in case.scores.items())
    for each in results.malformed:
        _add(_add(suite, "testcase", classname="malformed", name=each.place), "error", message=each.problem)
    indent(root)
    text = _NOT_XML.sub(lambda found: f"U+{ord(found[0]):04X}", tostring(root, encoding="unicode"))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n'


def _add(parent: Element, tag: str, **attributes: object) -> Element:
    return SubElement(parent, tag, {name: str(value) for name, value in attributes.items()})
