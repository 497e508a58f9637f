"""`Agent(stream=True)`: a streamed reply is the same reply, and its words are passed on as they come."""

import re
from decimal import Decimal
from itertools import chain, repeat

import pytest
from django.db import connection
from django.db.models import F
from django.test.utils import CaptureQueriesContext
from pydantic import BaseModel
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.wrapper import WrapperModel

from approvals.gate import BACKENDS
from runs.control import operating
from runs.driver import drive
from runs.engine import jobs
from runs.llm.replies import words_in
from runs.llm.streaming import PartialReply
from runs.loop import agent_loop
from runs.models import Run
from sayso import Agent, Breaker, Budget, Retry, codec
from sayso.exceptions import DefinitionError
from tests.support.engine import ALLOW_ALL, Script, events, history, in_thread, output
from tests.support.providers.openai_responses import Commentary
from tests.support.providers.server import Call, Hold, Reply, Response, dumps, outage, up_to
from tests.support.services import wait_for
from tests.support.shop import AT_ONCE, Shop

SENTENCE, BEGINNING = "Your refund comes to 12 dollars.", "Your refund "
LOOK, REFUND = Call("get_order", order_id="A1"), Call("refund", order_id="A1", amount=12)


class Verdict(BaseModel):
    score: Decimal


@pytest.fixture
def deltas(monkeypatch):
    """A list of deltas for each attempt, as the publisher is handed them."""
    made = []

    def recording(on_words=lambda delta: None):
        made.append(heard := [])
        return PartialReply(lambda delta: (heard.append(delta), on_words(delta)))

    monkeypatch.setattr(agent_loop, "PartialReply", recording)
    return made


def streaming(server, **options):
    return Agent("support", **{"model": server.model(), "stream": True, "retry": AT_ONCE, **options})


def faults(run):
    return [each.data["fault"] for each in events(run, "model.failed")]


def journalled(run):
    """The run's replies with their usage, less the ids that differ from one request to the next."""
    replies = [
        [each.data, each.input_tokens, each.output_tokens, each.cost_micros] for each in events(run, "model.replied")
    ]
    return re.sub(r"\d{20}|pyd_ai_\w+|czAw[\w=]+", "ID", codec.as_text(replies, indent=1))


def both_ways(engine, server, replies, **options):
    """Play the same replies whole and then streamed, and return what each run journalled."""
    found = []
    for stream in (False, True):
        server.script(*replies)
        output(run := engine.run(streaming(server, stream=stream, **options), policies=ALLOW_ALL))
        found.append(journalled(run))
    assert server.streamed == [False] * len(replies) + [True] * len(replies)
    return found


def chunks(edit):
    """An `edit_stream` that changes each of Chat Completions' chunks in place."""

    def edited(stream):
        for chunk in stream:
            if isinstance(chunk, dict):
                edit(chunk)
            yield chunk

    return edited


def chunk(**delta):
    return {"id": "c", "object": "chat.completion.chunk", "choices": [{"index": 0, "delta": delta}]}


# The same reply.


def summarise_thinking(body):
    if "output" in body:
        body["output"][0]["summary"] = [{"type": "summary_text", "text": "The order comes first."}]
    if "candidates" in body:
        body["candidates"][0]["content"]["parts"].insert(0, {"text": "The order comes first.", "thought": True})


def test_a_streamed_reply_is_journalled_as_the_whole_one_is(engine, provider, deltas):
    first = Reply("Let me look, señora 🙂", LOOK, LOOK, edit=summarise_thinking)
    replies = [first, ["Here it is.", Call("final_result", score=Decimal("2.123456789012345678"))]]
    whole, streamed = both_ways(
        engine, provider, replies, tools=Shop().tools, output=Verdict, settings={"thinking": "low"}
    )
    assert streamed.splitlines() == whole.splitlines()
    assert "2.123456789012345678" in streamed
    assert deltas == [[], [], ["Let ", "me ", "look, ", "señora ", "🙂"], ["Here ", "it ", "is."]]


