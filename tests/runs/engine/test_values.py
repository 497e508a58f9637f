"""Arguments on their way to a tool, and results on their way back."""

import asyncio
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

import pytest
from pydantic import BaseModel, EmailStr
from pydantic_ai.messages import ToolCallPart

from runs.control import operating
from sayso import Agent, Tool, ToolCall, codec, tool, workflow
from tests.support.engine import ALLOW_ALL, Script, call, history, output
from tests.support.shop import AT_ONCE, Shop


class Leg(BaseModel):
    day: date
    seats: int = 1


def test_the_approver_sees_the_values_that_the_function_gets(engine):
    got = []

    @tool
    async def book(legs: list[Leg], price: Decimal, insured: bool = False) -> None:
        await asyncio.sleep(0)
        got.append((legs, price, insured))

    script = Script(call("book", legs=[{"day": "2030-01-02", "seats": "2", "meal": "fish"}], price="19.90"), "Done.")
    engine.run(Agent("travel", model=script.model, tools=[book]))
    shown = {"legs": [{"day": "2030-01-02", "seats": 2}], "price": "19.90", "insured": False}
    assert engine.pending()[0].shown["args"] == shown
    engine.decide("abe", "approve")
    engine.work()
    assert got == [([Leg(day=date(2030, 1, 2), seats=2)], Decimal("19.90"), False)]


def test_a_tool_made_from_a_schema_gets_its_defaults_and_its_call(engine):
    schema = {"properties": {"day": {"type": "string", "format": "date"}, "copies": {"default": 1}}}
    post = Tool(name="post", schema=schema, function=lambda args, call: [args, call.attempt])
    run = engine.run(workflow(name="posting")(lambda ctx: ctx.call(post, day=date(2030, 1, 2))), policies=ALLOW_ALL)
    assert output(run) == [{"day": "2030-01-02", "copies": 1}, 1]


def test_a_bad_address_reaches_no_person_and_the_model_can_correct_it(engine):
    @tool
    def send(to: EmailStr) -> None: ...

    script = Script(call("send", to="ana at example"), call("send", to="ana@example.com"), "Sent.")
    run = engine.run(Agent("mail", model=script.model, tools=[send]))
    assert (script.told[0]["status"], script.told[0]["error"][:3]) == ("invalid", "to:")
    assert [each.shown["args"] for each in engine.pending()] == [{"to": "ana@example.com"}]
    engine.decide("abe", "approve")
    assert (engine.work(run).state, run.flags) == ("completed", "")


@pytest.mark.both_databases
@pytest.mark.parametrize(
    ("name", "args", "error"),
    [
        ("refund", '{"order_id": "A1", "amou', "not a well-formed JSON object"),
        ("refund", "[1, 2]", "not a well-formed JSON object"),
        ("refund", '{"order_id": "A1", "amount": NaN}', "amount:"),
        ("refund", '{"order_id": "\\ud800", "amount": 1}', "order_id:"),
        ("refund", {"order_id": "A1", "amount": 1, "approved": True}, "approved:"),
        ("refnud", {}, "Did you mean 'refund'?"),
        ("\x00" + "x" * 500, {}, "There is no tool"),
    ],
    ids=["cut", "list", "nan", "surrogate", "extra", "typo", "nul"],
)
def test_a_malformed_call_is_answered_with_what_is_wrong(engine, name, args, error):
    shop, script = Shop(), Script(ToolCallPart(name, args, tool_call_id=""), "Done.")
    run = engine.run(Agent("support", model=script.model, tools=shop.tools), policies=ALLOW_ALL)
    assert (run.state, shop.keys, script.told[0]["status"]) == ("completed", [], "invalid")
    assert error in script.told[0]["error"]
    assert run.flags == ("write_failed" if name == "refund" else "")


@pytest.mark.parametrize(("effect", "attempts", "state"), [("read", 3, "failed"), ("write", 1, "done")])
def test_a_result_is_held_to_the_return_annotation_and_no_write_is_repeated_for_it(engine, effect, attempts, state):
    made = []

    @tool(effect=effect, retry=AT_ONCE)
    def count(call: ToolCall) -> int:
        made.append(call.key)
        return "many"

    run = engine.run(workflow(name="counting")(lambda ctx: ctx.call(count)), policies=ALLOW_ALL)
    assert (len(made), history(run).step(1).state) == (attempts, state)
    assert "does not fit its return type" in history(run).stop.data["error"]


@dataclass
class Receipt:
    total: Decimal
    lines: tuple[str, ...]


def test_a_workflow_gets_the_tools_own_type_live_and_on_replay(engine):
    seen = []

    @tool(effect="read")
    def receipt() -> Receipt:
        return Receipt(Decimal("1.10"), ("tea",))

    @workflow
    def reading(ctx):
        seen.append(ctx.call(receipt))
        ctx.sleep(60)

    engine.run(reading)
    engine.after(seconds=61)
    assert seen == [receipt()] * 2


@pytest.mark.both_databases
def test_what_a_database_would_refuse_neither_stops_a_run_nor_repeats_its_write(engine):
    made, cycle = [], []
    cycle.append(cycle)
    awkward = [b"\xff\x00", "nul\x00 half\ud800", float("nan"), 10**5000, {(1, 2): {3}}, cycle, object()]

    @tool
    def dump():
        made.append(1)
        return awkward

    @tool(effect="read", retry=AT_ONCE)
    def moan():
        raise ValueError("nul\x00 half\ud800")

    script = Script([call("dump"), call("moan")], "nul\x00 half\ud800")
    run = engine.run(Agent("dumping", model=script.model, tools=[dump, moan]), policies=ALLOW_ALL)
    assert (output(run), made) == ("nul\x00 half\ud800", [1])
    assert codec.encode(history(run).step(2).outcome["result"]) == codec.encode(awkward)
    assert all(part.content.encode() for part in script.parts if part.part_kind == "tool-return")


def test_a_workflows_input_is_given_as_its_annotated_type(engine):
    @workflow
    def planning(ctx, input: Leg):
        raise ValueError(f"No flight on {input.day:%A}")

    run = engine.run(planning, {"day": "2030-01-02"})
    assert history(run).stop.data["error"] == "ValueError: No flight on Wednesday"
    assert operating.steps_open_to_a_result(history(run)) == []
