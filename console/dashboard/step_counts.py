"""The chart of how many steps an agent's runs took, against its budget."""

from console.dashboard.charts import Chart
from console.dashboard.drawing import Column, draw
from console.dashboard.scope import Scope
from console.dashboard.series import ENDED_THEN, Figure
from console.dashboard.units import AMOUNT
from runs.figures.sums import Spread, Sums, ranked

_COLUMNS = 25
_NEAR = 0.8


def step_counts(sums: Sums, budget: int, scope: Scope) -> Chart:
    """The axis ends at the budget. The last column has the runs that were given more."""
    buckets, width = sums.buckets(Spread.STEPS), -(-budget // _COLUMNS)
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
        for steps in ([ranked(buckets, percent)] if buckets else [])
    ]
    totals.append(_runs("runs past 80% of it", "", buckets, int(budget * _NEAR) + 1, None, scope))
    title = f"Steps of ended runs, against the budget of {budget:,}"
    return Chart(title, totals, rows, draw(columns, AMOUNT, stacked=True))


def _runs(label: str, tone: str, buckets: list[tuple[int, int]], low: int, high: int | None, scope: Scope) -> Figure:
    count = sum(runs for steps, runs in buckets if steps >= low and (high is None or steps <= high))
    return Figure(
        label, tone, count, AMOUNT, ENDED_THEN | {"min_budgeted_steps": low, "max_budgeted_steps": high or ""}, scope
    )