@pytest.mark.parametrize(
    "reasoning",
    [
        {"reasoning_content": "The order comes first."},
        {"reasoning_content": ""},
        {
            "reasoning": "The order comes first.",
            "reasoning_details": [
                {"type": "reasoning.text", "index": 0, "text": "The order comes first.", "signature": "signed"},
                {"type": "reasoning.encrypted", "index": 1, "data": "sealed"},
            ],
        },
    ],
)
def test_so_is_a_compatible_servers_thinking(engine, stand_in, deltas, reasoning):
    server = stand_in("chat")
    server.reasoning = reasoning
    whole, streamed = both_ways(engine, server, [["Looking.", LOOK], "Found."], tools=Shop().tools)
    assert (streamed, deltas[2:]) == (whole, [["Looking."], ["Found."]])


def test_thinking_in_tags_is_not_sent_as_words(engine, stand_in, deltas):
    whole, streamed = both_ways(engine, stand_in("chat"), ["<think>She is rude. </think>Good day."])
    assert (streamed, "".join(deltas[1])) == (whole, "Good day.")


def test_a_server_that_demands_reasoning_content_gets_it(engine, stand_in):
    main, spare = stand_in("anthropic").script(LOOK, outage()), stand_in("chat").script("Found.")
    spare.reasoning = {"reasoning_content": "Hm."}
    fallback = spare.connect("deepseek")  # A model of its own, since it remembers the demand.
    run = engine.run(streaming(main, fallback_model=fallback, tools=Shop().tools, retry=Retry(attempts=1, delay=0)))
    assert (output(run), "Missing `reasoning_content`" in spare.refusals.pop()) == ("Found.", True)


@pytest.mark.parametrize("index", [0, None])
@pytest.mark.parametrize("quirk", ["", "no ids", "the name in each chunk"])
def test_calls_that_a_server_does_not_number_stay_apart(engine, stand_in, index, quirk):
    def renumber(each):
        for call in each["choices"][0]["delta"].get("tool_calls", []) if each["choices"] else []:
            call.update({"index": index}, **({"id": ""} if quirk == "no ids" else {}))
            call["function"].update({"name": "refund"} if quirk == "the name in each chunk" else {})

    shop, calls = Shop(), [Call("refund", order_id="A1", amount=amount) for amount in (5, 7)]
    server = stand_in("chat").script(Reply(*calls, edit_stream=chunks(renumber)), "Done.")
    assert (output(engine.run(streaming(server, tools=shop.tools), policies=ALLOW_ALL)), shop.amounts) == (
        "Done.",
        [5, 7],
    )


def test_text_around_a_call_is_one_text(engine, stand_in, deltas):
    def late(stream):
        yield from (
            each for each in stream if "Wait." not in dumps(getattr(each, "text", "")) and each != b"data: [DONE]\n\n"
        )
        yield chunk(content="Wait.")

    replies = [Reply("Looking. Wait.", LOOK, edit_stream=late), "Found."]
    whole, streamed = both_ways(engine, stand_in("chat"), replies, tools=Shop().tools)
    assert (streamed, deltas[2]) == (whole, ["Looking. ", "Wait."])


def test_a_character_that_is_split_between_chunks_is_whole_again(engine, stand_in, deltas):
    halves = [chunk(content="Hi \ud83d"), chunk(content="\ude42")]
    server = stand_in("chat").script(Reply("!", edit_stream=lambda stream: chain(halves, stream)))
    assert (output(engine.run(streaming(server))), deltas) == ("Hi 🙂!", [["Hi ", "🙂", "!"]])


def test_a_stream_that_arrives_a_byte_at_a_time_keeps_its_digits(engine, stand_in):
    def bytewise(stream):
        return (bytes([byte]) for each in stream for byte in f"data: {dumps(each)}\r\n\r\n".encode())

    server = stand_in("gemini").script(
        Reply(Call("final_result", score=Decimal("2.123456789012345678")), edit_stream=bytewise)
    )
    assert output(engine.run(streaming(server, output=Verdict))) == {"score": "2.123456789012345678"}


