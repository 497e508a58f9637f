"""The whole loop against each provider's real SDK. The fixture fails a test in which a stand-in refuses a request."""

from itertools import product

import pytest
from pydantic import BaseModel

from runs.control import forking
from sayso import Agent, Retry
from tests.support.engine import ALLOW_ALL, output
from tests.support.providers import KINDS
from tests.support.providers.server import Call, dumps, outage
from tests.support.shop import Shop

ONCE = Retry(attempts=1, delay=0)
LOOK = Call("get_order", order_id="A1")
THINKING = {"thinking": "low"}


class Verdict(BaseModel):
    score: int


def refund(amount):
    return Call("refund", order_id="A1", amount=amount)


@pytest.mark.parametrize("settings", [{}, THINKING], ids=["plain", "thinking"])
def test_an_approval_an_edit_a_rejection_and_a_second_turn(engine, provider, settings):
    shop = Shop()
    provider.script(["Let me look.", LOOK, refund(5)], refund(9), refund(7), "Refunded 8.", "You are welcome.")
    agent = Agent("support", model=provider.model(), instructions="Be brief.", tools=shop.tools, settings=settings)
    run = engine.run(agent)
    for decision, answer in [
        ("approve", {}),
        ("edit", {"args": {"order_id": "A1", "amount": 3}}),
        ("reject", {"reason": "Enough."}),
    ]:
        engine.decide("abe", decision, **answer)
        engine.work()
    second = engine.work(engine.start(agent, "Thanks.", continues=run.id))

    assert (output(run), output(second), shop.amounts) == ("Refunded 8.", "You are welcome.", [5, 3])
    assert [each.get("status") for each in provider.told[1:]] == [None, "ran_with_edited_arguments", "rejected"]
    assert provider.prefix_changes == 0


@pytest.mark.parametrize("settings", [{}, THINKING], ids=["plain", "thinking"])
def test_typed_output_with_a_correction_and_a_second_turn(engine, provider, settings):
    early = [Call("final_result", score=0), LOOK]
    provider.script(early, *(Call("final_result", score=score) for score in ("high", 7, 8)))
    agent = Agent("judge", model=provider.model(), tools=Shop().tools, output=Verdict, settings=settings)
    run = engine.run(agent)
    second = engine.work(engine.start(agent, "Again.", continues=run.id))

    assert (output(run), output(second), provider.prefix_changes) == ({"score": 7}, {"score": 8}, 0)
    assert ["Received" in str(each) for each in provider.told] == [True, False, True, True]
    assert "That answer is not valid" in dumps(provider.requests[2])


@pytest.mark.parametrize("settings", [{}, THINKING], ids=["plain", "thinking"])
def test_a_trimmed_conversation(engine, provider, settings):
    shop = Shop()
    provider.script(*[["I will do it. " * 20, LOOK, refund(n)] for n in range(1, 9)], "Done.")
    agent = Agent("support", model=provider.model(), tools=shop.tools, window=900, settings=settings)
    assert (output(engine.run(agent, policies=ALLOW_ALL)), shop.amounts) == ("Done.", list(range(1, 9)))
    assert "Sayso has left out" in dumps(provider.requests[-1])


@pytest.mark.parametrize(("first", "second"), list(product(KINDS, KINDS)))
def test_a_fallback_takes_over_in_the_middle_of_a_turn_and_hands_back(engine, stand_in, first, second):
    shop, main, spare = Shop(), stand_in(first), stand_in(second, 2)
    main.script(["Let me look.", LOOK], outage(), Call("final_result", score="high"), outage(), outage())
    spare.script([LOOK, refund(5)], Call("final_result", score=7), Call("final_result", score=8))
    options = {"tools": shop.tools, "output": Verdict, "retry": ONCE, "settings": THINKING}
    agent = Agent("support", model=main.model(), fallback_model=spare.model(), **options)
    run = engine.run(agent, policies=ALLOW_ALL)
    again = engine.work(engine.start(agent, "Again.", continues=run.id))

    assert (output(run), output(again), shop.amounts, run.flags) == ({"score": 7}, {"score": 8}, [5], "degraded")
    assert {"refunded": 5} in main.told


def test_a_fork_of_a_second_turn(engine, provider):
    provider.script(LOOK, Call("final_result", score=1), LOOK, *(Call("final_result", score=n) for n in (2, 3)))
    agent = Agent("judge", model=provider.model(), tools=Shop().tools, output=Verdict, settings=THINKING)
    second = engine.work(engine.start(agent, "Again.", continues=engine.run(agent).id))
    fork = forking.fork(engine.cast.opal, second.id, forking.ForkOptions(step=3))
    assert output(engine.work(fork)) == {"score": 3}
