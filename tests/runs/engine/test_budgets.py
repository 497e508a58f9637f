import pytest

from approvals.gate import BACKENDS
from runs.control import operating
from sayso import Agent, Budget, tool, workflow
from tests.support.engine import ALLOW_ALL, Script, call, history, notices
from tests.support.shop import Shop


def resume(engine, run, **budget):
    operating.resume(engine.cast.opal, run.id, operating.ResumeOptions(budget), BACKENDS)
    return engine.work(run)


@pytest.mark.parametrize(("field", "limit"), [("steps", 3), ("tool_calls", 2)])
def test_a_count_is_checked_before_the_spend_and_can_be_raised(engine, field, limit):
    shop = Shop()
    script = Script([call("refund", order_id="A1", amount=amount) for amount in (1, 2, 3)], "Done.")
    agent = Agent("support", model=script.model, tools=shop.tools, budget=Budget(**{field: limit}), owner="Finance")
    run = engine.run(agent, policies=ALLOW_ALL)
    assert (run.state, run.reason, shop.amounts, len(script.requests)) == ("paused", "budget", [1, 2], 1)
    assert notices() == [("run.paused", "group:finance")]
    assert (resume(engine, run).reason, shop.amounts) == ("budget", [1, 2])
    assert (resume(engine, run, **{field: 5}).state, shop.amounts) == ("completed", [1, 2, 3])


def test_nobody_is_asked_about_a_call_past_the_budget(engine):
    script = Script([call("refund", order_id="A1", amount=amount) for amount in (1, 2, 3)])
    engine.run(Agent("support", model=script.model, tools=Shop().tools), budget={"tool_calls": 2})
    assert len(engine.pending()) == 2


def test_a_workflow_that_never_ends_stops_at_a_hundred_steps(engine):
    shop = Shop()

    @workflow
    def polling(ctx):
        while True:
            ctx.call(shop.get_order, order_id="A1")

    assert (engine.run(polling).reason, shop.reads) == ("budget", 100)


def test_active_time_is_what_calls_take(engine):
    made = []

    @tool(effect="read")
    def slow() -> None:
        made.append(engine.move_clock(minutes=40))

    run = engine.run(
        workflow(name="slowly")(lambda ctx: [ctx.call(slow) for _ in range(3)]), budget={"active_seconds": 3600}
    )
    assert (run.reason, len(made)) == ("budget", 2)
    assert (resume(engine, run, active_seconds=None).state, len(made)) == ("completed", 3)


def test_waiting_for_a_person_or_for_a_new_worker_is_not_active_time(engine):
    shop = Shop()
    run = engine.run(shop.goodwill, budget={"active_seconds": 3600})
    engine.move_clock(hours=2)
    engine.decide("abe", "approve")
    engine.crash("before:call.intended")
    assert engine.after(run, hours=2).state == "completed"


@pytest.mark.both_databases
def test_the_deadline_stops_a_waiting_run_and_its_approval_runs_nothing(engine):
    shop = Shop()
    run = engine.run(shop.goodwill, budget={"deadline_seconds": 600})
    assert engine.after(run, seconds=601).reason == "budget"
    assert "deadline has passed" in history(run).stop.data["detail"]
    engine.decide("abe", "approve")
    assert (engine.work(run).state, shop.keys) == ("paused", [])
    assert (resume(engine, run, deadline_seconds=7200).state, shop.amounts) == ("completed", [5])
