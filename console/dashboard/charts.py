"""Lays out the dashboard's charts, and draws them as SVG."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from html import escape

from django.utils.safestring import SafeString, mark_safe

from console.dashboard import series
from console.dashboard.selectors import Scope, Where
from console.dashboard.series import AMOUNT, ENDED_THEN, Figure, Series, Unit, figures_of
from runs.stats.selectors import PeriodStats
from runs.stats.sums import Distribution, FinalSums, Granularity, Sums, percentile_bucket

# Draws columns as SVG. Widths are percentages, so a chart fits any card and its text keeps its size.

_HEIGHT, _TOP, _BASE = 158, 30, 136


@dataclass(frozen=True)
class Column:
    tick: str
    """What the axis calls it, or nothing."""
    readout: str
    address: str
    bars: list[tuple[str, int]]
    """The tone and the value of each."""


def draw(columns: Sequence[Column], unit: Unit, *, stacked: bool) -> SafeString:
    """Draw columns as SVG.

    Unless they are stacked, a column's bars stand in front of each other, the shortest foremost.

    It is hidden from screen readers and the keyboard, which get the same figures and links as a table.
    """
    tallest = max((sum if stacked else max)([0, *(value for _, value in each.bars)]) for each in columns)
    top, width = unit.top(tallest), 100 / len(columns)
    parts = [f'<svg class="plot" width="100%" height="{_HEIGHT}" aria-hidden="true">']
    for value in (0, top // 2, top):
        y = _BASE - (_BASE - _TOP) * value // top + 0.5
        label = escape(unit.spell(value)) if value and tallest else "" if value else "0"
        parts.append(f'<line x2="100%" y1="{y}" y2="{y}"/><text class="level" x="-8" y="{y + 4}">{label}</text>')
    for index, column in enumerate(columns):
        if column.tick:
            middle = (index + 0.5) * width
            parts.append(f'<text class="mark" x="{middle:.2f}%" y="{_HEIGHT - 4}">{escape(column.tick)}</text>')
        if column.address:
            lane = f'x="{index * width:.2f}%" width="{width:.2f}%" y="{_TOP}" height="{_BASE - _TOP}"'
            parts += [
                f'<a href="{escape(column.address)}" tabindex="-1">',
                f'<rect class="lane" {lane}/>',
                *_bars(column.bars, f'x="{(index + 0.16) * width:.2f}%" width="{width * 0.68:.2f}%"', top, stacked),
                f'<text class="readout" x="-48" y="13">{escape(column.readout)}</text></a>',
            ]
    return mark_safe("".join([*parts, "</svg>"]))


def _bars(bars: list[tuple[str, int]], across: str, top: int, stacked: bool) -> list[str]:
    drawn, floor = [], float(_BASE)
    for tone, value in bars if stacked else sorted(bars, key=lambda bar: -bar[1]):
        if value:
            height = max(2, (_BASE - _TOP) * value / top)  # One failure among thousands must still show.
            drawn.append(f'<rect class="{tone}" {across} y="{floor - height:.1f}" height="{height:.1f}" rx="1.5"/>')
            floor -= height * stacked
    return drawn


# The charts: which figures each has, and how they are laid out over a period.


@dataclass(frozen=True, eq=False)
class ChartSpec:
    """Which figures a chart has, and how they are drawn."""

    title: str
    drawn: tuple[Series, ...]
    where: Where | None = None
    """What a column leads to, if not the runs of its first figure."""
    stacked: bool = True
    beside: tuple[Series, ...] = ()
    """Totals that are given but not drawn, unless they are zero."""
    wide: bool = False


_ERRORS = ChartSpec("Tool errors", (series.ERRORS, series.RETRIES), stacked=False)
OF_RUNS = (
    ChartSpec(
        "Runs by outcome",
        (series.COMPLETED, series.FAILED, series.CANCELLED, series.INTERRUPTED),
        series.ENDED_THEN,
        wide=True,
    ),
    _ERRORS,
    ChartSpec("Time working", (series.WORKING,), series.ENDED_THEN, stacked=False),
    ChartSpec("Time waiting", (series.WAITING,), series.ENDED_THEN, stacked=False),
    ChartSpec("Tokens", (series.INPUT, series.OUTPUT), beside=(series.CACHED,)),
    ChartSpec(
        "What checkpoints saved",
        (series.EXECUTED, series.SERVED),
        beside=(series.SAVED_TOKENS, series.SAVED_COST, series.RECOVERIES),
        wide=True,
    ),
    ChartSpec("Cost", (series.COST,), beside=(series.UNPRICED,)),
)
OF_A_TOOL = (
    ChartSpec("Calls", (series.CALLS, series.RAN, series.REFUSED), stacked=False),
    ChartSpec("Time of an attempt", (series.LATENCY,), stacked=False),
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
class _SpanColumn:
    name: str
    figures: list[Figure]
    column: Column


def charts(plans: tuple[ChartSpec, ...], figures: PeriodStats, scope: Scope) -> list[Chart]:
    """Draw each of these charts over a period."""
    every, last = -(-len(figures.by_time) // 4), len(figures.by_time) - 1
    spans = [
        (_span if index == last else _past_span)(plans, sums, scope, start, (last - index) % every == every // 2)
        for index, (start, sums) in enumerate(figures.by_time.items())
    ]
    return [_chart(plan, figures, scope, parts) for plan, *parts in zip(plans, *spans, strict=True)]


def _chart(plan: ChartSpec, figures: PeriodStats, scope: Scope, parts: Sequence[_SpanColumn]) -> Chart:
    totals = figures_of(plan.drawn, figures.total, scope)
    beside = [each for each in figures_of(plan.beside, figures.total, scope) if each.value]
    rows = [(part.name, part.figures) for part in parts if part.column.bars]
    picture = draw([part.column for part in parts], totals[0].unit, stacked=plan.stacked)
    return Chart(plan.title, totals + beside, rows, picture, plan.wide)


def _span(
    plans: tuple[ChartSpec, ...], sums: FinalSums, scope: Scope, start: datetime, is_ticked: bool
) -> list[_SpanColumn]:
    """Return each chart's column for one span of time."""
    span, during, parts = scope.period.span, scope.during(start), []
    name, tick = _name(start, span), f"{start:%H:%M}" if span is Granularity.HOUR else f"{start.day} {start:%b}"
    for plan in plans:
        found = figures_of(plan.drawn, sums, during)
        shown = [each for each in found if each.has_runs]
        column = Column(
            tick if is_ticked else "",
            f"{name}: {', '.join(f'{each.label} {each.text}' for each in shown)}",
            during.address(plan.where or found[0].where) if shown else "",
            [(each.tone, each.value or 0) for each in shown],
        )
        parts.append(_SpanColumn(name, found, column))
    return parts