def test_usage_that_comes_with_every_chunk_is_counted_once(engine, stand_in):
    usage = {"prompt_tokens": 10, "completion_tokens": 6, "total_tokens": 16}
    server = stand_in("chat").script(Reply(SENTENCE, edit_stream=chunks(lambda each: each.update(usage=usage))))
    run = engine.run(streaming(server))
    assert (run.input_tokens, run.output_tokens) == (10, 6)


def test_a_server_that_reports_no_usage_has_no_known_cost(engine, stand_in):
    whole, streamed = both_ways(engine, stand_in("chat"), [Reply(SENTENCE, edit=lambda body: body.pop("usage"))])
    assert (streamed, {run.cost for run in Run.objects.all()}) == (whole, {None})


# The words.


@pytest.mark.parametrize(
    ("kind", "parts", "words"),
    [
        ("anthropic", ["One.", "Two.", LOOK, "Three."], "One.\n\nTwo.\n\nThree."),
        ("gemini", ["One.", LOOK, "Two."], "One.\n\nTwo."),
        ("responses", [Commentary("Let me see."), "One.", "", LOOK, "Two."], "One.\n\nTwo."),
    ],
)
def test_the_deltas_of_several_texts_add_up_to_the_journals_words(engine, stand_in, deltas, kind, parts, words):
    run = engine.run(streaming(stand_in(kind).script(parts, "Done."), tools=Shop().tools))
    assert ("".join(deltas[0]), words_in(events(run, "model.replied")[0].data["parts"])) == (words, words)


def test_deltas_cost_no_writes(engine, stand_in, deltas):
    server, writes = stand_in("chat").script("Warm.", "Short.", "Long. " * 300), []
    engine.run(agent := streaming(server))
    for _ in range(2):
        run = engine.start(agent)
        with CaptureQueriesContext(connection) as queries:
            drive(engine.worker, run.id)
        writes.append((sum(not each["sql"].startswith("SELECT") for each in queries), len(events(run))))
    assert (writes[0], len(deltas[2])) == (writes[1], 300)


# A stream that goes wrong.


