"""The metrics that only grow, from the sums that are kept for all time."""

from collections.abc import Iterator
from itertools import accumulate

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily

from console.dashboard.fleet import agents_for
from people.roles import Actor
from runs.figures.reading import ever
from runs.figures.sums import DECIDING_BOUNDS, Measure, Spread, Sums
from runs.states import ENDED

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
    # A series starts at zero, or `increase` would miss the first thing that it counts.
    zeros = {(agent.name, tool): Sums() for agent in agents_for(actor) for tool in ("", *agent.tools)}
    found = dict(sorted((zeros | ever(actor)).items()))
    agents = {agent: sums for (agent, tool), sums in found.items() if not tool}
    endings = {state.value: state.value for state in ENDED}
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
        counts = dict(sums.buckets(Spread.DECIDING))
        within = accumulate(counts.get(index, 0) for index in range(len(bounds)))
        family.add_metric([agent], list(zip(bounds, within, strict=True)), sums[Measure.DECIDING_MS] / 1000)
    return family
