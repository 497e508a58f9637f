"""What the drills found, with the tools that would gain from a `reconcile` or a key."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import Any

from evaluation.drills.drilling import DrilledCase, DrillResult
from evaluation.drills.faults import FaultKind
from sayso import Tool
from sayso.text import counted
from sayso.tools import Effect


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
    notes += outcome.notes if in_full else outcome.notes[:1]
    if not in_full and len(outcome.notes) > 1:
        notes[-1] += f" (and {len(outcome.notes) - 1} more)"
    repeated = f"YES: {', '.join(outcome.repeated)}" if outcome.repeated else "no"
    return outcome.fault, "yes" if outcome.finished else "no", repeated, "; ".join(outcome.person) or "-", notes
