"""`GET /runs/{id}/stream` over a real socket, with the real engine and a provider's stand-in."""

import asyncio
import json
from contextlib import aclosing

import pytest

from approvals.gate import BACKENDS
from console.operations import erasure
from people.roles import COMMAND_LINE
from runs.control import operating
from runs.driver import drive
from runs.engine.workers import LocalWorker
from runs.redaction import patterns
from runs.redaction.patterns import MASK
from runs.streaming import following, publishing, transport
from sayso import Agent, Retry, tool, workflow
from tests.support.engine import Hang, events, in_thread
from tests.support.providers.server import Call, Hold, Reply, Response, up_to
from tests.support.services import wait_for

SENTENCE = "Your refund is on its way."
DONE = ("ended", {"state": "completed", "output": SENTENCE})


@tool(effect="write")
def refund(order: str) -> str:
    """Refund an order."""
    return "Refunded."


@tool(effect="read", secret=["password"])
def sign_in(password: str) -> str:
    """Sign in."""
    return "Signed in."


@pytest.fixture
def model(stand_in):
    return stand_in("chat")


@pytest.fixture
def begin(engine, model):
    """Starts a run with these replies, and works on it in the background. `run.worked` is that work's future."""
    started = []

    def start(*replies, tools=(refund,), stream=True):
        model.script(*replies)
        agent = Agent("support", model=model.model(), tools=tools, stream=stream, retry=Retry(attempts=2))
        engine.load(agent)
        run = engine.start(agent)
        run.worked = in_thread(drive, engine.worker, run.id)
        started.append(run.worked)
        return run

    yield start
    for hold in model.holds:
        hold.release()
    for worked in started:
        worked.result(30)


def held(text=SENTENCE, after="Your refund ", *calls, **options):
    hold = Hold(after)
    return Reply(text, *calls, hold=hold, **options), hold


def cut_off(events):
    return up_to("Sorry, no ", events)


@pytest.mark.both_databases
def test_words_come_while_the_reply_is_written_and_cost_no_event(web, begin):
    reply, hold = held()
    run = begin(reply)
    stream = web.stream(run)

    assert stream.response.headers["Content-Type"] == "text/event-stream"
    assert stream.until("Your refund ")["step"] == 1
    hold.release()
    assert list(stream)[-1] == DONE
    assert (stream.text, set(stream.names)) == (SENTENCE, {"text", "ended"})
    assert [event.type for event in events(run)] == ["run.created", "run.claimed", "model.replied", "run.completed"]


def test_an_agent_that_does_not_stream_gives_a_reply_at_a_time_across_an_approval(web, begin, engine):
    run = begin(["I will ask.", Call("refund", order="1")], SENTENCE, stream=False)
    stream = web.stream(run)
    stream.until("waiting")
    engine.decide("abe", "approve")
    engine.work()

    stream.until("ended")
    assert stream.events == [
        ("text", {"step": 1, "delta": "I will ask."}),
        ("waiting", {"kind": "approval"}),
        ("text", {"step": 3, "delta": SENTENCE}),
        DONE,
    ]


def test_a_wait_is_told_to_a_new_reader_and_not_again_to_one_that_resumes(web, begin, engine):
    run = begin(Call("refund", order="1"))
    run.worked.result()
    first = web.stream(run)
    assert first.until("waiting") == {"kind": "approval"}

    again = web.stream(run, first.id)
    operating.pause(engine.cast.opal, run.id, BACKENDS)
    assert again.until("waiting") == {"kind": "paused"}


def test_a_workflow_that_has_ended_gives_its_end_and_then_no_content(web, engine):
    run = engine.run(workflow(lambda ctx, input: {"lines": "a\n\nevent: text\u2028"}, name="flow"))
    stream = web.stream(run)

    assert list(stream) == [("ended", {"state": "completed", "output": {"lines": "a\n\nevent: text\u2028"}})]
    assert web.stream(run, stream.id).response.status == 204


def test_a_long_run_is_read_a_page_at_a_time(web, begin, monkeypatch):
    monkeypatch.setattr(following, "PAGE", 2)
    run = begin(*([f"Try {number}.", Call("nothing", number=number)] for number in range(4)), SENTENCE)
    run.worked.result()

    stream = web.stream(run)
    assert list(stream)[-1] == DONE
    assert stream.text == f"Try 0.|Try 1.|Try 2.|Try 3.|{SENTENCE}"


