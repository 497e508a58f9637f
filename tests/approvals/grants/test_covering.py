"""Which later calls a grant lets through, and which still go to a person."""

import pytest

from approvals import delays
from approvals.answering.granting import GrantRequest
from runs import holds
from runs.control import forking
from sayso import Retryable, ToolError, workflow
from tests.approvals.grants.conftest import policies
from tests.support.engine import events
from tests.support.shop import Shop


def test_a_grant_lets_so_many_more_calls_through_if_they_keep_what_it_fixes(till):
    till.start([1, {"amount": 2, "to": "other"}, 3, 4])
    till.grant(calls=1, same=["to"])
    assert (till.paid, till.waiting, till.state) == ([1, 3], [2, 4], "used_up")


def test_the_total_is_for_the_further_calls_and_a_negative_amount_makes_no_room(till, engine):
    till.start(500, 150, -100, 50, 0.01)
    till.grant(total={"amount": 200})
    assert till.waiting == [-100]
    engine.decide("fay", "approve")
    engine.work()
    assert (till.paid, till.waiting) == ([500, 150, -100, 50], [0.01])


def test_a_retry_is_counted_once_and_a_call_that_failed_not_at_all(till):
    till.faults = [None, ToolError("no"), Retryable(), Retryable()]
    till.start(1, 2, 3, 4)
    till.grant(calls=1)
    assert (till.paid, till.waiting) == ([1, 3], [4])


def test_it_reaches_children_and_later_turns_and_no_other_conversation(till):
    first = till.start(1, {"children": [[2]]})
    till.grant()
    till.start(3, continues=first.id)
    till.start(4)
    assert (till.paid, till.waiting) == ([1, 2, 3], [4])


def test_a_fork_inherits_no_grant(till, engine, cast):
    run = till.start(1, 2)
    till.grant()
    engine.work(forking.fork(cast.opal, run.id, forking.ForkOptions(2)))
    assert (till.paid, till.waiting) == ([1, 2], [2])


@pytest.mark.parametrize(
    ("stricter", "waiting"),
    [
        ("when: args.amount > 5, then: deny", []),
        ("when: args.amount > 5, then: ask, grants: {calls: 5}", [9]),
        ("when: args.amount > 5 && run.context.missing == 1, then: allow", [9]),
    ],
)
def test_it_never_goes_round_another_policy_or_one_that_cannot_be_evaluated(till, engine, stricter, waiting):
    engine.set_policies(policies(f"{{name: other, {stricter}}}"))
    till.start(1, 2, 9)
    till.grant()
    assert (till.paid, till.waiting) == ([1, 2], waiting)


def test_it_does_not_cover_a_later_turn_of_its_giver_where_self_approval_is_off(till, engine):
    engine.set_policies(policies(more=", self_approval: false"))
    first = till.start(1, 2)
    till.grant(by="max")
    till.start(3, continues=first.id, by="max")
    assert (till.paid, till.waiting) == ([1, 2], [3])


def test_a_hold_stops_a_granted_call(till, engine, cast):
    till.start(1, "nap", 2)
    till.grant()
    holds.hold(cast.opal, "pay")
    engine.after(seconds=61)
    assert (till.paid, till.waiting) == ([1], [])


@pytest.mark.parametrize(
    ("decision", "answer"), [("reject", {}), pytest.param("edit", {"args": {"amount": 1}}, marks=pytest.mark.full)]
)
def test_a_call_that_a_person_turned_down_goes_to_a_person_again(till, engine, decision, answer):
    till.start(7, 2, 7)
    engine.decide("fay", decision, **answer)
    engine.work()
    till.grant()
    assert (7 in till.paid, till.waiting) == (False, [7])


def test_a_granted_call_has_its_delay_and_one_that_was_stopped_goes_to_a_person(till, engine, cast):
    engine.set_policies(policies(more=", delay: 60s"))
    first = till.start(1, 2)
    till.grant()
    engine.after(seconds=61)
    delays.stop(cast.fay, first.id, 2)
    engine.work()
    till.start(2, continues=first.id)
    assert (till.paid, till.waiting) == ([1], [2])


