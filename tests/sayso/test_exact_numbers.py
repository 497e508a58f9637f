"""A JSON number with more digits than a float holds keeps them, from where it is parsed to the tool."""

import copy
import json
from decimal import Decimal

import pytest

from sayso import Agent, Tool, codec, tool, workflow
from tests.support.engine import ALLOW_ALL, Script, call, output

DIGITS = "2.123456789012345678"


@pytest.mark.parametrize(
    "digits", [DIGITS, "-0.10000000000000000001", "9007199254740993.5", "1.2345678901234567891e-7"]
)
def test_every_digit_survives_storing_copying_and_printing(digits):
    text = f'{{"a": [{digits}], "b": "{digits}"}}'
    value = copy.deepcopy(codec.decode(codec.encode(codec.loads(text))))
    assert (codec.as_text(value), codec.as_text(value["a"][0]), value["a"]) == (text, digits, [float(digits)])


@pytest.mark.parametrize("digits", ["0.1", "0.30000000000000004", "5.000000000000000000", "1e99999999999999999999999"])
def test_other_numbers_are_ordinary_floats(digits):
    assert type(codec.loads(digits)) is float


def test_each_type_takes_such_a_number_in_its_own_way():
    @tool
    def pay(exact: Decimal, nested: list[Decimal], rough: float, free: dict) -> None: ...

    given = codec.loads(f'{{"exact": {DIGITS}, "nested": [{DIGITS}], "rough": {DIGITS}, "free": {{"n": {DIGITS}}}}}')
    values = pay.signature.values(codec.as_stored(pay.signature.validate(given)))
    rough = float(DIGITS)
    assert values == {"exact": Decimal(DIGITS), "nested": [Decimal(DIGITS)], "rough": rough, "free": {"n": rough}}


def test_a_schema_takes_it_as_a_number():
    pay = Tool(name="pay", schema={"properties": {"n": {"type": "number", "maximum": 3}}}, function=lambda args: None)
    text = f'{{"n": {DIGITS}, "more": [{DIGITS}]}}'
    assert codec.as_text(pay.signature.validate(codec.loads(text))) == text


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    @tool
    def pay(amount: Decimal) -> None:
        paid.append(str(amount))

    return pay


def post(api, who, path, body):
    """With the number written bare, as a client that has decimals sends it."""
    return api(who).post(path, json.dumps(body).replace('"NUMBER"', DIGITS))


def test_an_input_from_the_api_reaches_the_tool_whole(engine, api, pay, paid):
    @workflow
    def payer(ctx, order):
        ctx.call(pay, amount=order["amount"])

    engine.load(payer, policies=ALLOW_ALL)
    assert post(api, "rae", "/runs", {"agent": "payer", "input": {"amount": "NUMBER"}}).status_code == 201
    engine.work()
    assert paid == [DIGITS]


def test_a_typed_input_from_the_api_keeps_them_too(engine, api, pay, paid):
    @workflow
    def payer(ctx, amount: Decimal):
        ctx.call(pay, amount=amount)

    engine.load(payer, policies=ALLOW_ALL)
    post(api, "rae", "/runs", {"agent": "payer", "input": "NUMBER"})
    engine.work()
    assert paid == [DIGITS]


def test_a_policy_compares_every_digit_of_the_context(engine, api, pay, paid):
    policies = "policies: [{name: exact, when: 'run.context.most < 2.1234567890123457', then: allow}]"
    script = Script(call("pay", amount=1), "Paid.")
    engine.load(Agent("clerk", model=script.model, tools=[pay]), policies=policies)
    post(api, "rae", "/runs", {"agent": "clerk", "input": "Pay.", "context": {"most": "NUMBER"}})
    engine.work()
    assert paid == ["1"]


def test_an_input_from_the_api_reaches_the_model_whole(engine, api):
    script = Script("Noted.")
    engine.load(Agent("clerk", model=script.model))
    post(api, "rae", "/runs", {"agent": "clerk", "input": {"amount": "NUMBER"}})
    engine.work()
    assert script.parts[0].content == f'{{"amount": {DIGITS}}}'


def test_an_edit_from_the_api_reaches_the_tool_whole(engine, api, pay, paid):
    run = engine.run(Agent("clerk", model=Script(call("pay", amount=9), "Paid.").model, tools=[pay]))
    [pending] = engine.pending()
    body = {"decision": "edit", "args": {"amount": "NUMBER"}}
    assert post(api, "abe", f"/approvals/{pending.approval.id}/decisions", body).status_code < 300
    assert (output(engine.work(run)), paid) == ("Paid.", [DIGITS])


def exactly(response):
    return json.loads(response.content, parse_float=Decimal)


def test_an_outside_agent_is_granted_every_digit_that_was_approved(engine, api):
    args = {"amount": Decimal(DIGITS)}
    body = {"agent": "clerk", "thread": "t", "key": "k", "tool": "pay", "args": {"amount": "NUMBER"}}
    action = exactly(post(api, "rae", "/actions", body))
    assert exactly(api("abe").get(f"/approvals/{action['approval']}"))["args"] == args
    engine.decide("abe", "approve")
    assert exactly(post(api, "rae", f"/actions/{action['id']}/claim", {"claim_key": "c"}))["args"] == args

    reported = post(api, "rae", f"/actions/{action['id']}/result", {"claim_key": "c", "ok": True, "result": "NUMBER"})
    finished = post(api, "rae", f"/runs/{action['run']}/finish", {"output": ["NUMBER"]})
    assert (exactly(reported)["result"], exactly(finished)["output"]) == (Decimal(DIGITS), [Decimal(DIGITS)])
    for listing in ("steps", "events"):
        assert f'"amount": {DIGITS}' in api("ada").get(f"/runs/{action['run']}/{listing}").text


def test_dumps_is_json_dumps_for_everything_else():
    data = {"Zoë": ["\ud800", '"\ud800"', "\\ud800", "😀", 0.1, None]}
    assert codec.dumps(data) == json.dumps(data)
    assert codec.dumps([data, codec.loads(DIGITS)]) == f"[{json.dumps(data)}, {DIGITS}]"
