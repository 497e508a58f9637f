"""Delays and requests for changes, for an agent that runs elsewhere."""

import pytest

from approvals import delays
from runs import holds
from tests.runs.actions.test_actions import PREVIEW, bot  # noqa: F401
from tests.support.api import problem

ALLOW = "policies: [{name: slow, then: allow, delay: 60s}]"


@pytest.fixture
def agent(bot):  # noqa: F811
    return bot


@pytest.mark.parametrize("then", ["allow", "ask"])
def test_no_claim_is_granted_before_the_time(engine, agent, then):
    engine.set_policies(ALLOW.replace("allow", then))
    action = agent.ask(claim_key="mine", preview=PREVIEW)
    if then == "ask":
        engine.decide("abe", "approve")
    waiting, run = agent.get(action), agent.run(action)
    assert (waiting["state"], run["waiting_on"]["kind"]) == ("pending", "delay")
    assert waiting["delayed_until"] == run["waiting_on"]["until"]
    assert "pending" in problem(agent.claim(action), 409)
    engine.after(seconds=60)
    assert (agent.run(action)["waiting_on"]["kind"], agent.claim(action).status_code) == ("outside", 200)


def test_a_delay_that_is_added_before_the_claim_holds(engine, agent):
    engine.set_policies(ALLOW.replace(", delay: 60s", ""))
    action = agent.ask()
    engine.set_policies(ALLOW)
    assert (action["state"], agent.claim(action).status_code) == ("allowed", 409)


def test_a_call_can_be_stopped_until_it_is_claimed(engine, agent):
    engine.set_policies(ALLOW)
    action = agent.ask()
    engine.after(seconds=60)
    delays.stop(engine.cast.opal, action["run"], 1)
    assert (agent.claim(action).status_code, agent.get(action)["reason"]) == (409, "opal stopped it.")
    assert agent.ask("again")["state"] == "denied"


def test_a_hold_that_outlasts_the_window_keeps_the_call_pending(engine, agent):
    engine.set_policies(ALLOW)
    action = agent.ask()
    holds.hold(engine.cast.opal, "pay_back")
    engine.after(seconds=61)
    assert agent.run(action)["waiting_on"] == {"kind": "hold", "id": "pay_back", "until": None}


def test_a_call_that_was_sent_back_is_put_to_a_person_again(engine, agent):
    first = agent.ask()
    engine.decide("abe", "revise", reason="Less.")
    assert [agent.get(first)[name] for name in ("state", "revise", "reason")] == ["denied", True, "Less."]
    assert (agent.ask("again")["state"], engine.pending()[0].shown["follows"]) == ("pending", first["approval"])


def test_an_approval_in_the_thread_lifts_a_rejection(engine, agent):
    agent.ask()
    engine.decide("abe", "reject")
    assert agent.ask("second")["state"] == "denied"
    agent.ask("fix", tool="mend")
    engine.decide("abe", "approve")
    assert agent.ask("third")["state"] == "pending"
