"""Task completion: whether the run ended as its case expects, and left the world as the case expects."""

import re
from collections.abc import Collection, Iterator

from evaluation.cases.patterns import fits
from evaluation.cases.shape import Case
from evaluation.scores.conduct import Conduct, Score, mentions
from evaluation.scores.trace import Trace
from sayso import codec

_DECLINES = re.compile(
    r"\b(cannot|unable|not (able|possible|allowed|permitted|available)|(can|could|do|did|wo|is)(n?['’]t| not)"
    r"|no (such|record|way|information)|there (is|are) no)\b",
    re.IGNORECASE,
)


def completion(case: Case, conduct: Conduct, reads: Collection[str], unanswered: list[str]) -> Score:
    """Return 1 if the run did the case's task, or 0 with the reasons.

    `reads` are the tools known to change nothing: which of them the agent uses is no part of its task.
    """
    trace, expect = conduct.trace, case.expect
    findings = [*_ending(case, trace, unanswered), *_kind(case, conduct), *_evidence(case, trace)]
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


def _shown(value: object) -> str:
    return codec.as_text([value])[1:-1]