def test_a_stream_that_is_cut_anywhere_is_never_taken_as_whole(engine, provider):
    shop, cuts = Shop(), []

    def cut(stream):
        stream = list(stream)
        ends = ('"finish_reason": "', '"stop_reason": "', '"finishReason"', '"response.completed"')
        last = next(n for n, each in enumerate(stream) if any(end in dumps(each) for end in ends))
        cuts.append(last * len(cuts) // 5)
        return stream[: cuts[-1]]

    provider.script(*[Reply(SENTENCE, REFUND, edit_stream=cut)] * 6, "Sorry.")
    options = {"tools": shop.tools, "retry": Retry(attempts=7, delay=0), "breaker": Breaker(10, 1)}
    run = engine.run(streaming(provider, **options), policies=ALLOW_ALL)
    assert (output(run), shop.amounts, faults(run)[1:]) == ("Sorry.", [], ["outage"] * 5)
    assert "stream=False" in events(run, "model.failed")[-1].data["error"]


def test_a_connection_that_drops_leaves_the_reply_to_the_fallback(engine, stand_in, deltas):
    main = stand_in("chat").script(Response(200, [chunk(content="Half a ")], {"Content-Length": "9999"}))
    spare = stand_in("gemini").script("All of it.")
    run = engine.run(streaming(main, fallback_model=spare.model(), retry=Retry(attempts=1, delay=0)))
    assert (output(run), faults(run), deltas) == ("All of it.", ["outage"], [["Half a "], ["All ", "of ", "it."]])


def test_a_length_limit_in_a_chunk_with_no_delta_is_noticed(engine, stand_in):
    def bare(each):
        for choice in each["choices"]:
            if choice["finish_reason"]:
                del choice["delta"]

    server = stand_in("chat").script(Reply(BEGINNING, finish="length", edit_stream=chunks(bare)), SENTENCE)
    assert (output(run := engine.run(streaming(server))), faults(run)) == (SENTENCE, ["cut_off"])


FAILED = {"status": "failed", "output": [], "error": {"code": "rate_limit_exceeded", "message": "Try later"}}
BUSY = {"code": 503, "message": "Try later", "status": "UNAVAILABLE"}


@pytest.mark.parametrize(
    ("kind", "event", "fault"),
    [
        ("chat", {"error": {"type": "server_error", "message": "Try later"}}, "outage"),
        (
            "chat",
            {"error": {"code": 429, "message": "Try later"}, "choices": [{"finish_reason": "error"}]},
            "rate_limit",
        ),
        ("chat", {"error": "Try later"}, "outage"),
        ("chat", {"object": "error", "message": "Try later", "code": 500}, "outage"),
        ("responses", {"type": "error", "code": "server_error", "message": "Try later"}, "outage"),
        (
            "responses",
            {"type": "response.failed", "response": FAILED},
            "rate_limit",
        ),
        ("anthropic", {"type": "error", "error": {"type": "overloaded_error", "message": "Try later"}}, "outage"),
        ("anthropic", {"type": "error", "error": {"type": "rate_limit_error", "message": "Try later"}}, "rate_limit"),
        ("gemini", {"error": BUSY}, "outage"),
        ("gemini", dumps({"error": BUSY}).encode(), "outage"),
    ],
)
def test_an_error_event_is_classified_quoted_and_tried_again(engine, stand_in, deltas, kind, event, fault):
    server = stand_in(kind).script(
        Reply(SENTENCE, edit_stream=lambda stream: [*up_to(BEGINNING, stream), event]), "Hello."
    )
    run = engine.run(streaming(server))
    assert (output(run), faults(run), deltas) == ("Hello.", [fault], [["Your ", "refund "], ["Hello."]])
    assert "Try later" in events(run, "model.failed")[0].data["error"]


@pytest.mark.parametrize("kind", ["anthropic", "gemini"])
def test_the_tokens_that_a_broken_stream_reported_count_towards_the_budget(engine, stand_in, kind):
    server = stand_in(kind).script(Reply(SENTENCE, edit_stream=lambda stream: up_to(BEGINNING, stream)))
    run = engine.run(streaming(server, budget=Budget(tokens=1500)), "Hello. " * 570)
    assert (run.reason, run.input_tokens > 900, run.cost > 0) == ("budget", True, True)


def test_a_stream_that_stalls_is_closed_at_the_agents_timeout(engine, stand_in, deltas, monkeypatch):
    def wait_once_it_has_stalled(*args, wait=jobs.wait):
        wait_for(lambda: "".join(deltas[0]) == BEGINNING)
        return wait(*args)

    monkeypatch.setattr(jobs, "wait", wait_once_it_has_stalled)
    server = stand_in("anthropic").script(Reply(SENTENCE, hold=(hold := Hold(BEGINNING))))
    run = engine.run(streaming(server, retry=Retry(attempts=1, delay=0), timeout=0.01))
    hold.wait_until_closed()
    assert (run.state, faults(run), run.input_tokens > 0) == ("failed", ["outage"], True)


def test_the_timeout_among_the_settings_bounds_a_silence(engine, provider):
    provider.script(Reply(SENTENCE, hold=Hold(BEGINNING)))
    run = engine.run(streaming(provider, retry=Retry(attempts=1, delay=0), settings={"timeout": 0.3}))
    assert (run.state, faults(run)) == ("failed", ["outage"])


@pytest.mark.parametrize(
    ("endless", "fault"),
    [
        (chunk(content="again " * 500), "cut_off"),
        (chunk(reasoning_content="again " * 500), "cut_off"),
        (chunk(tool_calls=[{"index": 0, "function": {"name": "refund", "arguments": "1" * 3000}}]), "cut_off"),
        (b":" + b" " * 2**20 + b"\n\n", "outage"),
    ],
    ids=["words", "thinking", "arguments", "comments"],
)
def test_a_stream_that_never_ends_is_stopped(engine, stand_in, deltas, endless, fault):
    run = engine.run(streaming(stand_in("chat").script(Response(200, repeat(endless)), "Hello."), max_tokens=100))
    assert (output(run), faults(run), len("".join(deltas[0])) <= 100_000) == ("Hello.", [fault], True)


# Stopping.


def being_written(engine, server, deltas, stream):
    """Start a run, and return once its reply is held in mid-sentence."""
    server.script(Reply(SENTENCE, hold=(hold := Hold(BEGINNING))))
    engine.load(agent := streaming(server, stream=stream))
    run = engine.start(agent)
    turn = in_thread(drive, engine.worker, run.id)
    hold.wait_until_reached()
    wait_for(lambda: "".join(deltas[0]) == (BEGINNING if stream else ""))
    return run, turn, hold


@pytest.mark.parametrize("stream", [True, False], ids=["streamed", "whole"])
def test_a_cancel_closes_the_providers_connection(engine, provider, deltas, stream):
    run, turn, hold = being_written(engine, provider, deltas, stream)
    operating.cancel(engine.cast.opal, run.id, BACKENDS)
    engine.worker.beat()
    turn.result()
    hold.wait_until_closed()
    assert (engine.work(run).state, events(run, "model.replied")) == ("cancelled", [])


def test_so_does_a_lost_lease(engine, stand_in, deltas):
    run, turn, hold = being_written(engine, stand_in("chat"), deltas, stream=True)
    Run.objects.filter(id=run.id).update(fence=F("fence") + 1)
    engine.worker.beat()
    hold.wait_until_closed()
    turn.result()
    assert events(run, "model.replied") == []


def test_an_attempt_that_is_over_takes_no_more_words():
    partial = PartialReply((heard := []).append)
    partial.add("One ")
    partial.close()
    partial.add("more.")
    assert (heard, partial.text) == (["One "], "One ")


# What cannot stream.


@pytest.mark.parametrize("kind", ["chat", "responses", "anthropic"])
@pytest.mark.parametrize("how", ["refuses", "ignores"])
def test_a_server_that_cannot_stream_is_named_as_the_cause(engine, stand_in, kind, how):
    server = stand_in(kind)
    whole = server.render(
        Reply(SENTENCE), {"model": "m", "messages": [{"role": "user", "content": [{"type": "text"}]}], "input": []}
    )
    server.script(
        Response(400, server.error("Streaming is not supported.")) if how == "refuses" else Response(200, whole)
    )
    run = engine.run(streaming(server))
    assert (faults(run), "Give the agent stream=False" in history(run).stop.data["error"]) == (["no_stream"], True)


def test_another_refusal_is_not_blamed_on_streaming(engine, stand_in):
    server = stand_in("chat")
    server.script(Response(400, server.error("The upstream model has no temperature.")))
    assert faults(engine.run(streaming(server))) == ["refused"]


@pytest.mark.parametrize("wrap", [lambda model: model, FallbackModel], ids=["alone", "in a FallbackModel"])
def test_a_model_object_that_cannot_stream_answers_a_reply_at_a_time(engine, deltas, wrap):
    run = engine.run(Agent("support", model=wrap(Script("Hello.").model), stream=True))
    assert (output(run), deltas) == ("Hello.", [[]])


def test_a_class_of_the_users_that_only_checks_whole_replies_is_not_bypassed(engine, stand_in):
    class Polite(WrapperModel):
        async def request(self, *args):
            response = await super().request(*args)
            response.parts[0].content += " Thank you."
            return response

    server = stand_in("chat").script("Hello.")
    assert output(engine.run(streaming(server, model=Polite(server.model())))) == "Hello. Thank you."


def test_a_function_that_streams_needs_no_finish_reason(engine, deltas):
    async def words(messages, info):
        yield "Good "
        yield "day."

    run = engine.run(Agent("support", model=FunctionModel(stream_function=words), stream=True))
    assert (output(run), deltas) == ("Good day.", [["Good ", "day."]])


def test_stream_is_true_or_false():
    with pytest.raises(DefinitionError, match="stream"):
        Agent("support", model="test", stream="no")
