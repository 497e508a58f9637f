"""Forks, and the state of a run at a step."""

import pytest

from approvals.gate import BACKENDS
from people import accounts
from runs.control import operating
from runs.control.forking import ForkOptions, fork
from runs.models import Event
from runs.selectors.snapshots import state_at
from sayso import Agent, Budget, ToolError, workflow
from sayso.exceptions import Conflict, Forbidden, Invalid
from tests.support.api import problem
from tests.support.engine import ALLOW_ALL, Script, call, history, output
from tests.support.shop import Shop, then_raise

REFUND = call("refund", order_id="A1", amount=5)


def supporting(shop, *replies, **options):
    script = Script(*replies)
    return script, Agent("support", model=script.model, instructions="Be kind.", tools=shop.tools, **options)


@pytest.mark.both_databases
def test_a_fork_keeps_the_earlier_steps_and_asks_before_any_write(engine, api):
    shop = Shop()
    run = engine.run(shop.goodwill, 5, policies=ALLOW_ALL)
    key = {"Idempotency-Key": "once"}
    forked, again = (api("opal").post(f"/runs/{run.id}/fork", {"step": 2}, headers=key).json() for _ in range(2))
    assert (forked["forked_from"], forked["requester"], again["id"]) == (run.id, "rae", forked["id"])
    engine.work()
    [asked] = api("abe").items("/approvals", run=forked["id"])
    assert ("fork" in asked["notes"][0], "forked from has already done" in asked["warnings"][0]) == (True, True)
    assert (shop.reads, shop.amounts) == (1, [5])
    engine.decide("abe", "approve")
    engine.work()
    assert shop.keys == [f"{run.id}-2", f"{forked['id']}-2"]


def test_copied_writes_are_no_executions_and_no_approval_is_inherited(engine, cast):
    shop = Shop()
    script, agent = supporting(shop, REFUND, "Refunded.", "Refunded, dear.")
    run = engine.run(agent)
    engine.decide("abe", "edit", args={"order_id": "A1", "amount": 3})
    engine.work()
    later = engine.work(fork(cast.opal, run.id, ForkOptions(3, input="Be quick.", instructions="Be dear.")))
    assert (output(later), later.flag_list, later.steps, shop.amounts) == ("Refunded, dear.", ["edited"], 3, [3])
    assert (script.told[0]["arguments"]["amount"], script.info.instructions) == (3, "Be dear.")
    assert script.parts[0].content == "Be quick."
    assert Event.objects.filter(type="call.intended").count() == 1

    earlier = engine.work(fork(cast.opal, run.id, ForkOptions(2)))
    assert (earlier.flag_list, engine.pending(earlier)[0].shown["args"]["amount"]) == ([], 5)


def test_a_fork_can_have_another_result_or_model(engine, cast):
    shop = Shop()
    script, agent = supporting(shop, call("get_order", order_id="A1"), "Paid.")
    run = engine.run(agent)
    engine.work(fork(cast.opal, run.id, ForkOptions(2, result={"paid": 0})))
    assert (script.told[0]["result"], shop.reads) == ({"paid": 0}, 1)
    other = engine.work(fork(cast.opal, run.id, ForkOptions(3, model="test")))
    assert history(other).steps[2].outcome["model"] == "test:test"
    unknown = engine.work(fork(cast.opal, run.id, ForkOptions(3, model="nobody:nothing")))
    assert "cannot use the model" in history(unknown).stop.data["error"]


def test_a_workflow_replays_its_times_and_takes_a_result(engine, cast):
    shop = Shop()

    @workflow
    def timed(ctx, input):
        began = ctx.now()
        ctx.sleep(60)
        ctx.note("times", [began, ctx.now()])
        return ctx.call(shop.get_order, order_id=input)["paid"]

    run = engine.after(engine.run(timed, "A1"), minutes=5)
    engine.move_clock(hours=1)
    forked = engine.work(fork(cast.opal, run.id, ForkOptions(3, result={"paid": 1})))
    assert (output(forked), history(forked).scratchpad) == (1, history(run).scratchpad)
    assert output(engine.work(fork(cast.opal, forked.id, ForkOptions(3)))) == 1000
    assert output(engine.after(engine.work(fork(cast.opal, run.id, ForkOptions(1, input="B2"))), minutes=5)) == 50


def test_both_requesters_are_barred_also_in_a_child(engine, cast):
    shop = Shop()

    @workflow
    def boss(ctx, input):
        return ctx.delegate(shop.goodwill, input)

    engine.load(
        boss, shop.goodwill, policies="policies: [{name: others, tools: [refund], then: ask, self_approval: false}]"
    )
    run = engine.work(engine.start(boss, 5, by="max"))
    [asked] = engine.pending(engine.work(fork(cast.ada, run.id, ForkOptions(1))).children.get())
    for name in ("max", "ada"):
        with pytest.raises(Forbidden):
            engine.decide(name, "approve", asked)
        with pytest.raises(Forbidden):
            engine.decide(name, "edit", asked, args={"order_id": "A1", "amount": 1})


def test_a_fork_stops_once_its_forker_is_disabled(engine, cast):
    shop = Shop()
    forked = engine.work(fork(cast.opal, engine.run(shop.goodwill, policies=ALLOW_ALL).id, ForkOptions(2)))
    engine.decide("abe", "approve")
    accounts.set_active(cast.ada, "opal", active=False)
    assert "who forked the run" in output(engine.work(forked))


