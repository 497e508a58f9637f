"""Asking for changes, and putting a call to a person again after it was turned down."""

import pytest

from runs.history import MAX_REVISIONS
from sayso import Agent, Rejected, workflow
from sayso.exceptions import Conflict, Invalid
from tests.support.engine import ALLOW_ALL, Script, call, events, output
from tests.support.shop import Shop

REFUND, OTHER = call("refund", order_id="A1", amount=5), call("refund", order_id="B2", amount=7)
FINANCE = "policies: [{name: money, tools: [refund], then: ask, approvers: [finance]}]"


def chat(engine, *replies, policies=None, children=False):
    shop, script = Shop(), Script(*replies, "Done.")
    agent = Agent("support", model=script.model, tools=[shop.refund, *[shop.goodwill] * children])
    shop.agent, shop.script, shop.run = agent, script, engine.run(agent, policies=policies)
    return shop


def answer(engine, decision, who="fay", reason="Fix it first."):
    approval = engine.decide(who, decision, reason=reason)
    engine.work()
    return approval


def test_the_model_is_told_what_to_change_and_may_propose_the_very_same_call(engine):
    shop = chat(engine, REFUND, REFUND)
    first = answer(engine, "revise")
    [told], [again] = shop.script.told, engine.pending()
    assert (told["status"], told["reason"], shop.amounts) == ("changes_requested", "Fix it first.", [])
    assert again.shown["follows"] == first.id
    answer(engine, "approve")
    assert (shop.amounts, engine.work(shop.run).flags) == ([5], "")


@pytest.mark.full
def test_a_run_that_ends_without_another_try_is_flagged(engine):
    shop = chat(engine, REFUND)
    answer(engine, "revise")
    assert engine.work(shop.run).flags == "write_rejected"


@pytest.mark.parametrize(("decision", "revise"), [("revise", True), ("reject", False)])
def test_a_workflow_can_tell_a_request_for_changes_from_a_rejection(engine, decision, revise):
    shop = Shop()

    @workflow
    def careful(ctx, input):
        try:
            ctx.call(shop.refund, order_id="A1", amount=5)
        except Rejected as no:
            return [no.revise, no.by, no.reason]

    run = engine.run(careful)
    answer(engine, decision)
    assert output(run) == [revise, "fay", "Fix it first."]


def test_a_request_for_changes_must_say_what_to_change(engine):
    chat(engine, REFUND)
    with pytest.raises(Invalid, match="Say what should change"):
        engine.decide("fay", "revise", reason=" \n")
    assert len(engine.pending()) == 1


def test_one_request_for_changes_ends_a_quorum_and_no_vote_carries_over(engine):
    shop = chat(engine, REFUND, REFUND, policies=FINANCE.replace("]}]", "], quorum: 2}]"))
    [first] = engine.pending()
    engine.decide("fin", "approve")
    answer(engine, "revise")
    with pytest.raises(Conflict, match="already sent back for changes"):
        engine.decide("fin", "approve", first)
    assert (answer(engine, "approve").state, shop.amounts) == ("pending", [])


def test_an_approver_may_ask_for_changes_after_all_until_the_call_starts(engine):
    shop = chat(engine, REFUND)
    [detail] = engine.pending()
    engine.decide("fay", "approve")
    engine.decide("fay", "revise", detail, reason="Wait.")
    engine.work()
    assert (shop.script.told[0]["status"], shop.amounts) == ("changes_requested", [])


def test_the_same_call_goes_to_the_same_people_although_a_policy_now_allows_it(engine):
    shop = chat(engine, REFUND, REFUND, REFUND, policies=FINANCE)
    engine.set_policies(ALLOW_ALL)
    answer(engine, "revise")
    [again] = engine.pending()
    assert (again.approval.group_list, shop.amounts) == (["finance"], [])
    answer(engine, "approve")
    assert (shop.amounts, engine.pending()) == ([5, 5], [])  # Once approved, it is the policy's again.


