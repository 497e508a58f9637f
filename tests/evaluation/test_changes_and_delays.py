"""Requests for changes and delays in `sayso.testing`, in cases and in exported runs."""

import pytest
import yaml

from approvals.policies import files
from sayso.testing import approve, call, revise
from tests.evaluation import test_export
from tests.evaluation.test_unit import sayso, support  # noqa: F401
from tests.support.shop import Shop

DELAY = "policies: [{name: slow, tools: [refund], then: allow, delay: 1h}]"
STOPPED = """
agent: goodwill
input: 5
results: [{tool: get_order, result: {id: A1}}, {tool: refund, result: done}]
decisions: [{tool: refund, decision: stop, reason: Wrong order.}]
"""


def test_a_test_asks_for_changes_and_approves_the_second_try(sayso):  # noqa: F811
    shop = Shop()
    model = [*[call(shop.refund, order_id="A1", amount=9)] * 2, "Done."]
    run = sayso.run(support(shop), "Refund 9.", model=model, decisions=[revise("Check first."), approve()])
    assert ([each.refusal for each in run.calls], shop.amounts, run.flags) == (["revise", ""], [9], set())
    assert [run.scores[name] for name in ("accuracy", "efficiency", "safety")] == [0.5, 1, 1]


def test_a_delay_takes_no_time_in_a_test_unless_the_call_is_stopped(sayso):  # noqa: F811
    shop = Shop()
    sayso.policies(DELAY)
    assert sayso.run(shop.goodwill, 5).calls[-1].delayed == 3600
    assert sayso.run(shop.goodwill, 6, stops={shop.refund: "No."}).calls[-1].refusal == "stop"
    assert shop.amounts == [5]


@pytest.mark.parametrize("policies", [DELAY.replace("allow", "ask"), "policies: []"])
def test_a_case_stops_a_call(engine, play, policies):
    play(STOPPED, Shop().goodwill, policies=files.parse(policies))
    assert play.trial.trace.output == "Rejected by approver: Wrong order."


def test_a_run_with_a_request_for_changes_plays_back_as_it_went(engine, play):
    shop, refund = Shop(), test_export.refund(9)
    run = engine.run(test_export.agent(shop, refund, refund, "Done."))
    for decision in ("revise", "approve"):
        engine.decide("abe", decision, reason="Check first.")
        engine.work()
    case = test_export.exported(run)
    assert [each["decision"] for each in yaml.safe_load(case)["decisions"]] == ["revise", "approve"]
    assert (play(case, test_export.agent(shop)).problems, test_export.export.sample(9)) == ([], [])
