"""The charts: which figures each has, and how they are laid out over a period."""

from dataclasses import dataclass
from datetime import datetime

from django.utils.safestring import SafeString

from console.dashboard import series as s
from console.dashboard.drawing import Column, draw
from console.dashboard.scope import Scope, Where
from console.dashboard.series import Figure, Series, figures_of
from runs.figures.periods import Span
from runs.figures.reading import Figures


@dataclass(frozen=True)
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
    Plan("Tokens", (s.INPUT, s.OUTPUT)),
    Plan(
        "What checkpoints saved",
        (s.EXECUTED, s.SERVED),
        beside=(s.SAVED_TOKENS, s.SAVED_COST, s.RECOVERIES),
        wide=True,
    ),
    Plan("Cost", (s.COST,), beside=(s.UNPRICED,)),
)
OF_A_TOOL = (
    Plan("Calls", (s.CALLS, s.REFUSED), stacked=False),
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


def charts(plans: tuple[Plan, ...], figures: Figures, scope: Scope) -> list[Chart]:
    spans = [(start, scope.during(start)) for start in figures.by_time]
    return [_chart(plan, figures, scope, spans) for plan in plans]


def _chart(plan: Plan, figures: Figures, scope: Scope, spans: list[tuple[datetime, Scope]]) -> Chart:
    totals, span, rows, columns = figures_of(plan.drawn, figures.total, scope), figures.period.span, [], []
    every = -(-len(spans) // 4)
    for index, (start, during) in enumerate(spans):
        name, found = _name(start, span), figures_of(plan.drawn, figures.by_time[start], during)
        shown = [each for each in found if each.has_runs]
        rows += [(name, found)] if shown else []
        tick = f"{start:%H:%M}" if span is Span.HOUR else f"{start.day} {start:%b}"
        columns.append(
            Column(
                tick if (len(spans) - 1 - index) % every == every // 2 else "",
                f"{name}: {', '.join(f'{each.label} {each.text}' for each in shown)}",
                during.address(plan.where or found[0].where) if shown else "",
                [(each.tone, each.value or 0) for each in shown],
            )
        )
    beside = [each for each in figures_of(plan.beside, figures.total, scope) if each.value]
    return Chart(plan.title, totals + beside, rows, draw(columns, totals[0].unit, stacked=plan.stacked), plan.wide)


def _name(start: datetime, span: Span) -> str:
    day = f"{start.day} {start:%b}"
    return {Span.HOUR: f"{day}, {start:%H:%M}", Span.WEEK: f"Week of {day}"}.get(span, day)