@pytest.mark.full
def test_a_changed_call_meets_the_policies_like_any_other(engine):
    shop = chat(engine, REFUND, OTHER)
    engine.set_policies(ALLOW_ALL)
    answer(engine, "revise")
    assert shop.amounts == [7]


@pytest.mark.full
def test_a_model_that_only_repeats_itself_is_paused_as_a_loop(engine):
    shop = chat(engine, *[REFUND] * 9)
    while engine.pending():
        answer(engine, "revise")
    assert engine.work(shop.run).reason == "loop"


def test_a_call_that_keeps_being_sent_back_stops_being_put_to_people(engine):
    shop = chat(engine, *([call(f"busy_{number}"), REFUND] for number in range(MAX_REVISIONS + 1)))
    for number in range(MAX_REVISIONS):
        answer(engine, "revise", reason=f"Try {number}.")
    assert (engine.pending(), events(shop.run, "call.refused")[-1].data["cause"]) == ([], "repeat")


@pytest.mark.full
def test_each_try_in_a_batch_follows_the_request_that_it_is_most_like(engine):
    chat(engine, [REFUND, OTHER], [call("refund", order_id="B2", amount=1), call("refund", order_id="A1", amount=2)])
    sent_back = [engine.decide("fay", "revise", each, reason="Less.").id for each in engine.pending()]
    engine.work()
    assert [each.shown["follows"] for each in engine.pending()] == sent_back[::-1]


@pytest.mark.full
def test_a_request_that_was_answered_is_not_shown_with_later_calls(engine):
    chat(engine, REFUND, OTHER, call("refund", order_id="A1", amount=9))
    answer(engine, "revise")
    answer(engine, "approve")
    assert "follows" not in engine.pending()[0].shown


def test_a_rejected_call_is_asked_again_once_something_else_was_approved(engine):
    shop = chat(engine, REFUND, REFUND, OTHER, REFUND, REFUND)
    rejected = answer(engine, "reject")
    answer(engine, "approve")
    assert engine.pending()[0].shown["follows"] == rejected.id
    answer(engine, "reject")
    causes = [each.data["cause"] for each in events(shop.run, "call.refused")]
    assert (causes, shop.amounts) == (["person", "repeat", "person", "repeat"], [7])


def test_what_a_policy_allowed_meanwhile_neither_lifts_a_rejection_nor_lets_the_call_run(engine):
    shop = chat(engine, REFUND, OTHER, REFUND)
    engine.set_policies(ALLOW_ALL)
    answer(engine, "reject")
    assert (shop.amounts, engine.pending(), shop.script.told[2]["status"]) == ([7], [], "rejected")


@pytest.mark.full
def test_an_approval_in_a_child_lifts_its_parents_rejection(engine):
    shop = chat(engine, OTHER, call("goodwill", input="Go"), OTHER, children=True)
    answer(engine, "reject")
    answer(engine, "approve")
    assert [each.approval.run_id for each in engine.pending()] == [shop.run.id]


def test_a_child_cannot_run_unasked_what_its_parent_was_refused(engine):
    shop = chat(engine, REFUND, call("goodwill", input="Go"), children=True)
    engine.set_policies(ALLOW_ALL)
    answer(engine, "reject")
    assert (len(engine.pending()), shop.amounts) == (1, [])


@pytest.mark.full
def test_an_approval_in_the_next_turn_lifts_the_rejection_of_a_stopped_one(engine):
    shop = chat(engine, REFUND, REFUND, OTHER, REFUND)
    engine.decide("fay", "reject")
    engine.work(later := engine.start(shop.agent, continues=shop.run.id, if_waiting="interrupt"))
    answer(engine, "approve")
    assert (events(later, "call.refused")[0].data["cause"], engine.pending()[0].shown["args"]["amount"]) == (
        "repeat",
        5,
    )
