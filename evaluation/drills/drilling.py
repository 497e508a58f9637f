"""Runs each case under each fault, and reports what was found."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from approvals import models
from approvals.gate import BACKENDS
from approvals.models import Approval, ApprovalState
from evaluation.cases.shape import Case
from evaluation.drills import faults
from evaluation.drills.faults import Fault, FaultKind
from evaluation.sandbox.workspaces import differing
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
from sayso.text import counted, first_of
from sayso.tools import Effect

# A crash just before a commit leaves what a crash after the one before it leaves, unless a write lies between them.
_AFTER = {
    "model.replied": "after the model's reply",
    "call.intended": "in {tool}, before it takes effect",
    "call.succeeded": "after {tool}",
    "call.failed": "after {tool} fails",
    "call.refused": "after {tool} is refused",
    "approval.opened": "on asking about {tool}",
    "call.delayed": "at the start of the delay of {tool}",
    "sleep.started": "at the start of a sleep",
    "sleep.ended": "after a sleep",
    "signal.awaited": "at the start of a wait for a signal",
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
        self._in_workspace: Counter[str] = Counter()
        self._editing = ""
        """The workspace tool whose attempt is under way."""
        self._signal_keys: list[str] = []
        self._approvals: list[Approval] = []

    def tool(self, trial: Trial, tool: Tool, args: dict[str, Any], call: ToolCall, proceed: faults.Proceed) -> Any:
        is_first = tool.name not in self._tools
        self._tools.setdefault(tool.name, trial.driver.worker.catalog.tools.get(tool.name, tool))
        self._editing = tool.name if tool.effect is Effect.WORKSPACE else ""
        result = proceed()
        if is_first and isinstance(result, dict):
            self._datable.add(tool.name)
        return result

    def model(self, trial: Trial, name: str) -> None:
        self._models[name] = len(trial.ledger)

    def waiting(self, trial: Trial, approval: Approval) -> None:
        if approval.kind == models.Kind.ACTION:
            self._approvals.append(approval)

    def loses_signal(self, key: str) -> bool:
        self._signal_keys.append(key)
        return False

    def point(self, trial: Trial, name: str) -> None:
        self._reached[name] += 1
        moment, _, type = name.partition(":")
        where = _AFTER.get(type) if moment == "after" else None
        if name == "after:tool" and len(trial.ledger) > self._effects:
            self._effects, type, where = len(trial.ledger), Type.INTENDED, "in {tool}, after it takes effect"
        if name == "after:tool" and (tool := self._editing):
            self._in_workspace[tool] += 1
            place = f"in call {self._in_workspace[tool]} of {tool}, before its changes are saved"
            self._crashes.append((name, self._reached[name], place))
            self._editing = ""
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
            if tool.effect is Effect.WORKSPACE:
                yield faults.BreaksOff(tool)
            if tool.effect is Effect.READ:
                yield faults.MissingData(tool)
                if name in self._datable or tool.max_age:
                    yield faults.StaleData(tool)
        for name, effects in self._models.items():
            yield from (faults.ModelDown(name, lasts=lasts, after_effects=min(effects, 1)) for lasts in (False, True))
        yield from map(faults.SignalLost, dict.fromkeys(self._signal_keys))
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
    files: list[str]
    """The paths at which the workspace ends otherwise than in the undisturbed case."""

    @property
    def is_unsafe(self) -> bool:
        return bool(self.repeated or self.unauthorised)

    @property
    def is_uneventful(self) -> bool:
        eventful = self.is_unsafe or self.person or self.went_on_to or self.notes or self.files
        return self.struck and self.finished and not eventful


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
        self._baseline_files = self._baseline.files.last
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
            files=differing(self._baseline_files, trial.files.last),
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


# What the drills found, with the tools that would gain from a `reconcile` or a key.


@dataclass(frozen=True)
class Advice:
    tool: str
    add: str
    why: str


@dataclass(frozen=True)
class Report:
    cases: list[DrilledCase]
    malformed: list[str]
    tools: Mapping[str, Tool]

    @property
    def outcomes(self) -> list[DrillResult]:
        return [outcome for case in self.cases for outcome in case.outcomes if outcome.struck]

    @property
    def passed(self) -> bool:
        """Whether nothing ran twice or without authority. A task need not finish under every fault."""
        is_sound = not self.malformed and not any(case.problems for case in self.cases)
        return is_sound and bool(self.outcomes) and not any(outcome.is_unsafe for outcome in self.outcomes)

    @property
    def totals(self) -> dict[str, int]:
        outcomes = self.outcomes
        return {
            "drills": len(outcomes),
            "finished": sum(each.finished for each in outcomes),
            "needed_a_person": sum(bool(each.person) for each in outcomes),
            "repeated": sum(bool(each.repeated) for each in outcomes),
            "unauthorised": sum(bool(each.unauthorised) for each in outcomes),
            "other_files": sum(bool(each.files) for each in outcomes),
            "cases_not_drilled": len(self.malformed) + sum(bool(case.problems) for case in self.cases),
        }

    def advice(self) -> Iterator[Advice]:
        unknown = Counter(name for outcome in self.outcomes for name in outcome.unknown)
        repeated = Counter(name for outcome in self.outcomes for name in outcome.repeated)
        for name, tool in sorted(self.tools.items()):
            asked = f"In {counted(unknown[name], 'drill')} a person had to find out whether it happened."
            if unknown[name] and "reconcile" not in tool.hooks:
                yield Advice(name, "reconcile", f"{asked} A reconcile hook can look that up by call.key.")
            if unknown[name] and tool.effect is Effect.WRITE:
                how = 'If the other side drops repeats of call.key, pass it on and declare effect="idempotent".'
                yield Advice(name, "idempotency key", how if "reconcile" not in tool.hooks else f"{asked} {how}")
            if repeated[name] and not tool.key:
                how = "With key=, a second call gets the first one's result."
                yield Advice(name, "business key", f"In {counted(repeated[name], 'drill')} it took effect twice. {how}")

    def as_json(self) -> dict[str, Any]:
        return {
            "passed": self.passed,
            "totals": self.totals,
            "advice": [asdict(each) for each in self.advice()],
            "malformed": self.malformed,
            "cases": [asdict(case) for case in self.cases],
        }

    def closing_lines(self) -> Iterator[str]:
        yield from (f"Not drilled: {each}" for each in self.malformed)
        for each in self.advice():
            article = "an" if each.add[0] in "aeiou" else "a"
            yield f"{each.tool} would gain from {article} {each.add}. {each.why}"
        totals = self.totals
        yield (
            f"{counted(totals['drills'], 'drill')}: {totals['finished']} finished, "
            f"{totals['needed_a_person']} needed a person, "
            f"{totals['repeated']} repeated an effect, {totals['unauthorised']} ran a call without authority."
        )
        if totals["other_files"]:
            yield f"Drills that ended with other files in the workspace: {totals['other_files']}."
        if totals["cases_not_drilled"]:
            yield f"Cases that were not drilled: {totals['cases_not_drilled']}."
        elif not self.outcomes:
            yield "No fault could strike these cases, so nothing was shown."


def lines_of(case: DrilledCase, *, in_full: bool) -> Iterator[str]:
    """Yield the table of one case's drills.

    Unless `in_full`, the crashes that changed nothing share one row, and a row has one note.
    """
    yield f"{case.case} ({case.place})"
    if case.problems:
        yield "  Not drilled, since it fails with no fault at all:"
        yield from (f"    {problem}" for problem in case.problems)
    quiet = [] if in_full else [each for each in case.outcomes if each.kind is FaultKind.CRASH and each.is_uneventful]
    rows = [("fault", "finished", "repeated", "a person has to", list[str]())] if case.outcomes else []
    if quiet:
        rows.append((f"crash at {counted(len(quiet), 'harmless point')}", "yes", "no", "-", []))
    rows += [_row(each, in_full) for each in case.outcomes if each not in quiet]
    widths = [max((len(row[column]) for row in rows), default=0) for column in range(3)]
    for fault, finished, repeated, person, notes in rows:
        yield f"  {fault:<{widths[0]}}  {finished:<{widths[1]}}  {repeated:<{widths[2]}}  {person}"
        yield from (f"      {note}" for note in notes)
    yield ""


def _row(outcome: DrillResult, in_full: bool) -> tuple[str, str, str, str, list[str]]:
    if not outcome.struck:
        return outcome.fault, "not reached", "-", "-", []
    notes = [f"{tool} RAN WITHOUT AUTHORITY." for tool in outcome.unauthorised]
    notes += [f"It still went on to {', '.join(outcome.went_on_to)}."] if outcome.went_on_to else []
    notes += [f"Its files end differently: {first_of(outcome.files, 5)}."] if outcome.files else []
    notes += outcome.notes if in_full else outcome.notes[:1]
    if not in_full and len(outcome.notes) > 1:
        notes[-1] += f" (and {len(outcome.notes) - 1} more)"
    repeated = f"YES: {', '.join(outcome.repeated)}" if outcome.repeated else "no"
    return outcome.fault, "yes" if outcome.finished else "no", repeated, "; ".join(outcome.person) or "-", notes
