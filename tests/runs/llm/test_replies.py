"""What is made of a provider's reply: only a clean stop is acted on, and nothing that it said is lost."""

from decimal import Decimal

import pytest
from pydantic import BaseModel
from pydantic_ai.models.fallback import FallbackModel

from sayso import Agent, tool
from tests.support.engine import ALLOW_ALL, events, history, output
from tests.support.providers.openai_responses import Commentary
from tests.support.providers.server import Call, Reply, Response
from tests.support.shop import AT_ONCE, Shop

HALF = ("Your refund comes to 1", Call("refund", order_id="A1", amount=1))
DIGITS = [Decimal("2.123456789012345678"), Decimal("2.123456789012345679")]
UNCLEAN = [
    ("chat", "error", "outage"),
    ("chat", "insufficient_system_resource", "outage"),
    ("chat", "length", "cut_off"),
    ("chat", "model_length", "cut_off"),
    ("chat", "abort", "unfinished"),
    ("responses", "max_output_tokens", "cut_off"),
    ("responses", "max_messages", "unfinished"),
    ("anthropic", "max_tokens", "cut_off"),
    ("anthropic", "pause_turn", "unfinished"),
    ("gemini", "MALFORMED_FUNCTION_CALL", "unfinished"),
    ("gemini", "OTHER", "unfinished"),
    ("gemini", "MAX_TOKENS", "cut_off"),
]


@pytest.fixture(autouse=True, params=[False, True], ids=["whole", "streamed"])
def is_streamed(request, monkeypatch):
    """All of this holds for an agent that streams too."""
    monkeypatch.setitem(Agent.__init__.__kwdefaults__, "stream", request.param)
    return request.param


def failure(run):
    assert run.state == "failed"
    return history(run).stop.data["error"]


def message(body):
    return body["choices"][0]["message"]


@pytest.mark.parametrize(("kind", "finish", "fault"), UNCLEAN)
def test_a_reply_that_did_not_end_cleanly_is_asked_for_again(engine, stand_in, kind, finish, fault):
    shop = Shop()
    server = stand_in(kind).script(Reply(HALF[0], finish=finish), Reply(*HALF, finish=finish), "It comes to 12.")
    run = engine.run(Agent("support", model=server.model(), tools=shop.tools, retry=AT_ONCE), policies=ALLOW_ALL)
    assert (output(run), shop.amounts) == ("It comes to 12.", [])
    assert [(each.data["fault"], finish in each.data["error"]) for each in events(run, "model.failed")] == [
        (fault, True)
    ] * 2


@pytest.mark.parametrize("kind", ["chat", "anthropic"])
def test_a_reply_that_filled_the_context_fails_the_run_with_that_cause(engine, stand_in, kind):
    server = stand_in(kind).script(Reply(*HALF, finish="model_context_window_exceeded"))
    run = engine.run(Agent("support", model=server.model(), tools=Shop().tools))
    assert ("too long for the model's context" in failure(run), engine.pending()) == (True, [])


def test_replies_that_stay_unfinished_fail_the_run_in_the_providers_words(engine, stand_in):
    def explain(body):
        body["candidates"][0]["finishMessage"] = "Malformed function call: refund(amount="

    server = stand_in("gemini").script(*[Reply(finish="MALFORMED_FUNCTION_CALL", edit=explain)] * 3)
    said = failure(engine.run(Agent("support", model=server.model())))
    assert all(words in said for words in ("did not finish", "MALFORMED_FUNCTION_CALL", "refund(amount="))


def test_a_malformed_call_that_may_hold_a_secret_is_masked(engine, stand_in, api):
    @tool(secret=["card"])
    def charge(card: str) -> None: ...

    def explain(body):
        body["candidates"][0]["finishMessage"] = "Malformed function call: charge(card='4111 1111"

    server = stand_in("gemini").script(*[Reply(finish="MALFORMED_FUNCTION_CALL", edit=explain)] * 3)
    run = engine.run(Agent("support", model=server.model(), tools=[charge]))
    shown = str(api("ada").items(f"/runs/{run.id}/events"))
    assert ("MALFORMED_FUNCTION_CALL" in shown, "4111 1111" in shown) == (True, False)


@pytest.mark.parametrize("finish", ["eos", "eos_token", "end_turn", "STOP", "", None])
def test_a_compatible_servers_own_word_for_a_clean_stop_is_one(engine, stand_in, finish, is_streamed):
    finish = finish or ("stop" if is_streamed else finish)  # A stream that names none may have been cut.
    server = stand_in("chat").script(Reply("Hello.", edit=lambda body: body["choices"][0].update(finish_reason=finish)))
    assert output(engine.run(Agent("chat", model=server.model()))) == "Hello."


