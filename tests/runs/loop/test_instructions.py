"""Instructions that are a function of the run's context."""

from itertools import count

import pytest

from approvals.gate import BACKENDS
from runs.control import forking, operating
from runs.selectors.snapshots import state_at
from sayso import Agent
from sayso.exceptions import DefinitionError
from tests.support.engine import Script, call, history, output
from tests.support.shop import AT_ONCE, Shop

REFUND = call("refund", order_id="A1", amount=5)


def prompts(script):
    return [request[-1].instructions for request in script.requests]


def test_it_is_called_once_for_a_run_and_the_record_shows_what_it_gave(engine):
    script, calls = Script(OSError(), REFUND, "Done."), count(1)

    def instructions(context):
        return f"Speak {context['languages'].pop()}. Call {next(calls)}."

    agent = Agent("support", model=script.model, instructions=instructions, tools=Shop().tools, retry=AT_ONCE)
    run = engine.run(agent, context={"languages": ["Welsh"]})
    engine.load(agent)
    engine.decide("abe", "approve")
    assert (output(engine.work(run)), prompts(script)) == ("Done.", ["Speak Welsh. Call 1."] * 3)
    assert [state_at(run, number).instructions for number in (1, 2, 3)] == ["Speak Welsh. Call 1."] * 3


def test_a_new_function_picks_up_a_waiting_run(engine):
    async def kind(context):
        return "Be kind."

    script, shop = Script(REFUND, "Done."), Shop()
    run = engine.run(Agent("support", model=script.model, instructions=lambda context: "Be brief.", tools=shop.tools))
    engine.load(Agent("support", model=script.model, instructions=kind, tools=shop.tools))
    engine.decide("abe", "approve")
    engine.work(run)
    assert prompts(script) == [state_at(run, number).instructions for number in (1, 3)] == ["Be brief.", "Be kind."]


@pytest.mark.parametrize(("given", "words"), [({}, "raised KeyError: 'text'"), ({"text": None}, "must return text")])
def test_one_that_gives_no_text_fails_the_run_until_it_is_mended(engine, given, words):
    script, given = Script("Hello."), dict(given)
    run = engine.run(Agent("chat", model=script.model, instructions=lambda context: given["text"]))
    assert (run.state, words in history(run).stop.data["error"], script.requests) == ("failed", True, [])
    given["text"] = "Be brief."
    operating.resume(engine.cast.opal, run.id, operating.ResumeOptions(), BACKENDS)
    assert (output(engine.work(run)), prompts(script)) == ("Hello.", ["Be brief."])


def test_a_forks_own_prompt_replaces_it(engine):
    script = Script("Hello.")
    run = engine.run(Agent("chat", model=script.model, instructions=lambda context: "Be brief."))
    fork = engine.work(forking.fork(engine.cast.opal, run.id, forking.ForkOptions(step=1, instructions="Be kind.")))
    assert (prompts(script), state_at(fork, 1).instructions) == (["Be brief.", "Be kind."], "Be kind.")


def test_a_requester_cannot_read_it_from_the_events(engine, api):
    run = engine.run(Agent("chat", model=Script("Hello.").model, instructions=lambda context: "Offer 5% at most."))
    events = str(api("rae").items(f"/runs/{run.id}/events"))
    assert ("Hello." in events, "Offer 5%" in events) == (True, False)


@pytest.mark.parametrize("instructions", [lambda: "Be brief.", lambda context, more: "", 7])
def test_what_cannot_be_called_with_the_context_is_refused(instructions):
    with pytest.raises(DefinitionError, match="context"):
        Agent("chat", model=Script().model, instructions=instructions)