def test_a_fork_is_refused_while_a_write_is_unsettled(engine, cast):
    shop = Shop()
    shop.faults = [then_raise]

    @workflow
    def boss(ctx, input):
        return ctx.delegate(shop.goodwill, input)

    engine.load(boss, shop.goodwill, policies=ALLOW_ALL)
    run = engine.work(engine.start(boss, 5))
    for each in (run, run.children.get()):
        with pytest.raises(Conflict, match="not known whether step 2"):
            fork(cast.opal, each.id, ForkOptions(1))


def test_a_fork_that_cannot_be_names_the_cause(engine, cast, api):
    run = engine.run(Shop().goodwill)
    assert "from 1 to 2" in problem(api("opal").post(f"/runs/{run.id}/fork", {"step": 3}), 422)
    for how, cause in (({"input": 1}, "must be 1"), ({"model": "test"}, "is a workflow")):
        with pytest.raises(Invalid, match=cause):
            fork(cast.opal, run.id, ForkOptions(2, **how))


def test_a_fork_copies_its_conversation_and_its_masks(engine, cast, api):
    shop = Shop(secret=["order_id"])
    shop.paid["SECRET-1"] = 9
    script, agent = supporting(shop, call("refund", order_id="SECRET-1", amount=1), "Done.", "Bye.")
    first = engine.run(agent, "Refund SECRET-1.", policies=ALLOW_ALL)
    second = engine.work(engine.start(agent, "Thanks.", continues=first.id))
    seen = script.requests[-1]
    forked = engine.work(fork(cast.opal, second.id, ForkOptions(1)))
    assert [[vars(part).get("content") for part in each.parts] for each in script.requests[-1]] == [
        [vars(part).get("content") for part in each.parts] for each in seen
    ]
    shown = [api("val").get(f"/runs/{forked.id}/{part}").text for part in ("events", "steps/1/state")]
    assert all("Refund " in each and "SECRET" not in each for each in shown)


def test_the_state_at_each_step(engine, signed_in, api):
    shop = Shop()
    plan = call("update_plan", steps=[{"text": "Give it back", "status": "doing"}])
    note = call("write_note", name="order", text="A1")
    _, agent = supporting(shop, [plan, note], REFUND, "Done.", plan=True, scratchpad=True, budget=Budget(steps=9))
    run = engine.run(agent, policies="policies: [{name: all, then: ask}]")
    approval = engine.pending()[0].approval
    assert "Give it back" in signed_in("abe").get(approval.get_absolute_url()).text
    engine.decide("abe", "approve")
    engine.work(run)

    first, refund, last = (state_at(run, number) for number in (1, 5, 6))
    assert (len(first.messages), first.plan, first.approvals, first.budget[0].left) == (1, [], [], 9)
    assert (len(refund.messages), refund.scratchpad, refund.approvals) == (3, {"order": "A1"}, [approval.id])
    assert (len(last.messages), last.plan[0]["status"], last.approvals, last.budget[0].left) == (5, "doing", [], 4)
    assert (last.instructions, last.model, last.version) == ("Be kind.", "function:scripted", run.version)
    assert len(state_at(run, 7).messages) == 6
    for name, sees_prompt in (("val", True), ("rae", False), ("abe", False)):
        assert ("Be kind." in api(name).get(f"/runs/{run.id}/steps/1/state").text) == sees_prompt
        assert ("Be kind." in signed_in(name).get(f"/runs/{run.id}/steps/1/").text) == sees_prompt
    assert api("val").get(f"/runs/{run.id}/steps/1/state").json()["trimmed"] is False


@pytest.mark.parametrize("through_a_child", [False, True])
def test_a_copied_step_that_is_tried_again_is_the_forks_own(engine, cast, through_a_child):
    shop = Shop()
    shop.faults = [ToolError("Closed")]

    @workflow
    def clerk(ctx, input):
        return ctx.call(shop.refund, order_id="A1", amount=5)

    @workflow
    def boss(ctx, input):
        return ctx.delegate(clerk, input)

    engine.load(boss, clerk)
    run = engine.work(engine.start(boss if through_a_child else clerk))
    engine.decide("abe", "approve")
    forked = engine.work(fork(cast.opal, engine.work(run).id, ForkOptions(2)))
    operating.resume(cast.opal, forked.id, operating.ResumeOptions(), BACKENDS)
    engine.work()
    assert (engine.pending()[0].approval.run.root_id, shop.refunds) == (forked.id, [])


def test_a_turn_that_continues_a_fork_asks_before_it_writes(engine, cast):
    shop = Shop()
    _, agent = supporting(shop, REFUND, "Refunded.", "Shall I?", REFUND)
    forked = engine.work(fork(cast.opal, engine.run(agent, policies=ALLOW_ALL).id, ForkOptions(1)))
    [asked] = engine.pending(engine.work(engine.start(agent, "Yes.", continues=forked.id)))
    assert (shop.amounts, asked.shown["done_by_original"]) == ([5], True)


def test_a_models_name_is_printable(engine, cast):
    run = engine.run(supporting(Shop(), "Hello.")[1])
    with pytest.raises(Invalid, match="model"):
        fork(cast.opal, run.id, ForkOptions(1, model="openai:a\0b"))


def test_a_copied_step_is_not_shown_with_the_forks_prompt(engine, cast):
    run = engine.run(supporting(Shop(), call("get_order", order_id="A1"), "Paid.")[1])
    forked = engine.work(fork(cast.opal, run.id, ForkOptions(3, instructions="Be dear.")))
    again = engine.work(fork(cast.opal, forked.id, ForkOptions(3, instructions="Be brief.")))
    assert [state_at(again, number).instructions for number in (1, 2, 3)] == ["Be kind.", "Be kind.", "Be brief."]
