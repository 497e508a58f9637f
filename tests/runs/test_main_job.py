import pytest

from sayso import Agent
from tests.support.engine import ALLOW_ALL, Script, call, history, output
from tests.support.shop import Shop

pytestmark = pytest.mark.both_databases


def test_a_write_waits_for_approval_and_then_runs_once(engine):
    shop = Shop()
    run = engine.run(shop.goodwill)
    [pending] = engine.pending()
    assert (run.state, run.leased, run.due_at, shop.refunds) == ("waiting", False, None, [])
    assert pending.title == "Refund $5.00 on order A1"
    assert pending.shown["args"] == {"order_id": "A1", "amount": 5.0, "notify": True}
    engine.decide("abe", "approve")
    assert output(engine.work(run)) == {"refunded": 5}
    assert (shop.amounts, shop.reads, run.flags) == ([5], 1, "")


def test_a_policy_lets_a_write_through(engine):
    shop = Shop()
    run = engine.run(shop.goodwill, policies=ALLOW_ALL)
    assert (run.state, shop.amounts, run.steps, run.tool_calls) == ("completed", [5], 2, 2)


def test_a_workflow_is_told_who_rejected_and_why(engine):
    shop = Shop()
    run = engine.run(shop.goodwill)
    engine.decide("abe", "reject", reason="Not today")
    assert output(engine.work(run)) == "Rejected by abe: Not today"
    assert (shop.refunds, run.flags) == ([], "write_rejected")


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 2, 0)])
def test_three_writes_in_one_turn_each_get_their_own_fate(engine, order):
    shop = Shop()
    shop.paid["C3"] = 70
    script = Script([call("refund", order_id=name, amount=10) for name in ("A1", "B2", "C3")], "Done.")
    run = engine.run(Agent("support", model=script.model, tools=shop.tools))
    pending = engine.pending()
    answers = [
        {"decision": "approve"},
        {"decision": "edit", "args": {"order_id": "B2", "amount": 4}, "reason": "Too much"},
        {"decision": "reject", "reason": "Wrong order"},
    ]
    for index in order:
        engine.decide("abe", detail=pending[index], **answers[index])
        engine.work(run)
    assert [refund[1:] for refund in shop.refunds] == [("A1", 10), ("B2", 4)]
    approved, edited, rejected = script.told
    assert approved == {"refunded": 10}
    assert (edited["status"], edited["arguments"]["amount"]) == ("ran_with_edited_arguments", 4)
    assert "Too much" in edited["message"]
    assert (rejected["status"], rejected["reason"]) == ("rejected", "Wrong order")
    assert "A person, abe, refused" in rejected["message"]
    assert (output(run), run.flags, len(script.requests)) == ("Done.", "edited write_rejected", 2)
    assert len({part.tool_call_id for part in script.parts if part.part_kind == "tool-return"}) == 3
    assert [step.state for step in history(run).steps] == ["done", "done", "done", "rejected", "done"]