@pytest.mark.parametrize("by", ["header", "query", "both"])
def test_a_reader_resumes_in_mid_sentence(web, begin, by):
    first_hold, second_hold = Hold(), Hold()

    def twice(events):
        yield from (*up_to("Your ", events), first_hold, *up_to("is ", events), second_hold, *events)

    run = begin(Reply(SENTENCE, edit_stream=twice))
    first = web.stream(run)
    first.until("Your ")
    first.close()
    first_hold.release()

    query = {"header": "", "query": f"after={first.id}", "both": f"after={run.id}-0-0"}[by]
    second = web.stream(run, "" if by == "query" else first.id, query=query)
    second.until("refund is ")
    second_hold.release()
    assert list(second)[-1] == DONE
    assert first.text + second.text == SENTENCE


def test_nothing_is_queued_for_a_slow_reader_which_then_gets_all_that_it_missed_at_once(begin):
    first_hold, second_hold, words = Hold(), Hold(), "word " * 300

    def twice(events):
        yield from (*up_to("Your ", events), first_hold, *up_to(words, events), second_hold, *events)

    run = begin(Reply(f"Your {words}end.", edit_stream=twice))

    async def read_slowly():
        async with aclosing(following.follow(run.id)) as events:
            await anext(events)
            first_hold.release()
            wait_for(lambda: transport.cache.beyond(run.id, len(words) + 4, of_draft=2), "the last word")
            return await anext(events)

    assert asyncio.run(read_slowly()).delta == words
    second_hold.release()


def test_any_id_resumes_from_the_journal_alone(web, begin, monkeypatch):
    reply, hold = held()
    run = begin(["Let me look.", Call("nothing")], reply)
    whole = web.stream(run)
    whole.until("Let me look.|Your refund ")
    hold.release()
    whole.until("ended")
    monkeypatch.setattr(transport, "cache", transport.DraftCache())

    for count, id in enumerate(whole.ids[:-1], 1):
        told = [*whole.events[:count], *web.stream(run, id)]
        assert "".join(data.get("delta", "") for _, data in told) == f"Let me look.{SENTENCE}"


@pytest.mark.parametrize("id", ["nonsense", "{run}-999-0", "another-1-0", "{run}-1-0-1-5-short"])
def test_an_id_that_is_not_of_this_stream_is_refused(web, engine, id):
    run = engine.run(workflow(lambda ctx, input: 1, name="flow"))
    response = web.stream(run, id.format(run=run.id)).response

    assert response.status == 422
    assert "not the id of an event in this run's stream" in json.load(response)["detail"]


def test_a_reply_that_is_tried_again_is_taken_back_also_from_a_reader_who_was_away(web, begin, engine):
    broken, hold = held("Sorry, no such order.", "Sorry, ", edit_stream=cut_off)
    run = begin(broken, f"Sorry, {SENTENCE}")
    present = web.stream(run)
    present.until("Sorry, ")
    left_at = present.id
    hold.release()

    assert present.until("reset") == {"step": 1}
    run.worked.result()
    engine.after(minutes=1)
    present.until("ended")
    assert present.text == f"Sorry, {SENTENCE}"
    returned = web.stream(run, left_at)
    assert list(returned)[:-1] == [("reset", {"step": 1}), ("text", {"step": 1, "delta": f"Sorry, {SENTENCE}"})]
    assert list(web.stream(run, returned.ids[0])) == returned.events[1:]


def test_the_words_of_a_worker_that_has_lost_the_run_are_taken_back_and_never_mix_in(web, begin, engine, move_clock):
    (lost, lost_hold), (reply, hold) = held("Sorry, no such order was ever placed here.", "Sorry, "), held()
    run = begin(lost, reply)
    stream = web.stream(run)
    stream.until("Sorry, ")

    move_clock(seconds=11)
    taken_over = in_thread(drive, LocalWorker(engine.worker.catalog, BACKENDS), run.id)
    stream.until("reset")
    stream.until("Your refund ")
    lost_hold.release()
    run.worked.result()
    hold.release()
    taken_over.result()
    assert list(stream)[-1] == DONE
    assert (stream.text, stream.names.count("reset")) == (SENTENCE, 1)


def test_words_that_the_journal_does_not_bear_out_are_replaced(web, begin):
    reply, hold = held()
    run = begin(reply)
    stream = web.stream(run)
    stream.until("Your refund ")
    patterns.add(COMMAND_LINE, "refund")
    hold.release()

    stream.until("ended")
    assert stream.names[-3:] == ["reset", "text", "ended"]
    assert stream.text == f"Your {MASK} is on its way."


def test_a_cancelled_reply_is_taken_back(web, begin, engine):
    run = begin(held()[0])
    stream = web.stream(run)
    stream.until("Your refund ")
    operating.cancel(engine.cast.opal, run.id, BACKENDS)

    assert list(stream) == [("reset", {"step": 1}), ("ended", {"state": "cancelled", "output": None})]


