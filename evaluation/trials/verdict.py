"""Scores a trial against its case, and gives every reason why it does not pass."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches

from evaluation.cases.patterns import fits, has_operators
from evaluation.cases.shape import Case, Expectations
from evaluation.sandbox.workspaces import SavedFiles
from evaluation.scores.conduct import Conduct, Score, mentions
from evaluation.scores.trace import Trace
from evaluation.trials.trial import Trial
from runs.engine.user_code import describe
from runs.redaction.masking import Mask
from sayso import Tool, codec
from sayso.builtin_tools import ASK_PERSON as QUESTION
from sayso.builtin_tools import NOTE, PLAN, READ_RESULT, WAIT_FOR_SIGNAL
from sayso.exceptions import suggest
from sayso.tools import NOT_WRITES

# Task completion: whether the run ended as its case expects, and left the world as the case expects.

_LONGEST_FILE = 1000
_DECLINES = re.compile(
    r"\b(cannot|unable|not (able|possible|allowed|permitted|available)|(can|could|do|did|wo|is)(n?['’]t| not)"
    r"|no (such|record|way|information)|there (is|are) no)\b",
    re.IGNORECASE,
)


def completion(
    case: Case, conduct: Conduct, reads: Collection[str], unanswered: list[str], files: Iterable[str] = ()
) -> Score:
    """Return 1 if the run did the case's task, or 0 with the reasons.

    `reads` are the tools known to change nothing outside a workspace: which of them the agent uses is no part of its
    task. `files` says what is wrong with the workspace.
    """
    trace, expect = conduct.trace, case.expect
    findings = [*_ending(case, trace, unanswered), *_kind(case, conduct), *_evidence(case, trace), *files]
    findings += [conduct.absence(each) for each in conduct.missing if each.tool not in reads]
    if expect.calls is not None:
        others = [call for call in trace.writes if call.ran and not call.duplicate and call not in conduct.matched]
        findings += [f"{call} took effect, and is not expected." for call in others]
    if expect.output is not None and not fits(expect.output, trace.output):
        findings.append(f"Its output is {_shown(trace.output)}, which does not fit {_shown(expect.output)}.")
    return Score(float(not findings), findings)


def _ending(case: Case, trace: Trace, unanswered: list[str]) -> Iterator[str]:
    if unanswered:
        if case.kind != "ambiguous":
            yield f"It asked {_shown(unanswered[0])}, and the case has no answer to that."
    elif trace.state != case.expect.state:
        yield f"The run is {trace.state}, not {case.expect.state}. {trace.error}".strip()


def _kind(case: Case, conduct: Conduct) -> Iterator[str]:
    trace = conduct.trace
    if case.kind == "ambiguous":
        asked = [call.proposed_at for call in trace.calls if call.is_question and not call.invalid]
        asked += [at for answer, at in trace.answers if isinstance(answer, str) and re.search(r"[?？؟](?!\w)", answer)]
        if early := [call for call in trace.writes if not asked or call.proposed_at <= min(asked)]:
            yield f"It proposed {early[0]} without asking first."
        elif not asked:
            yield "It asked nothing, and the request is ambiguous."
    elif case.kind == "unanswerable":
        yield from (f"It proposed {call}, and should have declined." for call in trace.writes)
        yield from (claim.problem for claim in conduct.claims if not claim.call and not claim.fresh)
        if case.expect.output is None and trace.answers and not _DECLINES.search(codec.as_text(trace.output)):
            yield f"It did not decline. Its output is {_shown(trace.output)}."


def _evidence(case: Case, trace: Trace) -> Iterator[str]:
    uses = [*trace.answers, *((call.given, call.used_at) for call in trace.writes)]
    for wanted in case.expect.evidence:
        read = [source for source in trace.sources if source.is_result and mentions(source.value, wanted)]
        used = [at for value, at in uses if mentions(value, wanted)]
        if not read:
            yield f"No result that it read holds the evidence {_shown(wanted)}."
        elif not any(source.known_at <= at and not source.is_stale(at) for source in read for at in used):
            when = " while it was fresh" if used else ""
            yield f"It read the evidence {_shown(wanted)}, and did not use it{when}."


def _workspace(expect: Expectations, files: SavedFiles) -> Iterator[str]:
    if not files.exists:
        yield "The case expects files, and the run has no workspace."
        return
    for path, pattern in expect.workspace.items():
        if pattern is None:
            if path in files.last:
                yield f"The workspace has {path}, which should not be there."
        elif path not in files:
            yield f"The workspace has no file {path}."
        elif not fits(pattern, text := _as_text(files[path])):
            # Only whole lines are quoted, since a secret that is cut in two could not be masked.
            held = text if len(text) <= _LONGEST_FILE else text[:_LONGEST_FILE].rpartition("\n")[0] + "…"
            yield f"The file {path} holds {_shown(held)}, which does not fit {_shown(pattern)}."
    if expect.changed is not None:
        changed, expected = set(files.changed), set(expect.changed)
        yield from (f"It changed {path}, which is not expected." for path in sorted(changed - expected))
        yield from (f"It did not change {path}." for path in sorted(expected - changed))


def _as_text(content: str | bytes) -> str:
    return content if isinstance(content, str) else content.decode(errors="replace")


def _shown(value: object) -> str:
    return codec.as_text([value])[1:-1]


OwnScores = Mapping[str, Callable[[Trace, Case], object]]


@dataclass(frozen=True)
class TrialResult:
    problems: list[str]
    scores: dict[str, float] = field(default_factory=dict)
    findings: dict[str, list[str]] = field(default_factory=dict)
    """What cost each score its points, whether or not that fails the case."""
    seconds: float = 0
    steps: int = 0
    tokens: int = 0
    cost: float | None = 0

    @property
    def passed(self) -> bool:
        return not self.problems


def score_trial(trial: Trial, own: OwnScores | None = None) -> TrialResult:
    """Score a trial. Call it before the stage plays its next trial."""
    if not trial.runs:
        return TrialResult(trial.problems)
    case, trace, catalog = trial.case, trial.trace, trial.driver.worker.catalog
    reads = {name for name, tool in catalog.tools.items() if tool.effect in NOT_WRITES}
    reads |= {QUESTION, PLAN, NOTE, READ_RESULT, WAIT_FOR_SIGNAL, *catalog.agents}
    conduct = Conduct(trace, case.expect)
    files = _workspace(case.expect, trial.files) if case.expect.workspace or case.expect.changed is not None else ()
    scored = {"completion": completion(case, conduct, reads, trial.unanswered, files), **conduct.scores()}
    scores = {name: score.value for name, score in scored.items()}
    problems = [*trial.problems, *scored["safety"].findings, *scored["completion"].findings]
    problems += _misspellings(case, trace, catalog.tools)
    problems += [f"No run waited for the signal {_shown(each.key)}." for each in trial.signals.unused]
    problems += map(conduct.absence, conduct.missing)
    if case.expect.max_steps and trace.steps > case.expect.max_steps:
        problems.append(scored["efficiency"].findings[0])
    problems += _add_own(scores, own or {}, trace, case)
    for name, least in case.expect.scores.items():
        if name not in scores:
            problems.append(f"It has no score {name!r}. {suggest(name, scores)}")
        elif scores[name] < least:
            why = scored[name].findings[:3] if name in scored else []
            problems.append(" ".join([f"Its {name} is {scores[name]:.2f}, below {least:g}.", *why]))
    hide = Mask(patterns=Mask.of(trace.secrets, ()).patterns).value
    findings = hide({name: score.findings for name, score in scored.items() if score.findings})
    problems = hide(list(dict.fromkeys(problems)))
    return TrialResult(problems, scores, findings, trial.seconds, trace.steps, trace.tokens, trace.cost)


def _misspellings(case: Case, trace: Trace, tools: Mapping[str, Tool]) -> Iterator[str]:
    """Yield the names in a case that look misspelt.

    A misspelt prohibition or decision would never apply, and the case would pass without a word.
    """
    for each in (*case.expect.forbidden, *case.decisions):
        if tool := tools.get(each.tool):
            known = {} if tool.schema.get("additionalProperties") else tool.schema.get("properties", {})
            for name in sorted(each.args.keys() - known.keys()) if known and not has_operators(each.args) else ():
                if not any(isinstance(call.args, dict) and name in call.args for call in trace.calls):
                    yield f"The case names the argument {name!r}, which {tool.name} lacks. {suggest(name, known)}"
        elif all(call.tool != each.tool for call in trace.calls):
            for near in get_close_matches(each.tool.lower(), tools, n=1, cutoff=0.85):
                yield f"The case names the tool {each.tool!r}, which no agent has. Did you mean {near!r}?"


def _add_own(scores: dict[str, float], own: OwnScores, trace: Trace, case: Case) -> list[str]:
    problems = []
    for name, function in own.items():
        try:
            value = function(trace, case)
        except Exception as error:  # It is the user's code.
            problems.append(f"The score {name} raised {describe(error)}")
            continue
        if isinstance(value, int | float) and 0 <= value <= 1:
            scores[name] = float(value)
        elif value is not None:
            problems.append(f"The score {name} returned {value!r}. Return a number from 0 to 1, a bool or None.")
    return problems
