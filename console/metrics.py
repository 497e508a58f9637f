"""Serves Sayso's metrics to Prometheus."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from itertools import accumulate, product
from typing import Any

from django.db.models import Case, Count, Min, OuterRef, QuerySet, When
from django.http import HttpRequest, HttpResponse
from prometheus_client import Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily

from approvals.models import Kind
from approvals.notifications import destinations
from approvals.selectors.listing import listed
from console.dashboard import selectors
from console.dashboard.selectors import agents_for
from console.errors import explain_outage, problem
from console.middleware import View
from people import credentials, tokens
from people.roles import Actor, Role
from runs import clock
from runs.database import DATABASE_AWAY
from runs.models import Run
from runs.selectors.access import visible_runs
from runs.selectors.listing import stuck
from runs.states import LIVE, OUTCOMES, State
from runs.stats.selectors import all_time
from runs.stats.sums import DECIDING_BOUNDS, Distribution, Measure, Sums
from sayso.exceptions import Refusal

_OF_AGENTS = {
    "model_calls": (Measure.MODEL_CALLS, "Attempts at a model."),
    "model_errors": (Measure.MODEL_ERRORS, "Attempts at a model that failed."),
    "unpriced_model_calls": (Measure.UNPRICED, "Model calls that are not in the cost, since their price is unknown."),
    "cached_tokens": (Measure.CACHED_TOKENS, "Input tokens that were read from the provider's cache."),
    "cost_dollars": (Measure.COST, "What model calls cost, in US dollars."),
    "checkpoint_hits": (Measure.SERVED, "Steps served from the journal when a run was taken up again."),
    "checkpoint_misses": (Measure.EXECUTED, "Steps executed."),
    "checkpoint_saved_tokens": (Measure.SAVED_TOKENS, "Tokens of the model steps that were served."),
    "checkpoint_saved_dollars": (Measure.SAVED_COST, "The cost of the model steps that were served, in US dollars."),
    "recoveries": (Measure.RECOVERIES, "Times that a run was taken up after its worker was lost."),
}
_OF_TOOLS = {
    "tool_calls": (Measure.CALLS, "Calls that agents asked for, however many attempts each took."),
    "tool_successes": (Measure.RAN, "Calls that ran and succeeded."),
    "tool_errors": (Measure.ERRORS, "Attempts that failed, and calls that were not valid."),
    "tool_retries": (Measure.RETRIES, "Errors after which another attempt was planned."),
    "tool_refusals": (Measure.REFUSED, "Calls that a person, a policy or a deadline refused."),
}


def counters(actor: Actor) -> Iterator[Metric]:
    """Yield the metrics that only grow, from the sums that are kept for all time."""
    # A series starts at zero, or `increase` would miss the first thing that it counts.
    zeros = {(agent.name, tool): Sums() for agent in agents_for(actor) for tool in ("", *agent.tools)}
    closed = set(actor.closed_agents)  # To an agent that delegates to one of these, it is a tool.
    found = {key: sums for key, sums in sorted((zeros | all_time(actor)).items()) if key[1] not in closed}
    agents = {agent: sums for (agent, tool), sums in found.items() if not tool}
    endings = {outcome: outcome for outcome in OUTCOMES}
    yield _split("runs_ended", "Times that a run ended. A failed run may end again.", agents, "outcome", endings)
    directions = {"input": Measure.INPUT_TOKENS.value, "output": Measure.OUTPUT_TOKENS.value}
    yield _split("tokens", "Tokens of model calls.", agents, "direction", directions)
    for name, (measure, meaning) in _OF_AGENTS.items():
        family = CounterMetricFamily(f"sayso_{name}", meaning, labels=["agent"])
        for agent, sums in agents.items():
            family.add_metric([agent], sums[measure] / (1e6 if name.endswith("dollars") else 1))
        yield family
    for name, (measure, meaning) in _OF_TOOLS.items():
        family = CounterMetricFamily(f"sayso_{name}", meaning, labels=["agent", "tool"])
        for (agent, tool), sums in found.items():
            if tool:
                family.add_metric([agent, tool], sums[measure])
        yield family
    yield _time_to_decide(agents)


def _split(name: str, meaning: str, agents: dict[str, Sums], label: str, measures: dict[str, str]) -> Metric:
    family = CounterMetricFamily(f"sayso_{name}", meaning, labels=["agent", label])
    for agent, sums in agents.items():
        for value, measure in measures.items():
            family.add_metric([agent, value], sums[measure])
    return family


def _time_to_decide(agents: dict[str, Sums]) -> Metric:
    meaning = "From the opening of an approval to the decision that closed it."
    family = HistogramMetricFamily("sayso_decision_seconds", meaning, labels=["agent"])
    bounds = [*(str(float(bound)) for bound in DECIDING_BOUNDS), "+Inf"]
    for agent, sums in agents.items():
        counts = dict(sums.buckets(Distribution.DECIDING))
        within = accumulate(counts.get(index, 0) for index in range(len(bounds)))
        family.add_metric([agent], list(zip(bounds, within, strict=True)), sums[Measure.DECIDING_MS] / 1000)
    return family


Series = Mapping[tuple[str, ...], float]
_AGENT = Case(When(agent="", then=Run.objects.filter(id=OuterRef("run")).values("agent")), default="agent")
"""An approval's agent. Only one that 0.1.0 opened has to read it from its run."""


