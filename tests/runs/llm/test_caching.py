"""Prompt caching is on, is priced, and is not defeated by trimming."""

import pytest
from django.urls import reverse

from runs.stats.selectors import period_stats
from runs.stats.sums import PERIODS
from sayso import Agent, Budget, tool
from tests.support.engine import ALLOW_ALL, events, history, output
from tests.support.providers.anthropic import BINDING_MODEL
from tests.support.providers.server import Call, Reply

# Claude Haiku 4.5's list prices, in dollars for a million tokens.
PRICES = {"input_tokens": 1, "cache_creation_input_tokens": 1.25, "cache_read_input_tokens": 0.1, "output_tokens": 5}
POLICY = "Follow the policy. " * 1000


@tool
def save(n: int) -> str:
    return f"saved {n} " + "x" * 1000


def saves(numbers):
    return [Call("save", n=n) for n in numbers]


def cuts(*runs):
    return len({step.outcome.get("left_out", 0) for run in runs for step in history(run).steps} - {0})


def test_caching_is_on_and_the_cost_is_by_what_was_cached(engine, stand_in):
    server = stand_in("anthropic").script(*saves(range(8)), "Saved.")
    run = engine.run(Agent("writer", model=server.model(), instructions=POLICY, tools=[save]), policies=ALLOW_ALL)

    used = {name: sum(usage[name] for usage in server.usages) for name in PRICES}
    tokens_in = sum(used.values()) - used["output_tokens"]
    assert run.cost == pytest.approx(sum(used[name] * PRICES[name] for name in PRICES) / 1e6, abs=1e-5)
    assert (run.input_tokens, run.cost < tokens_in * PRICES["input_tokens"] / 1e6 / 2) == (tokens_in, True)
    recorded = [each.data.get("cache_read_tokens", 0) for each in events(run, "model.replied")]
    assert recorded == [usage["cache_read_input_tokens"] for usage in server.usages]


def test_cached_tokens_are_priced_when_the_server_has_its_own_name_for_the_model(engine, stand_in):
    def report(body):
        body["model"] = "our-deployment"
        body["usage"] = {"prompt_tokens": 10_000, "completion_tokens": 0, "total_tokens": 10_000}
        body["usage"]["prompt_tokens_details"] = {"cached_tokens": 8000}

    run = engine.run(Agent("chat", model=stand_in("chat").script(Reply("Hello.", edit=report)).model()))
    assert run.cost == pytest.approx((2000 * 2 + 8000 * 0.5) / 1e6)


@pytest.mark.parametrize(
    ("own", "agents"), [({"cache": False}, {}), ({}, {"cache": False}), ({"anthropic_cache": False}, {})]
)
def test_caching_can_be_turned_off(engine, stand_in, own, agents):
    server = stand_in("anthropic").script("Hello.")
    engine.run(Agent("chat", model=server.model(settings=own), instructions=POLICY, settings=agents))
    assert "cache_control" not in str(server.requests)


@pytest.mark.parametrize(("cache", "factor"), [(False, 1), (True, 1.25), ("1h", 2)])
def test_a_cost_budget_allows_for_writing_the_cache(engine, stand_in, cache, factor):
    server, plain_price = stand_in("anthropic").script("Hello."), len(POLICY) / 4 * PRICES["input_tokens"] / 1e6
    options = {"model": server.model(), "instructions": POLICY, "settings": {"cache": cache}}
    short, enough = (Agent("chat", budget=Budget(cost=plain_price * factor * each), **options) for each in (0.95, 1.1))
    assert (engine.run(short).reason, output(engine.run(enough))) == ("budget", "Hello.")


def test_the_start_of_the_prompt_changes_only_at_a_cut(engine, provider):
    steps = [[Call("update_plan", steps=[{"text": f"Save {n}"}]), *saves([n])] for n in range(14)]
    provider.script(*steps[:12], Call("write_note", name="n", text="12"), *steps[12:], "Saved.")
    agent = Agent("writer", model=provider.model(), tools=[save], plan=True, scratchpad=True, window=2500)
    run = engine.run(agent, policies=ALLOW_ALL)
    assert 2 <= provider.prefix_changes == cuts(run) <= 6


def test_nor_does_it_change_with_a_wait_or_a_new_turn(engine, stand_in):
    server, runs = stand_in("anthropic"), []
    engine.load(agent := Agent("writer", model=server.model(), tools=[save], window=2000))
    for n in range(12):
        server.script(*saves([n]), "Saved.")
        runs.append(engine.work(engine.start(agent, f"Save {n}.", continues=runs[-1].id if runs else None)))
        engine.decide("abe", "approve")
        engine.work()
    assert 2 <= server.prefix_changes == cuts(*runs) <= 5
    assert '{"tool": "save", "args": {"n": 0}}' in "".join(
        each.get("text", "") for each in server.prompt(server.requests[-1])
    )


@pytest.mark.filterwarnings("ignore:.*rejected a replayed thinking block")
def test_claude_keeps_its_thinking_between_cuts_and_is_refused_only_once(engine, stand_in):
    server = stand_in("anthropic").script(*saves(range(14)), "Saved.")
    run = engine.run(Agent("writer", model=server.model(BINDING_MODEL), tools=[save], window=2000), policies=ALLOW_ALL)
    assert (output(run), len(server.refusals), cuts(run) > 1) == ("Saved.", 1, True)
    last = server.requests[-1]
    assert server.stale_thoughts(last) < sum(each.get("type") == "thinking" for each in server.prompt(last))
    server.refusals.clear()


def test_the_dashboard_and_the_steps_page_show_what_was_cached(engine, stand_in, signed_in):
    server = stand_in("anthropic").script(*saves(range(2)), "Saved.")
    run = engine.run(Agent("writer", model=server.model(), instructions=POLICY, tools=[save]), policies=ALLOW_ALL)
    engine.digest()
    client = signed_in("ada")
    cached = [usage["cache_read_input_tokens"] for usage in server.usages]
    assert f"({cached[-1]:,} cached)" in client.get(reverse("run_step", args=[run.id, 5])).text
    assert "input from cache" in client.get(reverse("overview")).text
    assert period_stats(engine.cast.ada, PERIODS["24h"]).total["cached_tokens"] == sum(cached) > 0
