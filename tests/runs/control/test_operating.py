import pytest

from approvals.gate import BACKENDS
from runs import holds
from runs.control import operating
from runs.control.operating import ResumeOptions, SuppliedResult
from sayso import Agent, Retry, Retryable, ToolError, workflow
from sayso.exceptions import Conflict, Forbidden, Invalid
from tests.support.engine import ALLOW_ALL, Script, at, call, events, history, output
from tests.support.shop import Shop, then_raise

pytestmark = pytest.mark.on_postgresql


def failed_at_second_refund(engine):
    shop = Shop()
    shop.faults = [None, ToolError("declined")]

    @workflow
    def twice(ctx):
        return [ctx.call(shop.refund, order_id="A1", amount=amount) for amount in (1, 2)]

    run = engine.run(twice, policies=ALLOW_ALL)
    assert run.state == "failed"
    return shop, run


def test_an_approval_in_a_paused_run_takes_effect_when_it_resumes(engine):
    shop = Shop()
    run = engine.run(shop.goodwill)
    operating.pause(engine.cast.opal, run.id, BACKENDS)
    engine.decide("abe", "approve")
    assert (engine.work(run).state, run.reason, shop.keys) == ("paused", "operator", [])
    operating.resume(engine.cast.opal, run.id, ResumeOptions(), BACKENDS)
    assert (engine.work(run).state, shop.amounts) == ("completed", [5])


def test_a_pause_during_a_write_lets_it_be_recorded(engine):
    shop = Shop()
    engine.load(shop.goodwill, policies=ALLOW_ALL)
    run = engine.start(shop.goodwill)
    with at("after:call.intended", lambda: operating.pause(engine.cast.opal, run.id, BACKENDS)):
        assert (engine.work(run).state, run.leased, history(run).step(2).state) == ("paused", False, "done")
    operating.resume(engine.cast.opal, run.id, ResumeOptions(), BACKENDS)
    assert (engine.work(run).state, shop.amounts) == ("completed", [5])


def test_cancelling_withdraws_what_waits_and_is_final(engine):
    shop, opal = Shop(), engine.cast.opal
    run = engine.run(shop.goodwill)
    [detail] = engine.pending()
    assert operating.cancel(opal, run.id, BACKENDS).head_seq == operating.cancel(opal, run.id, BACKENDS).head_seq
    with pytest.raises(Conflict, match="already withdrawn"):
        engine.decide("abe", "approve", detail)
    with pytest.raises(Conflict):
        operating.resume(opal, run.id, ResumeOptions(), BACKENDS)
    with pytest.raises(Conflict):
        operating.pause(opal, run.id, BACKENDS)
    assert (engine.work(run).state, shop.keys) == ("cancelled", [])


def test_only_an_operator_operates(engine):
    run = engine.run(Shop().goodwill)
    for action in (
        operating.pause,
        operating.cancel,
        lambda who, id, backends: operating.resume(who, id, ResumeOptions(), backends),
    ):
        with pytest.raises(Forbidden):
            action(engine.cast.max, run.id, BACKENDS)
    with pytest.raises(Forbidden):
        holds.hold(engine.cast.max, "refund")


def test_a_failed_run_resumes_from_the_step_that_failed(engine):
    shop, run = failed_at_second_refund(engine)
    operating.resume(engine.cast.opal, run.id, ResumeOptions(), BACKENDS)
    assert (engine.work(run).state, shop.amounts, shop.keys[1]) == ("completed", [1, 2], shop.keys[2])


def test_an_operator_supplies_the_result_of_a_step_that_cannot_succeed(engine):
    shop, run = failed_at_second_refund(engine)
    with pytest.raises(Invalid, match="Only step 2"):
        operating.resume(engine.cast.opal, run.id, ResumeOptions(supplied=SuppliedResult({}, step=1)), BACKENDS)
    operating.resume(engine.cast.opal, run.id, ResumeOptions(supplied=SuppliedResult({"by": "cheque"})), BACKENDS)
    assert (output(engine.work(run)), shop.amounts) == ([{"refunded": 1}, {"by": "cheque"}], [1])
    assert (events(run, "call.succeeded")[-1].actor, run.flags) == ("opal", "write_failed")


def test_the_model_is_told_that_a_result_was_supplied(engine):
    shop, script = Shop(retry=Retry(delay=60)), Script(call("refund", order_id="A1", amount=5), "Done.")
    shop.faults = [Retryable()]
    run = engine.run(Agent("support", model=script.model, tools=shop.tools), policies=ALLOW_ALL)
    operating.pause(engine.cast.opal, run.id, BACKENDS)
    operating.resume(engine.cast.opal, run.id, ResumeOptions(supplied=SuppliedResult("by cheque")), BACKENDS)
    engine.work()
    assert (shop.amounts, script.told[0]["result"]) == ([], "by cheque")
    assert "An operator, opal, supplied" in script.told[0]["message"]


@pytest.mark.parametrize("policies", [None, ALLOW_ALL], ids=["awaits approval", "unknown"])
def test_no_result_can_be_supplied_past_a_question_to_a_person(engine, policies):
    shop = Shop()
    shop.faults = [then_raise]
    run = engine.run(shop.goodwill, policies=policies)
    operating.pause(engine.cast.opal, run.id, BACKENDS)
    with pytest.raises(Invalid, match="No step"):
        operating.resume(engine.cast.opal, run.id, ResumeOptions(supplied=SuppliedResult({})), BACKENDS)


@pytest.mark.parametrize(("name", "reads"), [("refund", 1), ("goodwill", 0)])
def test_held_work_waits_and_goes_on_when_released(engine, name, reads):
    shop = Shop()
    engine.load(shop.goodwill, policies=ALLOW_ALL)
    holds.hold(engine.cast.opal, name)
    run = engine.start(shop.goodwill)
    assert (engine.after(run, days=3).reason, shop.reads, shop.keys) == ("hold", reads, [])
    assert (holds.release(engine.cast.opal, name), holds.release(engine.cast.opal, name)) == (True, False)
    assert (engine.work(run).state, shop.amounts) == ("completed", [5])


def test_a_hold_that_lands_just_before_the_intent_stops_the_write(engine):
    shop = Shop()
    with at("before:call.intended", lambda: holds.hold(engine.cast.opal, "refund")):
        run = engine.run(shop.goodwill, policies=ALLOW_ALL)
    assert (run.reason, shop.keys) == ("hold", [])
    with pytest.raises(Invalid, match="Did you mean 'refund'"):
        holds.release(engine.cast.opal, "refunds")
