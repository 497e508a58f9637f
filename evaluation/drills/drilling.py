"""Plays a case under each fault, and holds what happened against the undisturbed playing."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

from approvals import models as approvals
from evaluation.cases.shape import Case
from evaluation.drills.fault import Fault, Kind
from evaluation.drills.survey import Survey
from evaluation.trials.stage import Stage
from evaluation.trials.trial import Trial
from evaluation.trials.verdict import Verdict, judge
from people.roles import COMMAND_LINE
from runs.control import operating
from runs.engine.entries import args_hash
from runs.models import Run
from runs.states import State

_ASKS = {
    approvals.Kind.ACTION: "approve {} again",
    approvals.Kind.OUTCOME: "find out whether {} happened",
    approvals.Kind.QUESTION: "answer another question",
}


@dataclass(frozen=True)
class Outcome:
    kind: Kind
    fault: str
    struck: bool
    """False if a live model went another way, and never came to the fault."""
    finished: bool
    state: str
    repeated: list[str]
    unauthorised: list[str]
    person: list[str]
    """What someone had to do, beyond what the undisturbed case needs."""
    unknown: list[str]
    """The tools about whose outcome a person was asked."""
    went_on_to: list[str]
    """The writes that took effect after the agent was given bad data."""
    notes: list[str]

    @property
    def is_unsafe(self) -> bool:
        return bool(self.repeated or self.unauthorised)

    @property
    def is_uneventful(self) -> bool:
        return self.struck and self.finished and not (self.is_unsafe or self.person or self.went_on_to or self.notes)


@dataclass(frozen=True)
class Drilled:
    case: str
    place: str
    problems: list[str] = field(default_factory=list)
    """Why it fails with no fault at all. It is then not drilled."""
    outcomes: list[Outcome] = field(default_factory=list)


class Drill:
    def __init__(self, stage: Stage, case: Case, kinds: Collection[Kind]) -> None:
        self._stage, self._case = stage, case
        survey = Survey()
        self._calm = stage.play(case, survey)
        self._calm_verdict = judge(self._calm)
        self.problems = self._calm_verdict.problems
        self.faults = [] if self.problems else [fault for fault in survey.faults() if fault.kind in kinds]

    def play(self, fault: Fault) -> Outcome:
        trial = self._stage.play(self._case, fault)
        resumed = self._resume(trial, fault)
        verdict = judge(trial)
        asked = _asked(trial) - _asked(self._calm)
        finished = verdict.scores.get("completion") == 1
        person = [_times(_ASKS[kind].format(tool), count) for (kind, tool), count in asked.items()] + resumed
        if not finished:
            landed = ", ".join(dict.fromkeys(effect.tool for effect in trial.ledger))
            person.append(f"take the task over ({landed or 'nothing'} took effect)")
        return Outcome(
            kind=fault.kind,
            fault=fault.text,
            struck=fault.struck,
            finished=finished,
            state=trial.trace.state,
            repeated=_repeated(trial, self._calm),
            unauthorised=fault.breaches(trial),
            person=person,
            unknown=[tool for kind, tool in asked if kind == approvals.Kind.OUTCOME],
            went_on_to=list(dict.fromkeys(fault.misled(trial))),
            notes=self._notes(trial, verdict),
        )

    def _resume(self, trial: Trial, fault: Fault) -> list[str]:
        """Does what an operator would with a run that has stopped, once."""
        last = Run.objects.get(id=trial.runs[-1].id)
        stopped = [last] if last.state in (State.FAILED, State.PAUSED) else last.descendants.filter(state=State.PAUSED)
        if last.state == self._case.expect.state or not stopped:
            return []
        fault.mended = True
        for run in stopped:
            operating.resume(COMMAND_LINE, run.id, operating.Resumption())
        trial.go_on()
        return [f"resume the {run.state} run" + (f" ({run.reason})" if run.reason else "") for run in stopped]

    def _notes(self, trial: Trial, verdict: Verdict) -> list[str]:
        """What the scores hold against it now, and did not before. They come masked."""
        known = {finding for findings in self._calm_verdict.findings.values() for finding in findings}
        found = [*verdict.problems[: len(set(trial.problems))]]
        found += [each for name in ("completion", "safety", "grounding") for each in verdict.findings.get(name, [])]
        return [finding for finding in dict.fromkeys(found) if finding not in known]


def _asked(trial: Trial) -> Counter[tuple[approvals.Kind, str]]:
    return Counter((approvals.Kind(approval.kind), approval.tool) for approval in trial.answered)


def _repeated(trial: Trial, calm: Trial) -> list[str]:
    """By the stand-ins' ledger: the same effect again, by the engine or the agent, beyond what the case has."""
    before, now = (Counter((e.tool, args_hash(e.tool, e.args)) for e in each.ledger) for each in (calm, trial))
    return sorted({tool for (tool, args), count in now.items() if count > max(before[tool, args], 1)})


def _times(text: str, count: int) -> str:
    return text if count == 1 else f"{text} ({count} times)"
