"""The figures that the dashboard shows, and how each is written."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from html import escape
from itertools import count

from django.utils.safestring import SafeString

from console.dashboard.selectors import Scope, Where
from runs.states import OUTCOMES
from runs.stats.sums import Distribution, Measure, Percentile, Sums

# Figures in few characters, and round numbers for the top of an axis.

_SECOND, _MINUTE, _HOUR, _DAY = 1000, 60_000, 3_600_000, 86_400_000
_TIMES = (("d", _DAY), ("h", _HOUR), ("min", _MINUTE), ("s", _SECOND), ("ms", 1))
_COUNTS = (("B", 10**9), ("M", 10**6), ("k", 10**3))


def _short(number: float) -> str:
    return f"{number:,.0f}" if number >= 99.95 else f"{number:.1f}".removesuffix(".0")


def amount(number: int) -> str:
    if number < 10_000:
        return f"{number:,}"
    suffix, size = next(each for each in _COUNTS if number >= each[1] * 0.9995)
    return _short(number / size) + suffix


def duration(ms: int) -> str:
    unit, size = next((each for each in _TIMES if ms >= each[1]), _TIMES[-1])
    return f"{_short(ms / size)} {unit}"


def dollars(micros: int) -> str:
    if 0 < micros < 10_000:
        return f"${micros / 1e6:.{6 if micros < 1000 else 4}f}".rstrip("0")
    return f"${micros / 1e6:,.2f}" if micros < 10**9 else f"${amount(round(micros / 1e6))}"


def _round_up(number: int) -> int:
    """Round up to a round number whose half is round too."""
    tops = (int(step * 10**power // 10) for power in count() for step in (12, 16, 20, 30, 40, 60, 80, 100))
    return next(top for top in tops if top >= number and top > 1 and top % 2 == 0)


def _round_up_time(ms: int) -> int:
    size = next((size for _, size in _TIMES if ms >= size), 1)
    return _round_up(-(-ms // size)) * size


@dataclass(frozen=True)
class Unit:
    spell: Callable[[int], str]
    top: Callable[[int], int] = _round_up


AMOUNT, DOLLARS, DURATION = Unit(amount), Unit(dollars), Unit(duration, _round_up_time)


# Each figure that the dashboard shows: how it follows from the sums, and the filter that finds its runs.


@dataclass(frozen=True)
class Figure:
    """One number on the dashboard, with the filter that finds the runs behind it."""

    label: str
    tone: str
    value: int | None
    """None where there is nothing to measure."""
    unit: Unit
    where: Where
    scope: Scope

    @property
    def text(self) -> str:
        return "–" if self.value is None else self.unit.spell(self.value)

    @property
    def has_runs(self) -> bool:
        return self.value is not None if self.unit is DURATION else bool(self.value)

    @cached_property
    def link(self) -> SafeString:
        """Its text, leading to its runs if it has any."""
        if self.has_runs:
            return SafeString(f'<a href="{escape(self.address)}">{escape(self.text)}</a>')
        return SafeString(f'<span class="quiet">{escape(self.text)}</span>')

    @property
    def address(self) -> str:
        return self.scope.address(self.where)


Series = Callable[[Sums, Scope], list[Figure]]
"""One figure, or a few that are cheaper to work out together."""

ENDED_THEN: Where = {"time": "ended"}
ACTIVE_THEN: Where = {"time": "active"}


def _sum(label: str, tone: str, where: Where, *measures: str, unit: Unit = AMOUNT) -> Series:
    def figures(sums: Sums, scope: Scope) -> list[Figure]:
        return [Figure(label, tone, sum(sums[each] for each in measures), unit, where, scope)]

    return figures


def _percentiles(spread: Distribution, where: Where, at_least: str = "") -> Series:
    def figures(sums: Sums, scope: Scope) -> list[Figure]:
        median, tail = sums.percentiles(spread) or (None, None)
        return [figure("p50", "main", median, scope), figure("p95", "soft", tail, scope)]

    def figure(label: str, tone: str, found: Percentile | None, scope: Scope) -> Figure:
        slower: Where = {at_least: found.least_ms} if found and at_least else {}
        return Figure(label, tone, found.ms if found else None, DURATION, where | slower, scope)

    return figures


def _doing(behaviour: str) -> Where:
    return ACTIVE_THEN | {"behaviour": behaviour}


def _cost(sums: Sums, scope: Scope) -> list[Figure]:
    """Return the cost, or no value if no call had a known price. There $0.00 would say that they were free."""
    spent = sums[Measure.COST] or (None if sums[Measure.UNPRICED] else 0)
    return [Figure("spent", "main", spent, DOLLARS, _doing("model_call"), scope)]


RUNS = _sum("ended", "main", ENDED_THEN, *OUTCOMES)
COMPLETED = _sum("completed", "main", ENDED_THEN | {"state": "completed"}, "completed")
FAILED = _sum("failed", "alarm", ENDED_THEN | {"state": "failed"}, "failed")
CANCELLED = _sum("cancelled", "muted", ENDED_THEN | {"state": "cancelled", "behaviour": "uninterrupted"}, "cancelled")
INTERRUPTED = _sum("interrupted", "soft", ENDED_THEN | {"behaviour": "interrupted"}, "interrupted")
WORKING = _percentiles(Distribution.WORKING, ENDED_THEN, "min_working_ms")
WAITING = _percentiles(Distribution.WAITING, ENDED_THEN, "min_waiting_ms")
LATENCY = _percentiles(Distribution.LATENCY, ACTIVE_THEN)
INPUT = _sum("input", "main", _doing("model_call"), Measure.INPUT_TOKENS)
CACHED = _sum("input from cache", "", _doing("model_call"), Measure.CACHED_TOKENS)
OUTPUT = _sum("output", "soft", _doing("model_call"), Measure.OUTPUT_TOKENS)
TOKENS = _sum("tokens", "main", _doing("model_call"), Measure.INPUT_TOKENS, Measure.OUTPUT_TOKENS)
COST = _cost
UNPRICED = _sum("calls with no known price", "", _doing("model_call"), Measure.UNPRICED)
CALLS = _sum("asked for", "soft", ACTIVE_THEN, Measure.CALLS)
RAN = _sum("ran", "main", _doing("tool_ran"), Measure.RAN)
REFUSED = _sum("refused", "muted", _doing("refused"), Measure.REFUSED)
ERRORS = _sum("errors", "alarm", _doing("tool_error"), Measure.ERRORS)
RETRIES = _sum("retried", "caution", _doing("retried"), Measure.RETRIES)
EXECUTED = _sum("steps executed", "soft", ACTIVE_THEN, Measure.EXECUTED)
SERVED = _sum("served from the journal", "main", _doing("served"), Measure.SERVED)
SAVED_TOKENS = _sum("tokens not spent again", "", _doing("served"), Measure.SAVED_TOKENS)
SAVED_COST = _sum("not spent again", "", _doing("served"), Measure.SAVED_COST, unit=DOLLARS)
RECOVERIES = _sum("crashes survived", "", _doing("recovered"), Measure.RECOVERIES)


def figures_of(series: tuple[Series, ...], sums: Sums, scope: Scope) -> list[Figure]:
    return [figure for each in series for figure in each(sums, scope)]


Rows = list[tuple[str, list[Figure]]]
_OF_AGENTS = (RUNS, FAILED, WORKING, WAITING, TOKENS, COST, ERRORS, SERVED)
_OF_TOOLS = (CALLS, RAN, REFUSED, ERRORS, RETRIES, LATENCY)


def agent_rows(names: Iterable[str], sums: Mapping[str, Sums], scope: Scope) -> Rows:
    return [(name, figures_of(_OF_AGENTS, sums[name], scope.narrowed(agent=name))) for name in sorted(names)]


def tool_rows(names: Iterable[str], sums: Mapping[str, Sums], scope: Scope, *, by: str = "tool") -> Rows:
    """Return a row for each tool, or for each agent's calls of the scope's one tool."""
    return [(name, figures_of(_OF_TOOLS, sums[name], scope.narrowed(**{by: name}))) for name in sorted(names)]