_past_span = lru_cache(maxsize=512)(_span)
"""Kept by all that it follows from. The span under way differs at every visit, and would only fill the cache."""


def _name(start: datetime, span: Granularity) -> str:
    day = f"{start.day} {start:%b}"
    return {Granularity.HOUR: f"{day}, {start:%H:%M}", Granularity.WEEK: f"Week of {day}"}.get(span, day)


_COLUMNS = 25
_NEAR = 0.8


def step_counts(sums: Sums, budget: int, scope: Scope) -> Chart:
    """Draw how many steps an agent's runs took, against its budget.

    The axis ends at the budget. The last column has the runs that were given more.
    """
    buckets, width = sums.buckets(Distribution.STEPS), -(-budget // _COLUMNS)
    ranges: list[tuple[int, int | None]] = [
        (low + bool(low), min(low + width, budget)) for low in range(0, budget, width)
    ]
    every, rows, columns = -(-len(ranges) // 5), [], []
    for index, (low, high) in enumerate([*ranges, (budget + 1, None)], 1):
        name = f"Over {budget:,}" if high is None else f"{low:,}" if low == high else f"{low:,} to {high:,}"
        tone = "alarm" if high is None else "caution" if low > budget * _NEAR else "main"
        runs = _runs("runs", tone, buckets, low, high, scope)
        rows += [(f"{name} steps", [runs])] if runs.value else []
        tick = f"{high:,}" if high and (len(ranges) - index) % every == 0 else ""
        address = runs.address if runs.value else ""
        columns.append(Column(tick, f"{name} steps: runs {runs.text}", address, [(tone, runs.value or 0)]))
    totals = [
        Figure(label, "", steps, AMOUNT, ENDED_THEN | {"min_budgeted_steps": steps}, scope)
        for label, percent in (("steps at p50", 50), ("at p95", 95), ("at most", 100))
        for steps in ([percentile_bucket(buckets, percent)] if buckets else [])
    ]
    totals.append(_runs("runs past 80% of it", "", buckets, int(budget * _NEAR) + 1, None, scope))
    title = f"Steps of ended runs, against the budget of {budget:,}"
    return Chart(title, totals, rows, draw(columns, AMOUNT, stacked=True))


def _runs(label: str, tone: str, buckets: list[tuple[int, int]], low: int, high: int | None, scope: Scope) -> Figure:
    count = sum(runs for steps, runs in buckets if steps >= low and (high is None or steps <= high))
    return Figure(
        label, tone, count, AMOUNT, ENDED_THEN | {"min_budgeted_steps": low, "max_budgeted_steps": high or ""}, scope
    )