@pytest.mark.parametrize("finish", ["error", None])
def test_an_error_beside_half_a_reply_is_quoted(engine, stand_in, finish):
    def fail(body):
        body["choices"][0].update(finish_reason=finish, error={"code": 502, "message": "Upstream hung up"})

    server = stand_in("chat").script(Reply(HALF[0], edit=fail), "Hello.")
    run = engine.run(Agent("chat", model=server.model(), retry=AT_ONCE))
    assert (output(run), "Upstream hung up" in events(run, "model.failed")[0].data["error"]) == ("Hello.", True)


@pytest.mark.parametrize("wrapped", [False, True], ids=["alone", "in a FallbackModel"])
@pytest.mark.parametrize(
    ("call", "arguments", "given"),
    [
        ({}, {"amount": DIGITS[0]}, DIGITS[0]),
        ({}, None, 0),
        ({}, "", 0),
        ({}, "null", 0),
        ({"id": None}, '{"amount": 5}', 5),
        ({"id": 7, "type": None}, '{"amount": 5}', 5),
    ],
)
def test_a_call_as_compatible_servers_write_it_runs(engine, stand_in, call, arguments, given, wrapped):
    @tool(effect="read")
    def quote(amount: Decimal = Decimal(0)) -> str:
        return f"{amount}"

    def respell(body):
        message(body)["tool_calls"][0].update(call, function={"name": "quote", "arguments": arguments})

    server = stand_in("chat").script(Reply(Call("quote"), edit=respell), "Done.")
    model = FallbackModel(server.model("gpt-4o")) if wrapped else server.model()
    assert (output(engine.run(Agent("chat", model=model, tools=[quote]))), server.told) == ("Done.", [str(given)])


@pytest.mark.parametrize("respelled", [{"arguments": None}, {"arguments": {}}, {"call_id": None}])
def test_so_does_one_from_a_server_that_imitates_responses(engine, stand_in, respelled):
    @tool(effect="read")
    def ping() -> str:
        return "pong"

    server = stand_in("responses").script(
        Reply(Call("ping"), edit=lambda body: body["output"][1].update(respelled)), "Up."
    )
    assert (output(engine.run(Agent("chat", model=server.model(), tools=[ping]))), server.told) == ("Up.", ["pong"])


@pytest.mark.parametrize("status", [200, 402])
def test_an_error_in_the_body_is_quoted_whatever_the_status(engine, provider, status):
    provider.script(Response(status, {"error": {"code": 402, "message": "Add credits to go on"}}))
    said = failure(engine.run(Agent("chat", model=provider.model())))
    assert ("no quota or credit" in said, "Add credits to go on" in said) == (True, True)


@pytest.mark.parametrize("error", [{"code": 429, "message": "Slow down"}, {"message": "Slow down"}, "Slow down"])
def test_a_passing_error_in_a_200_is_tried_again(engine, provider, error):
    provider.script(Response(200, {"error": error}), "Hello.")
    run = engine.run(Agent("chat", model=provider.model(), retry=AT_ONCE))
    assert (output(run), "Slow down" in events(run, "model.failed")[0].data["error"]) == ("Hello.", True)


NO = "I cannot help with that."
REFUSALS = {
    "chat": Reply(edit=lambda body: message(body).update(refusal=NO)),
    "responses": Reply("", edit=lambda body: body["output"][1].update(content=[{"type": "refusal", "refusal": NO}])),
    "anthropic": Reply(NO, finish="refusal"),
    "gemini": Reply(finish="SAFETY", edit=lambda body: body["candidates"][0].update(finishMessage=NO)),
}


@pytest.mark.parametrize("kind", REFUSALS)
def test_a_refusal_is_quoted(engine, stand_in, kind):
    said = failure(engine.run(Agent("chat", model=stand_in(kind).script(REFUSALS[kind]).model())))
    assert ("refused the request" in said, NO in said) == (True, True)


def test_every_digit_of_a_decimal_reaches_the_tool_and_the_output(engine, provider):
    class Total(BaseModel):
        amount: Decimal

    paid = []

    @tool
    def pay(amount: Decimal) -> None:
        paid.append(amount)

    provider.script([Call("pay", amount=each) for each in DIGITS], Call("final_result", amount=DIGITS[0]))
    run = engine.run(Agent("clerk", model=provider.model(), tools=[pay], output=Total))
    for pending in engine.pending():
        engine.decide("abe", "approve", pending)
    assert (output(engine.work(run)), paid) == ({"amount": str(DIGITS[0])}, DIGITS)


def test_commentary_is_no_part_of_the_answer_but_goes_back_as_commentary(engine, stand_in):
    server = stand_in("responses").script([Commentary("Let me add it up."), "It is 12."], "Yes.")
    run = engine.run(agent := Agent("chat", model=server.model()))
    engine.work(engine.start(agent, "Sure?", continues=run.id))
    phases = [item["phase"] for item in server.requests[-1]["input"] if "phase" in item]
    assert (output(run), phases) == ("It is 12.", ["commentary", "final_answer"])


def test_commentary_alone_is_no_answer(engine, stand_in):
    server = stand_in("responses").script(Commentary("Let me add it up."), "It is 12.")
    assert output(engine.run(Agent("chat", model=server.model()))) == "It is 12."