def gauges(actor: Actor) -> Iterator[Metric]:
    """Yield the metrics of how things stand just now."""
    now, runs, agents = clock.now(), visible_runs(actor), selectors.agents_for(actor)
    names, states = [agent.name for agent in agents], [state.value for state in (*LIVE, State.PAUSED)]
    by_agent = _zeros(names)

    pending, by_kind = listed(actor, "waiting").annotate(of_agent=_AGENT), _zeros(names, map(str, Kind))
    counts, ages = _backlog(pending, now, "created_at", "of_agent", "kind")
    yield _gauge("approvals_pending", "Approvals that wait for a person.", "agent kind", by_kind, counts)
    yield _gauge("approval_oldest_seconds", "The age of the oldest of them.", "agent kind", by_kind, ages)

    counts, ages = _backlog(selectors.due_runs(actor), now, "due_at", "agent")
    yield _gauge("queue_depth", "Runs that are due, and that no worker has taken yet.", "agent", by_agent, counts)
    yield _gauge("queue_oldest_seconds", "How long the oldest of them has been due.", "agent", by_agent, ages)

    counts = _counts(runs.filter(state__in=states), "agent", "state")
    yield _gauge("runs", "Runs that have not ended.", "agent state", _zeros(names, states), counts)
    counts = _counts(runs.filter(stuck(now)), "agent")
    yield _gauge("runs_stuck", "Runs that should have moved in the last 5 minutes.", "agent", by_agent, counts)
    uncounted = runs.filter(undigested=True, leased=False).exclude(state=State.QUEUED)
    lag = _age(uncounted.aggregate(oldest=Min("updated_at"))["oldest"], now)
    yield _gauge("figures_lag_seconds", "How far the counters and the charts are behind.", "", {(): lag})

    workers = selectors.live_workers(actor)
    yield _gauge("workers", "Workers that are alive.", "", {(): len(workers)})
    hosted = [agent.name for agent in agents if agent.is_hosted]
    counts = {(name,): sum(name in worker.agents for worker in workers) for name in hosted}
    yield _gauge("agent_workers", "Live workers that have this agent.", "agent", counts)
    breakers = {tuple(each.name.split(" ", 1)): each.open_until is not None for each in selectors.circuits_for(actor)}
    yield _gauge("breaker_open", "1 if open, 0 if failing but closed. Healthy ones are absent.", "kind name", breakers)
    yield _gauge(
        "held", "1 for each agent or tool on hold.", "name", {(h.name,): 1 for h in selectors.holds_for(actor)}
    )
    if actor.agents is None:
        failing = destinations.count_failing()
        yield _gauge("destinations_failing", "Places that notifications cannot be delivered to.", "", {(): failing})


def _zeros(*labels: Iterable[str]) -> Series:
    return dict.fromkeys(product(*labels), 0)


def _counts(rows: QuerySet[Any], *by: str) -> Series:
    return {tuple(labels): count for *labels, count in rows.values_list(*by).annotate(Count("pk"))}


def _backlog(rows: QuerySet[Any], now: datetime, since: str, *by: str) -> tuple[Series, Series]:
    """Return the number of rows and the age of the oldest, each by these columns."""
    found = list(rows.order_by().values_list(*by).annotate(Count("pk"), Min(since)))
    counts = {tuple(labels): count for *labels, count, _ in found}
    return counts, {tuple(labels): _age(oldest, now) for *labels, _, oldest in found}


def _age(moment: datetime | None, now: datetime) -> float:
    return max(0, round((now - moment).total_seconds(), 3)) if moment else 0


def _gauge(name: str, meaning: str, labels: str, *layers: Series) -> Metric:
    """Build a gauge from layers of values. A later layer's value takes the place of an earlier one's."""
    family = GaugeMetricFamily(f"sayso_{name}", meaning, labels=labels.split())
    for values, number in sorted({key: value for layer in layers for key, value in layer.items()}.items()):
        family.add_metric(values, number)
    return family


CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


@dataclass(frozen=True)
class _Collector:
    actor: Actor

    def collect(self) -> Iterable[Metric]:
        return [*gauges(self.actor), *counters(self.actor)]


def exposition(actor: Actor) -> bytes:
    return generate_latest(_Collector(actor))


def answer_scrapes(get_response: View) -> View:
    """Serve `/metrics`. Prometheus comes by IP address, so this middleware goes ahead of the check of the host."""

    def middleware(request: HttpRequest) -> HttpResponse:
        if request.path != "/metrics":
            return get_response(request)
        try:
            response = _scrape(request)
        except Refusal as refusal:
            response = problem(refusal.status, refusal.title, str(refusal))
        except DATABASE_AWAY as error:
            response = problem(503, "Unavailable", explain_outage(error))
        response["Cache-Control"] = "no-store"
        return response

    return middleware


def _scrape(request: HttpRequest) -> HttpResponse:
    if request.method not in ("GET", "HEAD"):
        response = problem(405, "Method not allowed", "This route takes GET.")
        response["Allow"] = "GET, HEAD"
        return response
    if not (secret := credentials.bearer_of(request)) or (actor := tokens.authenticate(secret)) is None:
        advice = "Send `Authorization: Bearer TOKEN`. `sayso token add USER --role viewer` makes one."
        response = problem(401, "No valid token", advice)
        response["WWW-Authenticate"] = "Bearer"
        return response
    if not actor.has(Role.AUDITOR):
        actor.require(Role.VIEWER, "read the metrics")
    return HttpResponse(exposition(actor), content_type=CONTENT_TYPE)
