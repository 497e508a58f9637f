import pytest

from approvals.answering import deadlines
from sayso import Agent
from sayso.exceptions import Conflict, Forbidden
from tests.support.engine import Script, call, events, notices, output, together
from tests.support.shop import Shop

pytestmark = pytest.mark.on_postgresql


def asking(options):
    return f"policies: [{{name: asks, tools: [refund], then: ask, {options}}}]"


def test_escalation_adds_approvers_step_by_step_and_their_word_holds(engine):
    shop = Shop()
    steps = "escalate: [{after: 1h, to: [finance]}, {after: 2h, to: [managers]}]"
    run = engine.run(shop.goodwill, policies=asking(f"approvers: [managers], {steps}"))
    with pytest.raises(Forbidden):
        engine.decide("fay", "approve")
    engine.after(minutes=61)
    assert notices("approval.escalated") == [("approval.escalated", "group:finance")]
    engine.after(hours=1)
    engine.decide("fay", "approve")
    assert (engine.work(run).state, shop.amounts, len(events(run, "approval.escalated"))) == ("completed", [5], 2)


def test_a_timeout_rejects_and_the_agent_goes_on(engine):
    shop, script = Shop(), Script(call("refund", order_id="A1", amount=5), "Sorry.")
    run = engine.run(Agent("support", model=script.model, tools=shop.tools), policies=asking("quorum: 2"))
    engine.decide("abe", "approve")
    assert engine.after(run, hours=71).state == "waiting"
    assert (output(engine.after(run, hours=1)), run.flags, shop.keys) == ("Sorry.", "write_rejected", [])
    assert "before its deadline" in script.told[0]["message"]


def test_a_timeout_that_cancels_ends_the_run_and_withdraws_the_rest(engine):
    shop, script = Shop(), Script([call("refund", order_id="A1", amount=amount) for amount in (50, 5)])
    policies = asking("when: args.amount > 9, timeout: 1h, on_timeout: cancel")
    run = engine.run(Agent("support", model=script.model, tools=shop.tools), policies=policies)
    assert (engine.after(run, hours=1).state, shop.keys) == ("cancelled", [])
    assert [each.state for each in run.approvals.order_by("step")] == ["expired", "withdrawn"]


def test_a_decision_past_the_deadline_is_refused_though_no_sweeper_has_run(engine):
    shop = Shop()
    run = engine.run(shop.goodwill, policies=asking("timeout: 90s"))
    engine.move_clock(seconds=90)
    with pytest.raises(Conflict, match="already expired"):
        engine.decide("abe", "approve")
    assert (run.approvals.get().state, engine.work(run).state, shop.keys) == ("expired", "completed", [])


@pytest.mark.both_databases
def test_many_sweepers_fire_a_deadline_once(engine):
    run = engine.run(Shop().goodwill)
    engine.move_clock(days=3)
    assert together(*[deadlines.expire_and_escalate] * 4) == [None] * 4
    assert len(events(run, "call.refused")) == 1
