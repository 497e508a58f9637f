"""The charts: which figures each has, and how they are laid out over a period."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache

from django.utils.safestring import SafeString

from console.dashboard import series as s
from console.dashboard.drawing import Column, draw
from console.dashboard.scope import Scope, Where
from console.dashboard.series import Figure, Series, figures_of
from runs.figures.periods import Span
from runs.figures.reading import Figures
from runs.figures.sums import FinalSums


@dataclass(frozen=True, eq=False)
class Plan:
    title: str
    drawn: tuple[Series, ...]
    where: Where | None = None
    """What a column leads to, if not the runs of its first figure."""
    stacked: bool = True
    beside: tuple[Series, ...] = ()
    """Totals that are given but not drawn, unless they are zero."""
    wide: bool = False


_ERRORS = Plan("Tool errors", (s.ERRORS, s.RETRIES), stacked=False)
OF_RUNS = (
    Plan("Runs by outcome", (s.COMPLETED, s.FAILED, s.CANCELLED), s.ENDED_THEN, wide=True),
    _ERRORS,
    Plan("Time working", (s.WORKING,), s.ENDED_THEN, stacked=False),
    Plan("Time waiting", (s.WAITING,), s.ENDED_THEN, stacked=False),
    Plan("Tokens", (s.INPUT, s.OUTPUT), beside=(s.CACHED,)),
    Plan(
        "What checkpoints saved",
        (s.EXECUTED, s.SERVED),
        beside=(s.SAVED_TOKENS, s.SAVED_COST, s.RECOVERIES),
        wide=True,
    ),
    Plan("Cost", (s.COST,), beside=(s.UNPRICED,)),
)
OF_A_TOOL = (
    Plan("Calls", (s.CALLS, s.RAN, s.REFUSED), stacked=False),
    Plan("Time of an attempt", (s.LATENCY,), stacked=False),
    _ERRORS,
)


@dataclass(frozen=True)
class Chart:
    title: str
    totals: list[Figure]
    rows: list[tuple[str, list[Figure]]]
    """The same as the picture, for a table. Those with no runs are left out."""
    picture: SafeString
    wide: bool = False


@dataclass(frozen=True)
class _Part:
    name: str
    figures: list[Figure]
    column: Column


def charts(plans: tuple[Plan, ...], figures: Figures, scope: Scope) -> list[Chart]:
    every, last = -(-len(figures.by_time) // 4), len(figures.by_time) - 1
    spans = [
        (_span if index == last else _past_span)(plans, sums, scope, start, (last - index) % every == every // 2)
        for index, (start, sums) in enumerate(figures.by_time.items())
    ]
    return [_chart(plan, figures, scope, parts) for plan, *parts in zip(plans, *spans, strict=True)]


def _chart(plan: Plan, figures: Figures, scope: Scope, parts: Sequence[_Part]) -> Chart:
    totals = figures_of(plan.drawn, figures.total, scope)
    beside = [each for each in figures_of(plan.beside, figures.total, scope) if each.value]
    rows = [(part.name, part.figures) for part in parts if part.column.bars]
    picture = draw([part.column for part in parts], totals[0].unit, stacked=plan.stacked)
    return Chart(plan.title, totals + beside, rows, picture, plan.wide)


def _span(plans: tuple[Plan, ...], sums: FinalSums, scope: Scope, start: datetime, is_ticked: bool) -> list[_Part]:
    """Its part of each chart."""
    span, during, parts = scope.period.span, scope.during(start), []
    name, tick = _name(start, span), f"{start:%H:%M}" if span is Span.HOUR else f"{start.day} {start:%b}"
    for plan in plans:
        found = figures_of(plan.drawn, sums, during)
        shown = [each for each in found if each.has_runs]
        column = Column(
            tick if is_ticked else "",
            f"{name}: {', '.join(f'{each.label} {each.text}' for each in shown)}",
            during.address(plan.where or found[0].where) if shown else "",
            [(each.tone, each.value or 0) for each in shown],
        )
        parts.append(_Part(name, found, column))
    return parts


_past_span = lru_cache(maxsize=512)(_span)
"""Kept by all that it follows from. The span under way differs at every visit, and would only fill the cache."""


def _name(start: datetime, span: Span) -> str:
    day = f"{start.day} {start:%b}"
    return {Span.HOUR: f"{day}, {start:%H:%M}", Span.WEEK: f"Week of {day}"}.get(span, day)
