"""What reaches the provider of the agent's settings, the model object's and Sayso's defaults."""

from decimal import Decimal

import pytest

from runs.engine.catalog import Catalog
from sayso import Agent, Budget, tool
from sayso.exceptions import DefinitionError
from tests.support.engine import Script, history, output
from tests.support.providers.server import Call, Reply


def budget_of(tokens):
    return {"anthropic_thinking": {"type": "enabled", "budget_tokens": tokens}}


@pytest.mark.parametrize(
    ("own", "options", "sent"),
    [
        ({}, {}, 4096),
        ({"max_tokens": 9000}, {}, 9000),
        ({"max_tokens": 9000}, {"settings": {"max_tokens": 700}}, 700),
        ({"max_tokens": 9000}, {"max_tokens": 4096}, 4096),
        ({}, {"settings": {"thinking": "high"}}, 16_384 + 4096),
    ],
)
def test_max_tokens(engine, provider, own, options, sent):
    provider.script("Hello.")
    engine.run(Agent("chat", model=provider.model(**({"settings": own} if own else {})), **options))
    assert provider.max_tokens(provider.requests[0]) == sent


def test_the_agents_settings_win_over_the_models_which_otherwise_hold(engine, stand_in):
    server = stand_in("chat").script("Hello.")
    engine.run(Agent("chat", model=server.model(settings={"temperature": 1, "seed": 7}), settings={"temperature": 0}))
    assert (server.requests[0]["temperature"], server.requests[0]["seed"]) == (0, 7)


def test_a_reply_that_was_cut_off_gets_twice_the_models_own_limit(engine, stand_in):
    server = stand_in("chat").script(Reply("Hel", finish="length"), "Hello.")
    engine.run(Agent("chat", model=server.model(settings={"max_tokens": 9000})))
    assert [*map(server.max_tokens, server.requests)] == [9000, 18_000]


@pytest.mark.parametrize("on_the_model", [False, True])
def test_a_large_thinking_budget_gets_room(engine, stand_in, on_the_model):
    """So much room that Anthropic's SDK streams the reply."""

    @tool(effect="read")
    def quote(amount: Decimal) -> str:
        return f"{amount}"

    server, settings = stand_in("anthropic"), {"settings": budget_of(30_000)}
    server.script(Call("quote", amount=Decimal("2.123456789012345678")), "Done.")
    model = server.model(**(settings if on_the_model else {}))
    run = engine.run(Agent("chat", model=model, tools=[quote], **({} if on_the_model else settings)))
    assert (output(run), server.told) == ("Done.", ["2.123456789012345678"])
    assert [(each["thinking"]["budget_tokens"], each["max_tokens"]) for each in server.requests] == [
        (30_000, 34_096)
    ] * 2


def test_a_budget_with_no_room_for_the_thinking_pauses_the_run(engine, stand_in):
    server = stand_in("anthropic")
    run = engine.run(Agent("chat", model=server.model(), settings=budget_of(8000), budget=Budget(tokens=5000)))
    assert (run.reason, "needs over 8,0" in history(run).stop.data["detail"]) == ("budget", True)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"settings": {"temprature": 0}}, "Did you mean 'temperature'"),
        ({"settings": {"reasoning_effort": "low"}}, "Did you mean 'openai_reasoning_effort'"),
        ({"settings": {"anthropic_thinkng": {}}}, "Did you mean 'anthropic_thinking'"),
        ({"settings": {"": 0}}, "is not a model setting"),
        ({"settings": {"a.b": 0}}, "is not a model setting"),
        ({"settings": "temperature=0"}, "settings must be like"),
        ({"settings": {"max_tokens": "many"}}, "must be a whole number"),
        ({"settings": {"max_tokens": 5}, "max_tokens": 6}, "Remove one"),
    ],
)
def test_a_bad_setting_stops_the_worker_at_start_up(options, words):
    with pytest.raises(DefinitionError, match=words):
        Catalog([Agent("chat", model=Script().model, **options)])


def test_settings_are_part_of_the_agents_version():
    agents = [
        Agent("chat", model=Script().model, settings=each) for each in (None, {}, {"openai_reasoning_effort": "low"})
    ]
    none, empty, some = (Catalog([agent]).versions["chat"] for agent in agents)
    assert none == empty != some