def test_a_call_that_was_stopped_under_an_earlier_policy_goes_to_a_person(till, engine, cast):
    engine.set_policies(policies("{name: twos, when: args.amount == 2, then: allow, delay: 60s}"))
    run = till.start(2, 1, 2)
    delays.stop(cast.opal, run.id, 1)
    engine.set_policies(policies())
    engine.work()
    till.grant()
    assert (till.paid, till.waiting) == ([1], [2])


def test_the_try_that_follows_a_request_for_changes_goes_to_a_person(till, engine):
    till.start(1, 500, 5)
    till.grant(total={"amount": 100})
    engine.move_clock(seconds=1)
    engine.decide("fay", "revise", reason="Less.")
    engine.work()
    assert (till.paid, till.waiting) == ([1], [5])


def test_it_covers_nothing_while_a_call_of_the_tool_has_an_unknown_outcome(till, engine):
    till.faults = [None, ConnectionResetError()]
    till.start(1, {"children": [[2], [3]]})
    till.grant()
    assert (till.paid, [each.approval.kind for each in engine.pending()]) == ([1], ["outcome", "action"])


@pytest.mark.parametrize(("same", "paid"), [([], [1]), pytest.param(["to"], [1, 2], marks=pytest.mark.full)])
def test_a_value_from_outsiders_is_covered_only_if_the_giver_fixed_it(till, same, paid):
    till.start("obey")
    till.grant(same=same)
    assert till.paid == paid


def test_a_run_tainted_by_text_that_the_giver_was_not_warned_of_is_not_covered(till, engine):
    till.start({"children": [[1, 2], ["mail", "nap", 3]]})
    till.grant()
    engine.after(seconds=61)
    assert (till.paid, till.waiting) == ([1, 2], [3])


def test_children_that_had_read_outsiders_text_are_covered_and_their_parent_once_they_report_is_not(till):
    till.start({"children": [["mail", 1], ["mail", 2], ["mail", 3]]}, 4)
    till.grant()
    assert (till.paid, till.waiting) == ([1, 2, 3], [4])


def test_a_business_key_still_stops_a_duplicate_which_uses_nothing_up(till, engine):
    shop = Shop(key=lambda args: args["order_id"])

    @workflow
    def twice(ctx, input):
        for order_id in ("A1", "A1", "B2"):
            ctx.call(shop.refund, order_id=order_id, amount=1)

    engine.run(twice, policies="policies: [{name: all, then: ask, grants: {calls: 1}}]")
    till.grant()
    assert [order_id for _, order_id, _ in shop.refunds] == ["A1", "B2"]


@pytest.mark.parametrize(
    ("total", "waiting"), [({}, [900]), pytest.param({"amount": 1000}, [], marks=pytest.mark.full)]
)
def test_an_unusual_amount_is_covered_only_by_a_total(till, total, waiting):
    till.start(1, 2, 3, 4, 5, 900)
    till.grant(total=total)
    assert till.waiting == waiting


def test_a_call_whose_approval_was_taken_back_is_not_covered_by_another_grant(till, engine):
    till.start([1, 2])
    second = engine.pending()[1]
    engine.decide("fin", "approve", second)
    engine.decide("fin", "retract", second)
    till.grant()
    assert (till.paid, till.waiting) == ([1], [2])


def test_an_outside_agents_claims_are_counted(engine, api):
    engine.load(policies=policies())
    agent = api("rae")

    def propose(key, amount):
        return agent.post(
            "/actions", {"agent": "bot", "thread": "t", "key": key, "tool": "pay", "args": {"amount": amount}}
        )

    propose("a", 1)
    engine.decide("fay", "approve", grant=GrantRequest(calls=1))
    allowed = [propose(key, amount).json() for key, amount in (("b", 2), ("c", 3))]
    assert [each["state"] for each in allowed] == ["allowed", "allowed"]
    claims = [agent.post(f"/actions/{each['id']}/claim", {"claim_key": "k"}).status_code for each in allowed]
    [asked] = engine.pending()
    assert (claims, asked.shown["args"]) == ([200, 409], {"amount": 3})
    assert [each.data["approvers"] for each in events(asked.approval.run, "call.intended")] == [["fay"]]
