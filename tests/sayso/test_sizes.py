"""The limits on nesting and size, each at its very edge: the stated figure is accepted, and one more is not."""

import json
from decimal import Decimal

import pytest

from sayso import ToolError, sizes, tool, workflow
from tests.runs.actions.test_actions import Outside
from tests.support.api import problem
from tests.support.engine import ALLOW_ALL, output
from tests.support.shop import Shop


def nested(levels, innermost=1):
    """So many objects, one inside the other, around `innermost`."""
    return {"a": nested(levels - 1, innermost)} if levels else innermost


@tool
def keep(a: dict) -> dict:
    return {"a": a}


@workflow
def echo(ctx, input):
    return [input, ctx.context]


@pytest.mark.parametrize("field", ["input", "context"])
def test_an_input_or_a_context_may_be_nested_32_deep(engine, api, field):
    engine.load(echo)
    rae, body = api("rae"), {"agent": "echo", "input": 1}
    started = rae.post("/runs", body | {field: nested(32)})
    assert started.status_code == 201, started.content
    engine.work()
    assert nested(32) in rae.get(f"/runs/{started.json()['id']}").json()["output"]
    for deeper in (nested(33), nested(32, [])):
        assert f"{field}: is nested more than 32" in problem(rae.post("/runs", body | {field: deeper}), 422)


def test_a_forks_input_may_be_nested_32_deep(engine, api):
    ada, path = api("ada"), f"/runs/{engine.run(echo).id}/fork"
    assert ada.post(path, {"step": 1, "input": nested(32)}).status_code == 200
    assert "more than 32" in problem(ada.post(path, {"step": 1, "input": nested(33)}), 422)


def test_a_result_that_a_person_supplies_may_be_nested_100_deep(engine, api):
    ada, path = api("ada"), f"/runs/{engine.run(Shop().goodwill, 5).id}/fork"
    assert ada.post(path, {"step": 1, "result": nested(100)}).status_code == 200
    assert "more than 100" in problem(ada.post(path, {"step": 1, "result": nested(101)}), 422)


def test_an_outside_actions_arguments_may_be_nested_32_deep_and_its_result_100(engine, api):
    engine.set_policies(ALLOW_ALL)
    bot = Outside(api("rae"))
    assert "more than 32" in problem(bot.send(args=nested(33)), 422)
    action = bot.ask(args=nested(32), claim_key="mine")
    assert bot.report(action, result=nested(100)).json()["result"] == nested(100)


def test_a_tools_arguments_and_a_childs_input_may_be_nested_32_deep(engine):
    @workflow
    def caller(ctx, input):
        given = [ctx.call(keep, **nested(32)), ctx.delegate(echo, nested(32))[0]]
        try:
            ctx.call(keep, **nested(33))
        except ToolError as error:
            return given, str(error)

    engine.load(echo, caller, policies=ALLOW_ALL)
    given, refusal = output(engine.work(engine.start(caller)))
    assert given == [nested(32)] * 2
    assert "more than 32" in refusal


def test_a_result_is_kept_whole_to_100_levels(engine):
    @tool(effect="read")
    def look(levels: int):
        return nested(levels, Decimal("1.50"))

    @workflow
    def looker(ctx, input):
        whole, cut = ctx.call(look, levels=100), ctx.call(look, levels=110)
        ctx.sleep(1)
        return whole == nested(100, Decimal("1.50")), "more than 100 levels" in str(cut)

    assert output(engine.after(engine.run(looker), seconds=2)) == (True, True)


@pytest.mark.parametrize(
    "value", ["x" * 50, "é😀", [0] * 100, {"a": [None, True, False, -1.5, 10**15], "b": {"c": ""}}]
)
def test_a_value_whose_json_is_as_long_as_the_limit_is_within_it(value):
    size = len(json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode())
    assert (sizes.exceeds(value, size), sizes.exceeds(value, size - 1)) == (False, True)