def test_a_failed_run_ends_its_stream_which_goes_on_once_it_is_resumed(web, begin, engine):
    run = begin(Response(401, {"error": {"message": "No key."}}), SENTENCE)
    failed = web.stream(run)
    assert list(failed)[-1] == ("ended", {"state": "failed", "output": None})
    run.worked.result()

    operating.resume(engine.cast.opal, run.id, operating.ResumeOptions(), BACKENDS)
    resumed = web.stream(run, failed.id)
    engine.work()
    assert (list(resumed)[-1], resumed.text) == (DONE, SENTENCE)


def test_an_erased_run_has_no_stream(web, begin):
    run = begin(SENTENCE)
    run.worked.result()
    erasure.erase(COMMAND_LINE, run.id)

    assert web.stream(run).response.status == 410


def test_a_pattern_that_is_split_between_deltas_stays_hidden_and_the_rest_is_live(web, begin):
    patterns.add(COMMAND_LINE, r"\b\d{4} \d{4}\b")
    reply, hold = held("Card 4242 4242 was charged.", "Card 4242 ")
    stream = web.stream(begin(reply))
    stream.until("Card ")
    hold.release()

    stream.until("ended")
    assert (stream.text, set(stream.names)) == (f"Card {MASK} was charged.", {"text", "ended"})


def test_a_secret_that_the_same_reply_goes_on_to_pass_is_never_sent(web, begin):
    reply, hold = held("I will use open sesame now.", "now.", Call("sign_in", password="open sesame"))
    run = begin(reply, "Done.", tools=[sign_in])
    stream = web.stream(run)
    hold.wait_until_reached()
    hold.release()

    stream.until("ended")
    assert (stream.text, stream.names) == (f"I will use {MASK} now.|Done.", ["text", "text", "ended"])
    assert transport.cache.latest(run.id) == 0


class TestWithRedis:
    @pytest.fixture(autouse=True)
    def redis(self, redis_server, monkeypatch):
        monkeypatch.setattr("django.conf.settings.SAYSO_REDIS_URL", redis_server.url)
        monkeypatch.setattr("runs.broker.broker_is_down", True)  # The test's own engine takes the runs.
        monkeypatch.setattr(publishing, "RETRY_SECONDS", 0.05)
        return redis_server

    def test_redis_holds_no_word_and_only_for_a_while_and_readers_share_a_connection(self, web, begin, redis):
        run = begin(held()[0])
        for stream in [web.stream(run) for _ in range(5)]:
            stream.until("Your refund ")

        stored = repr(redis.client.xrange(transport.KEY))
        assert run.id in stored
        assert not any(word in stored for word in ("Your", "refund"))
        assert 0 < redis.client.ttl(transport.KEY) <= transport.EXPIRY_SECONDS
        assert [each["cmd"] for each in redis.client.client_list()].count("xread") == 1

    def test_a_gap_is_mended_while_the_reply_goes_on(self, web, begin, redis, monkeypatch):
        first_hold, second_hold = Hold(), Hold()

        def twice(events):
            yield from (*up_to("Your ", events), first_hold, *up_to("is ", events), second_hold, *events)

        run = begin(Reply(SENTENCE, edit_stream=twice))
        wait_for(lambda: redis.client.xlen(transport.KEY))
        redis.client.flushall()
        stream = web.stream(run)
        monkeypatch.setattr(publishing, "WHOLE_SECONDS", 0)
        first_hold.release()

        stream.until("Your refund is ")
        second_hold.release()

    def test_a_writer_of_redis_can_neither_add_words_nor_break_the_stream(self, web, begin, redis):
        reply, hold = held()
        run = begin(reply)
        stream = web.stream(run)
        stream.until("Your refund ")
        redis.client.xadd(transport.KEY, {"nonsense": "x"})
        redis.client.xadd(transport.KEY, {f"{run.id} 2 1 12 52": "x" * 68})
        wait_for(lambda: transport.cache.beyond(run.id, 12, of_draft=2), "the forged piece to arrive")
        hold.release()

        assert (list(stream)[-1], stream.text) == (DONE, SENTENCE)

    def test_when_redis_dies_the_journal_gives_the_rest(self, web, begin, redis, caplog):
        reply, hold = held()
        stream = web.stream(begin(reply))
        stream.until("Your refund ")
        redis.stop()
        hold.release()

        assert list(stream)[-1] == DONE
        assert (stream.text, set(stream.names)) == (SENTENCE, {"text", "ended"})
        assert "refund" not in caplog.text

    def test_the_run_does_not_wait_for_a_redis_that_hangs(self, web, begin, monkeypatch):
        hang = Hang()
        monkeypatch.setattr(transport, "send", hang)
        reply, hold = held()
        stream = web.stream(begin(reply))
        hang.wait()
        hold.release()

        try:
            assert list(stream) == [("text", {"step": 1, "delta": SENTENCE}), DONE]
        finally:
            hang.release()
