"""The metrics of how things stand just now."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from itertools import product
from typing import Any

from django.db.models import Count, Min, QuerySet
from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily

from approvals.models import Kind
from approvals.notifications import destinations
from approvals.queue.selection import listed
from console.dashboard import fleet
from people.roles import Actor
from runs import clock
from runs.reading.access import visible_runs
from runs.reading.behaviours import stuck
from runs.states import LIVE, State

Series = Mapping[tuple[str, ...], float]


def gauges(actor: Actor) -> Iterator[Metric]:
    now, runs, agents = clock.now(), visible_runs(actor), fleet.agents_for(actor)
    names, states = [agent.name for agent in agents], [state.value for state in (*LIVE, State.PAUSED)]
    by_agent = _zeros(names)

    pending, by_kind = listed(actor, "waiting"), _zeros(names, map(str, Kind))
    counts, ages = _backlog(pending, now, "created_at", "run__agent", "kind")
    yield _gauge("approvals_pending", "Approvals that wait for a person.", "agent kind", by_kind, counts)
    yield _gauge("approval_oldest_seconds", "The age of the oldest of them.", "agent kind", by_kind, ages)

    counts, ages = _backlog(fleet.due_runs(actor), now, "due_at", "agent")
    yield _gauge("queue_depth", "Runs that are due, and that no worker has taken yet.", "agent", by_agent, counts)
    yield _gauge("queue_oldest_seconds", "How long the oldest of them has been due.", "agent", by_agent, ages)

    counts = _counts(runs.filter(state__in=states), "agent", "state")
    yield _gauge("runs", "Runs that have not ended.", "agent state", _zeros(names, states), counts)
    counts = _counts(runs.filter(stuck(now)), "agent")
    yield _gauge("runs_stuck", "Runs that should have moved in the last 5 minutes.", "agent", by_agent, counts)
    uncounted = runs.filter(undigested=True, leased=False).exclude(state=State.QUEUED)
    lag = _age(uncounted.aggregate(oldest=Min("updated_at"))["oldest"], now)
    yield _gauge("figures_lag_seconds", "How far the counters and the charts are behind.", "", {(): lag})

    workers = fleet.live_workers(actor)
    yield _gauge("workers", "Workers that are alive.", "", {(): len(workers)})
    hosted = [agent.name for agent in agents if agent.kind != "outside"]
    counts = {(name,): sum(name in worker.agents for worker in workers) for name in hosted}
    yield _gauge("agent_workers", "Live workers that have this agent.", "agent", counts)
    breakers = {tuple(each.name.split(" ", 1)): each.open_until is not None for each in fleet.circuits_for(actor)}
    yield _gauge("breaker_open", "1 if open, 0 if failing but closed. Healthy ones are absent.", "kind name", breakers)
    yield _gauge("held", "1 for each agent or tool on hold.", "name", {(h.name,): 1 for h in fleet.holds_for(actor)})
    if actor.agents is None:
        failing = destinations.failing().count()
        yield _gauge("destinations_failing", "Places that notifications cannot be delivered to.", "", {(): failing})


def _zeros(*labels: Iterable[str]) -> Series:
    return dict.fromkeys(product(*labels), 0)


def _counts(rows: QuerySet[Any], *by: str) -> Series:
    return {tuple(labels): count for *labels, count in rows.values_list(*by).annotate(Count("pk"))}


def _backlog(rows: QuerySet[Any], now: datetime, since: str, *by: str) -> tuple[Series, Series]:
    """How many there are, and the age of the oldest."""
    found = list(rows.order_by().values_list(*by).annotate(Count("pk"), Min(since)))
    counts = {tuple(labels): count for *labels, count, _ in found}
    return counts, {tuple(labels): _age(oldest, now) for *labels, _, oldest in found}


def _age(moment: datetime | None, now: datetime) -> float:
    return max(0, round((now - moment).total_seconds(), 3)) if moment else 0


def _gauge(name: str, meaning: str, labels: str, *layers: Series) -> Metric:
    """A later layer's value takes the place of an earlier one's."""
    family = GaugeMetricFamily(f"sayso_{name}", meaning, labels=labels.split())
    for values, number in sorted({key: value for layer in layers for key, value in layer.items()}.items()):
        family.add_metric(values, number)
    return family
