"""Models that go round in circles, and models that only wait."""

import pytest

from sayso import Agent, Budget, ToolError, tool
from sayso.exceptions import DefinitionError
from tests.support.engine import ALLOW_ALL, Script, call, history, output
from tests.support.shop import Shop


def job(*, polls, answers):
    remaining = iter(answers)

    @tool(effect="read", polls=polls)
    def status() -> str:
        if isinstance(answer := next(remaining), Exception):
            raise answer
        return answer

    return status


@tool(effect="read")
def rest() -> None:
    """Wait a little."""


@pytest.mark.parametrize("cycle", [[call("status")], [call("status"), call("rest")]], ids=["alone", "with a rest"])
def test_a_tool_that_polls_may_give_the_same_answer_many_times(engine, cycle):
    script, status = Script(*cycle * 9, "Ready."), job(polls=True, answers=["running"] * 8 + ["done"])
    assert output(engine.run(Agent("watcher", model=script.model, tools=[status, rest]))) == "Ready."
    assert script.told.count("running") == 8


def test_the_pause_names_the_option(engine):
    status = job(polls=False, answers=["running"] * 9)
    run = engine.run(Agent("watcher", model=Script(call("status")).model, tools=[status]))
    assert (run.reason, "polls=True" in history(run).stop.data["detail"]) == ("loop", True)


def test_polling_still_ends_at_the_budget(engine):
    status = job(polls=True, answers=["running"] * 99)
    run = engine.run(Agent("watcher", model=Script(call("status")).model, tools=[status], budget=Budget(steps=20)))
    assert (run.reason, run.steps) == ("budget", 20)


def test_a_poll_that_keeps_failing_is_a_loop(engine):
    status = job(polls=True, answers=[ToolError("no such job")] * 9)
    assert engine.run(Agent("watcher", model=Script(call("status")).model, tools=[status])).reason == "loop"


def test_a_poll_does_not_excuse_a_write_that_repeats_beside_it(engine):
    shop, status = Shop(), job(polls=True, answers=["running"] * 99)
    script = Script([call("status"), call("refund", order_id="A1", amount=1)])
    run = engine.run(Agent("watcher", model=script.model, tools=[status, shop.refund]), policies=ALLOW_ALL)
    assert (run.reason, shop.amounts) == ("loop", [1] * 4)


def test_only_a_read_can_poll():
    with pytest.raises(DefinitionError, match='needs effect="read"'):
        tool(polls=True)(rest.function)
