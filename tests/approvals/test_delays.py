"""A policy's `delay`: the window in which a cleared call can still be stopped."""

import pytest

from approvals import delays
from approvals.answering.deciding import Answer, decide
from approvals.answering.granting import GrantRequest
from approvals.gate import BACKENDS
from approvals.models import Approval, DelayedCall, LimitUse
from approvals.policies import files, matching
from approvals.policies.rules import CallFacts
from runs import holds
from runs.control import operating
from runs.models import BusinessKey
from sayso import Agent, Retryable, workflow
from sayso.exceptions import Conflict, NotFound
from tests.support.engine import ALLOW_ALL, Script, at, call, events, in_thread, output
from tests.support.shop import AT_ONCE, Shop

ALLOW = "policies: [{name: slow, tools: [refund], then: allow, delay: 60s}]"
ASK = "policies: [{name: slow, tools: [refund], then: ask, approvers: [finance], delay: 60s}]"
REFUND, OTHER = call("refund", order_id="A1", amount=5), call("refund", order_id="B2", amount=7)


def delayed(engine, policies=ALLOW, **options):
    """Return a shop whose refund, step 2 of `shop.run`, has just begun its window."""
    shop = Shop(**options)
    shop.run = engine.run(shop.goodwill, policies=policies)
    if engine.pending():
        engine.decide("fay", "approve")
        engine.work(shop.run)
    return shop


def chat(engine, *replies, policies=ALLOW):
    shop, script = Shop(), Script(*replies, "Done.")
    shop.agent, shop.script = Agent("support", model=script.model, tools=[shop.refund]), script
    shop.run = engine.run(shop.agent, policies=policies)
    return shop


def listed(engine, who="opal"):
    return [each.step for each in delays.delayed_calls(getattr(engine.cast, who))]


@pytest.mark.parametrize("policies", [pytest.param(ALLOW, marks=pytest.mark.full), ASK], ids=["allow", "ask"])
def test_a_cleared_call_waits_without_a_worker_and_then_runs(engine, policies):
    shop = delayed(engine, policies)
    engine.after(shop.run, seconds=55)
    assert (shop.run.reason, shop.run.leased, shop.keys, listed(engine)) == ("delay", False, [], [2])
    assert (output(engine.after(shop.run, seconds=5)), shop.amounts) == ({"refunded": 5}, [5])
    assert (events(shop.run, "call.intended")[0].data["delayed"], listed(engine)) == (60, [])
    engine.work()
    assert not DelayedCall.objects.exists()


@pytest.mark.parametrize(
    ("policies", "states"),
    [pytest.param(ALLOW, [], marks=pytest.mark.full), (ASK, ["withdrawn"])],
    ids=["allow", "ask"],
)
def test_a_stopped_call_never_runs_and_its_workflow_is_told_at_once(engine, policies, states):
    shop = delayed(engine, policies)
    delays.stop(engine.cast.opal, shop.run.id, 2, " Wrong order. ")
    assert output(engine.work(shop.run)) == "Rejected by opal: Wrong order."
    engine.after(seconds=61)
    assert (shop.keys, shop.run.flags, [each.state for each in Approval.objects.all()]) == (
        [],
        "write_rejected",
        states,
    )
    with pytest.raises(Conflict, match="opal has already stopped"):
        delays.stop(engine.cast.rae, shop.run.id, 2)


@pytest.mark.parametrize(
    ("policies", "who", "refusal"),
    [
        (ALLOW, "rae", None),
        pytest.param(ALLOW, "abe", NotFound, marks=pytest.mark.full),
        (ASK, "fin", None),
        (ASK, "abe", NotFound),
    ],
)
def test_who_may_stop_a_call(engine, policies, who, refusal):
    shop = delayed(engine, policies)
    assert listed(engine, who) == ([] if refusal else [2])
    if refusal:
        with pytest.raises(refusal):
            delays.stop(getattr(engine.cast, who), shop.run.id, 2)
    else:
        delays.stop(getattr(engine.cast, who), shop.run.id, 2)
    engine.after(seconds=61)
    assert shop.amounts == ([5] if refusal else [])


@pytest.mark.full
def test_a_call_that_waits_for_a_decision_cannot_be_stopped(engine):
    run = engine.run(Shop().goodwill, policies=ASK)
    with pytest.raises(Conflict, match="reject it instead"):
        delays.stop(engine.cast.fay, run.id, 2)


