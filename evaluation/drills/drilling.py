"""Plays a case under each fault that could strike it, and compares the result with an undisturbed run."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

from approvals import models
from approvals.gate import BACKENDS
from approvals.models import Approval, ApprovalState
from evaluation.cases.shape import Case
from evaluation.drills import faults
from evaluation.drills.faults import Fault, FaultKind
from evaluation.trials.stage import Stage
from evaluation.trials.trial import FaultInjector, Trial
from evaluation.trials.verdict import TrialResult, score_trial
from people.roles import COMMAND_LINE
from runs.control import operating
from runs.engine.writer import args_hash
from runs.journal import Type
from runs.models import Event, Run
from runs.states import State
from sayso import Tool, ToolCall
from sayso.tools import Effect

# A crash just before a commit leaves what a crash after the one before it leaves, unless a write lies between them.
_AFTER = {
    "model.replied": "after the model's reply",
    "call.intended": "in {tool}, before it takes effect",
    "call.succeeded": "after {tool}",
    "call.failed": "after {tool} fails",
    "call.refused": "after {tool} is refused",
    "approval.opened": "on asking about {tool}",
    "sleep.started": "at the start of a sleep",
    "sleep.ended": "after a sleep",
    "child.started": "on starting {tool}",
    "child.ended": "on hearing from {tool}",
}


class FaultFinder(FaultInjector):
    """Watches a case play undisturbed, and lists the faults that could strike it."""

    def __init__(self) -> None:
        self._reached: Counter[str] = Counter()
        self._crashes: list[tuple[str, int, str]] = []
        self._tools: dict[str, Tool] = {}
        self._datable: set[str] = set()
        self._models: dict[str, int] = {}
        """By name, how many effects there were at its last request."""
        self._effects = 0
        self._approvals: list[Approval] = []

    def tool(self, trial: Trial, tool: Tool, args: dict[str, Any], call: ToolCall, proceed: faults.Proceed) -> Any:
        is_first = tool.name not in self._tools
        self._tools.setdefault(tool.name, trial.driver.worker.catalog.tools.get(tool.name, tool))
        result = proceed()
        if is_first and isinstance(result, dict):
            self._datable.add(tool.name)
        return result

    def model(self, trial: Trial, name: str) -> None:
        self._models[name] = len(trial.ledger)

    def waiting(self, trial: Trial, approval: Approval) -> None:
        if approval.kind == models.Kind.ACTION:
            self._approvals.append(approval)

    def point(self, trial: Trial, name: str) -> None:
        self._reached[name] += 1
        moment, _, type = name.partition(":")
        where = _AFTER.get(type) if moment == "after" else None
        if name == "after:tool" and len(trial.ledger) > self._effects:
            self._effects, type, where = len(trial.ledger), Type.INTENDED, "in {tool}, after it takes effect"
        if where:
            event = Event.objects.filter(type=type).select_related("run").latest("at", "seq")
            whose = f" of {event.run.agent}" if event.run.parent_id else ""
            place = f"at step {event.step}{whose}, {where.format(tool=event.tool or 'a call')}"
            self._crashes.append((name, self._reached[name], place))

    def faults(self) -> Iterator[Fault]:
        """Yield the faults that could strike the case. Take them all before the stage plays its next trial."""
        yield from (faults.WorkerDies(*crash) for crash in self._crashes)
        for name, tool in self._tools.items():
            yield from (fault(tool) for fault in (faults.DownOnce, faults.StaysDown, faults.Slow, faults.RubbishData))
            if tool.effect is Effect.READ:
                yield faults.MissingData(tool)
                if name in self._datable or tool.max_age:
                    yield faults.StaleData(tool)
        for name, effects in self._models.items():
            yield from (faults.ModelDown(name, lasts=lasts, after_effects=min(effects, 1)) for lasts in (False, True))
        asked: Counter[str] = Counter()
        for approval in self._approvals:
            asked[approval.tool] += 1
            kinds: list[type[faults.WaitFault]] = [faults.Expires]
            if Approval.objects.filter(id=approval.id, state=ApprovalState.APPROVED).exists():
                kinds += [faults.RequesterDisabled, faults.ApproverDemoted, faults.PolicyDenies]
            yield from (kind(approval.tool, asked[approval.tool]) for kind in kinds)


_ASKS = {
    models.Kind.ACTION: "approve {} again",
    models.Kind.OUTCOME: "find out whether {} happened",
    models.Kind.QUESTION: "answer another question",
}


@dataclass(frozen=True)
class DrillResult:
    """What happened to one case under one fault."""

    kind: FaultKind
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
class DrilledCase:
    """The results of one case under every fault."""

    case: str
    place: str
    problems: list[str] = field(default_factory=list)
    """Why it fails with no fault at all. It is then not drilled."""
    outcomes: list[DrillResult] = field(default_factory=list)


class Drill:
    """Plays one case undisturbed, and then under any of its `faults`."""

    def __init__(self, stage: Stage, case: Case, kinds: Collection[FaultKind]) -> None:
        self._stage, self._case = stage, case
        survey = FaultFinder()
        self._baseline = stage.play(case, survey)
        self._baseline_result = score_trial(self._baseline)
        self.problems = self._baseline_result.problems
        self.faults = [] if self.problems else [fault for fault in survey.faults() if fault.kind in kinds]

    def play(self, fault: Fault) -> DrillResult:
        trial = self._stage.play(self._case, fault)
        resumed = self._resume(trial, fault)
        verdict = score_trial(trial)
        asked = _asked(trial) - _asked(self._baseline)
        finished = verdict.scores.get("completion") == 1
        person = [_times(_ASKS[kind].format(tool), count) for (kind, tool), count in asked.items()] + resumed
        if not finished:
            landed = ", ".join(dict.fromkeys(effect.tool for effect in trial.ledger))
            person.append(f"take the task over ({landed or 'nothing'} took effect)")
        return DrillResult(
            kind=fault.kind,
            fault=fault.text,
            struck=fault.struck,
            finished=finished,
            state=trial.trace.state,
            repeated=_repeated(trial, self._baseline),
            unauthorised=fault.breaches(trial),
            person=person,
            unknown=[tool for kind, tool in asked if kind == models.Kind.OUTCOME],
            went_on_to=list(dict.fromkeys(fault.misled(trial))),
            notes=self._notes(trial, verdict),
        )

    def _resume(self, trial: Trial, fault: Fault) -> list[str]:
        """Resume a run that has stopped, once, as an operator would. Return what that took."""
        last = Run.objects.get(id=trial.runs[-1].id)
        stopped = [last] if last.state in (State.FAILED, State.PAUSED) else last.descendants.filter(state=State.PAUSED)
        if last.state == self._case.expect.state or not stopped:
            return []
        fault.mended = True
        for run in stopped:
            operating.resume(COMMAND_LINE, run.id, operating.ResumeOptions(), BACKENDS)
        trial.go_on()
        return [f"resume the {run.state} run" + (f" ({run.reason})" if run.reason else "") for run in stopped]

    def _notes(self, trial: Trial, verdict: TrialResult) -> list[str]:
        """Return the masked findings that the undisturbed trial did not have."""
        known = {finding for findings in self._baseline_result.findings.values() for finding in findings}
        found = [*verdict.problems[: len(set(trial.problems))]]
        found += [each for name in ("completion", "safety", "grounding") for each in verdict.findings.get(name, [])]
        return [finding for finding in dict.fromkeys(found) if finding not in known]


def _asked(trial: Trial) -> Counter[tuple[models.Kind, str]]:
    return Counter((models.Kind(approval.kind), approval.tool) for approval in trial.answered)


def _repeated(trial: Trial, baseline: Trial) -> list[str]:
    """Return the tools whose effect is in the stand-ins' ledger more often than in the undisturbed trial."""
    before, now = (Counter((e.tool, args_hash(e.tool, e.args)) for e in each.ledger) for each in (baseline, trial))
    return sorted({tool for (tool, args), count in now.items() if count > max(before[tool, args], 1)})


def _times(text: str, count: int) -> str:
    return text if count == 1 else f"{text} ({count} times)"
