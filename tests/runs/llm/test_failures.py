"""Providers' faults, over real HTTP, from a local server that keeps a ledger of its requests."""

import pytest

from approvals.gate import BACKENDS
from runs.control import operating
from runs.driver import drive
from sayso import Agent, Breaker, Retry
from tests.support.engine import ALLOW_ALL, Script, events, history, in_thread, notices, output
from tests.support.providers.server import Call, Reply, Response, tokens_in
from tests.support.services import wait_for
from tests.support.shop import AT_ONCE, Shop


def error(status, code, **headers):
    return Response(status, {"error": {"message": f"It is {code}.", "type": code, "code": code}}, headers)


OUTAGE = error(503, "overloaded")
WAIT = {"Retry-After": "600"}


@pytest.fixture
def provider(stand_in):
    return stand_in("chat")


def faults(run):
    return [each.data["fault"] for each in events(run, "model.failed")]


@pytest.mark.parametrize(
    ("first", "fault"),
    [
        (error(429, "rate_limit_exceeded"), "rate_limit"),
        (OUTAGE, "outage"),
        (" ", "empty"),
        (Response(200, "<html>"), "outage"),
    ],
)
def test_a_passing_fault_is_retried_and_every_attempt_is_on_record(engine, provider, first, fault):
    provider.script(first, "Hello.")
    run = engine.run(Agent("chat", model=provider.model(), retry=AT_ONCE))
    assert (output(run), faults(run), len(provider.requests)) == ("Hello.", [fault], 2)


def test_retry_after_is_honoured_without_holding_a_worker(engine, provider):
    provider.script(error(429, "rate_limit_exceeded", **WAIT), "Hello.")
    run = engine.run(Agent("chat", model=provider.model()))
    assert (engine.after(run, seconds=300).reason, run.leased, len(provider.requests)) == ("timer", False, 1)
    assert output(engine.after(run, seconds=301)) == "Hello."


@pytest.mark.parametrize(
    ("replies", "advice"),
    [
        ([error(401, "invalid_api_key")], "refused the API key"),
        ([error(400, "context_length_exceeded")], "too long for the model's context"),
        ([error(429, "insufficient_quota")], "no quota"),
        ([error(400, "exceed_context_size_error")], "too long for the model's context"),
        ([error(404, "model_not_found")], "no such model"),
        ([error(404, "not_found_error")], "(at http://127.0.0.1:"),
        ([Reply(finish="content_filter")], "refused the request"),
        ([""] * 3, "reply was empty"),
        ([OUTAGE, OUTAGE, error(429, "rate_limit_exceeded", **WAIT)], "limiting the rate"),
    ],
)
def test_a_lasting_fault_stops_the_run_at_once_and_it_resumes_once_fixed(engine, provider, replies, advice):
    provider.script(*replies, "Hello.")
    run = engine.run(Agent("chat", model=provider.model(), retry=AT_ONCE))
    assert (run.state, len(provider.requests)) == ("failed", len(replies))
    assert advice in history(run).stop.data["error"]
    operating.resume(engine.cast.opal, run.id, operating.ResumeOptions(), BACKENDS)
    assert output(engine.work(run)) == "Hello."


def test_a_reply_that_was_cut_off_is_never_acted_on_and_gets_more_room(engine, provider):
    provider.script(Reply(Call("refund", order_id="A1", amount=5), finish="length"), "Hello.")
    shop = Shop()
    run = engine.run(Agent("chat", model=provider.model(), tools=shop.tools, max_tokens=100), policies=ALLOW_ALL)
    assert (shop.keys, faults(run)) == ([], ["cut_off"])
    assert run.input_tokens == sum(tokens_in(provider.prompt(each)) for each in provider.requests)
    assert [each["max_completion_tokens"] for each in provider.requests] == [100, 200]


@pytest.mark.both_databases
def test_the_fallback_model_answers_while_the_breaker_is_open(engine, provider):
    provider.script(*[OUTAGE] * 2, "Hello.")
    agent = Agent(
        "chat",
        model=provider.model(),
        fallback_model=Script("Standing in.").model,
        retry=AT_ONCE,
        breaker=Breaker(2, 600),
    )
    runs = [engine.run(agent), engine.run(agent)]
    assert ([(output(run), run.flags) for run in runs], len(provider.requests)) == (
        [("Standing in.", "degraded")] * 2,
        2,
    )
    engine.move_clock(seconds=601)
    assert (output(run := engine.run(agent)), run.flags) == ("Hello.", "")


def test_a_fallback_of_the_same_name_has_attempts_of_its_own(engine):
    agent = Agent("chat", model=Script(OSError()).model, fallback_model=Script("Standing in.").model, retry=AT_ONCE)
    assert output(engine.run(agent)) == "Standing in."


def test_without_a_fallback_the_run_waits_for_the_breaker_and_tells_its_owner(engine, provider):
    provider.script(*[OUTAGE] * 2, "Hello.")
    run = engine.run(Agent("chat", model=provider.model(), retry=AT_ONCE, breaker=Breaker(2, 600)))
    assert (run.reason, notices()) == ("breaker", [("breaker.open", "role:operator")])
    assert output(engine.after(run, seconds=601)) == "Hello."


def test_a_model_that_never_answers_times_out(engine):
    script = Script("Hello.", silent=True)
    run = engine.run(Agent("chat", model=script.model, timeout=0.01, retry=Retry(attempts=2, delay=0)))
    assert (run.state, faults(run)) == ("failed", ["outage"] * 2)


def test_a_cancelled_run_does_not_wait_for_its_model(engine):
    script = Script("Hello.", silent=True)
    engine.load(agent := Agent("chat", model=script.model))
    run = engine.start(agent)
    turn = in_thread(drive, engine.worker, run.id)
    wait_for(lambda: script.requests)
    operating.cancel(engine.cast.opal, run.id, BACKENDS)
    engine.worker.beat()
    turn.result()
    assert (engine.work(run).state, run.leased) == ("cancelled", False)
