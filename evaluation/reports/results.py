"""What one evaluation found, with the versions of all that it depended on."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from datetime import datetime
from math import ceil, comb
from statistics import fmean
from typing import Any

from evaluation.cases.files import Malformed
from evaluation.trials.verdict import Verdict
from runs.engine.catalog import Catalog, text_of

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
    trials: list[Verdict] = field(default_factory=list)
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


def mean_scores(trials: Iterable[Verdict]) -> dict[str, float]:
    values = defaultdict(list)
    for trial in trials:
        for name, value in trial.scores.items():
            values[name].append(value)
    return {name: round(fmean(each), 4) for name, each in values.items()}