@pytest.mark.both_databases
def test_a_stop_that_comes_after_the_last_check_and_before_the_intent_wins(engine):
    shop = delayed(engine)
    with at("before:call.intended", lambda: in_thread(delays.stop, engine.cast.opal, shop.run.id, 2).result()):
        engine.after(seconds=61)
    assert (shop.keys, output(shop.run)) == ([], "Rejected by opal: ")


@pytest.mark.parametrize("tool", ["refund", pytest.param("get_order", marks=pytest.mark.full)])
def test_a_stop_that_comes_once_the_call_has_begun_is_told_so(engine, tool):
    shop, stops = delayed(engine, ALLOW.replace("refund", tool)), []
    step = listed(engine)[0]
    with at(
        "before:tool", lambda: stops.append(in_thread(delays.stop, engine.cast.opal, shop.run.id, step).exception())
    ):
        engine.after(seconds=61)
    assert ("too late" in str(stops[0]), events(shop.run, "call.refused"), shop.reads) == (True, [], 1)


def test_a_crash_neither_restarts_nor_skips_the_window(engine):
    shop = Shop()
    engine.load(shop.goodwill, policies=ALLOW)
    run = engine.start(shop.goodwill)
    engine.crash("after:call.delayed")
    assert (engine.work(run).reason, shop.keys) == ("delay", [])
    engine.after(seconds=50)
    assert (shop.amounts, len(events(run, "call.delayed"))) == ([5], 1)


@pytest.mark.full
def test_a_retry_has_no_second_window(engine):
    shop = delayed(engine, retry=AT_ONCE)
    shop.faults = [Retryable("busy")]
    engine.after(seconds=60)
    assert (len(shop.keys), shop.amounts) == (2, [5])


def test_a_policy_that_denies_it_by_then_refuses_it(engine):
    shop = delayed(engine)
    engine.set_policies("policies: [{name: never, then: deny}]")
    assert ("denies" in output(engine.after(shop.run, seconds=60)), shop.keys) == (True, [])


@pytest.mark.parametrize(
    "policies", [ALLOW_ALL, pytest.param(ALLOW.replace("60s", "1h"), marks=pytest.mark.full)], ids=["removed", "longer"]
)
def test_a_window_keeps_the_end_that_people_were_shown(engine, policies):
    shop = delayed(engine)
    engine.set_policies(policies)
    operating.pause(engine.cast.opal, shop.run.id, BACKENDS)
    operating.resume(engine.cast.opal, shop.run.id, operating.ResumeOptions(), BACKENDS)
    engine.after(seconds=30)
    assert shop.keys == []
    engine.after(seconds=30)
    assert shop.amounts == [5]


@pytest.mark.full
def test_a_hold_keeps_it_waiting_past_its_time_and_it_can_still_be_stopped(engine):
    shop = delayed(engine)
    holds.hold(engine.cast.opal, "refund")
    assert (engine.after(shop.run, seconds=61).reason, listed(engine)) == ("hold", [2])
    delays.stop(engine.cast.opal, shop.run.id, 2)
    assert (output(engine.work(shop.run)), shop.keys) == ("Rejected by opal: ", [])


def test_an_approved_call_whose_facts_changed_meanwhile_is_asked_again(engine):
    shop = delayed(engine, ASK)
    shop.paid["A1"] = 900
    engine.after(seconds=60)
    assert (len(engine.pending()), listed(engine), shop.keys) == (1, [], [])
    engine.decide("fay", "approve")
    engine.work()
    assert (listed(engine), shop.keys) == ([2], [])


@pytest.mark.full
def test_an_allowed_call_whose_facts_keep_changing_gets_one_more_window(engine):
    shop = delayed(engine)
    for waiting in ([2], []):
        shop.paid["A1"] -= 1
        engine.after(seconds=60)
        assert listed(engine) == waiting
    assert shop.amounts == [5]


def test_an_approval_does_not_age_while_the_call_is_delayed(engine):
    shop = delayed(engine, ASK.replace("delay: 60s", "delay: 2h, timeout: 1h"))
    engine.after(hours=2)
    assert shop.amounts == [5]


@pytest.mark.full
def test_taking_an_approval_back_ends_the_window_at_once(engine):
    delayed(engine, ASK)

    decide(engine.cast.fay, Approval.objects.get().id, Answer("retract"))
    engine.work()
    assert (listed(engine), len(engine.pending())) == ([], 1)


def test_limits_and_business_keys_are_taken_only_with_the_intent(engine):
    shop = delayed(engine, ALLOW.replace("}]", ", limit: {max: 1, window: 1h}}]"), key=lambda args: args["amount"])
    engine.work(engine.start(shop.goodwill, 7))
    assert (LimitUse.objects.count(), BusinessKey.objects.count(), listed(engine)) == (0, 0, [2, 2])
    engine.after(seconds=60)
    assert (shop.amounts, len(engine.pending())) == ([5], 1)


def test_a_cancelled_runs_call_leaves_the_list_and_never_runs(engine):
    shop = delayed(engine)
    operating.cancel(engine.cast.opal, shop.run.id, BACKENDS)
    assert listed(engine) == []
    engine.after(seconds=61)
    with pytest.raises(Conflict, match="did not run"):
        delays.stop(engine.cast.opal, shop.run.id, 2)
    assert shop.keys == []


@pytest.mark.full
def test_a_turn_that_interrupts_ends_the_window(engine):
    shop = chat(engine, REFUND)
    engine.work(engine.start(shop.agent, continues=shop.run.id, if_waiting="interrupt"))
    engine.after(seconds=61)
    assert (shop.script.told[0]["status"], shop.keys) == ("not_run", [])


@pytest.mark.parametrize("policies", [pytest.param(ALLOW, marks=pytest.mark.full), ASK], ids=["allow", "ask"])
def test_the_windows_of_one_reply_run_side_by_side(engine, policies):
    shop = chat(engine, [REFUND, OTHER], policies=policies)
    for each in engine.pending():
        engine.decide("fay", "approve", each)
    engine.work()
    assert listed(engine) == [2, 3]
    engine.after(seconds=60)
    assert shop.amounts == [5, 7]


@pytest.mark.full
def test_one_call_of_a_batch_is_stopped_and_the_others_run_together(engine):
    shop = Shop()
    shop.paid["C3"] = 9

    @workflow
    def several(ctx, input):
        ends = ctx.call_all(shop.refund, [{"order_id": order, "amount": 1} for order in shop.paid])
        return [type(each).__name__ for each in ends]

    run = engine.run(several, policies=ALLOW)
    delays.stop(engine.cast.rae, run.id, 2)
    assert output(engine.after(run, seconds=60)) == ["dict", "Rejected", "dict"]


def test_a_model_cannot_outwait_a_stop_by_asking_again(engine):
    shop = chat(engine, REFUND, REFUND, "It was stopped.", REFUND)
    delays.stop(engine.cast.opal, shop.run.id, 2, "No.")
    engine.after(seconds=61)
    assert ["stopped" in shop.script.told[0]["message"], shop.script.told[1]["status"]] == [True, "rejected"]
    engine.work(engine.start(shop.agent, continues=shop.run.id))
    engine.after(seconds=61)
    assert (len(engine.pending()), shop.keys) == (1, [])


@pytest.mark.parametrize("first", ["allow", "ask"])
def test_the_longest_delay_wins_among_policies_that_may_match(first):
    rules = files.parse(
        f"policies: [{{name: a, when: args.x > 1, then: {first}, delay: 5m}}, {{name: b, then: allow, delay: 1m}}]"
    )
    assert matching.match(rules, CallFacts(agent="x", tool="refund", effect="write", args={})).delay == 300


def test_a_call_under_a_grant_is_delayed_too_and_once_stopped_needs_a_person(engine):
    offered = ASK.replace("delay", "grants: {calls: 5, time: 1h}, delay")
    shop = chat(engine, REFUND, OTHER, "It was stopped.", OTHER, policies=offered)
    engine.decide("fay", "approve", grant=GrantRequest(calls=5, seconds=3600))
    engine.work()
    engine.after(seconds=60)
    delays.stop(engine.cast.fay, shop.run.id, 4)
    engine.work(engine.start(shop.agent, continues=shop.run.id))
    engine.after(seconds=61)
    assert (shop.amounts, len(engine.pending())) == ([5], 1)
