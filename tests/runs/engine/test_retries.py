from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from types import SimpleNamespace

import pytest

from runs.engine import jobs, retries
from sayso import Agent, Retry, Retryable, ToolCall, tool, workflow
from tests.support.engine import ALLOW_ALL, Hang, Script, call, history, output
from tests.support.services import wait_for
from tests.support.shop import AT_ONCE, Shop


@pytest.mark.parametrize(("tries", "ceiling"), [(1, 2), (2, 4), (3, 8), (5, 30), (10**6, 30)])
def test_the_wait_doubles_up_to_its_cap_and_is_jittered(tries, ceiling):
    waits = {retries.delay(Retry(delay=2, max_delay=30), tries) for _ in range(50)}
    assert ceiling / 2 <= min(waits) < max(waits) <= ceiling


def http_error(retry_after):
    error = OSError()
    error.response = SimpleNamespace(headers={"Retry-After": retry_after})
    return error


@pytest.mark.parametrize(("header", "seconds"), [("120", 120), ("soon", None), ("nan", None), ("12:00", None)])
def test_retry_after_is_read_from_an_http_librarys_exception(header, seconds):
    assert retries.retry_after(http_error(header)) == seconds


def test_retry_after_may_be_a_date_and_is_capped_at_a_day():
    asked = retries.retry_after(http_error(format_datetime(datetime.now(UTC) + timedelta(days=30), usegmt=True)))
    assert retries.delay(Retry(), 1, asked) == 86400


@pytest.mark.both_databases
def test_a_long_backoff_holds_no_worker_and_is_not_cut_short(engine):
    shop = Shop()
    shop.faults = [Retryable("slow down", after=3600)]
    run = engine.run(shop.goodwill, policies=ALLOW_ALL)
    assert (run.state, run.reason, run.leased, engine.worker.leases) == ("waiting", "timer", False, {})
    assert (engine.after(run, minutes=50).state, len(shop.keys)) == ("waiting", 1)
    assert (engine.after(run, minutes=11).state, shop.amounts) == ("completed", [5])


def test_retries_are_bounded_and_never_call_the_model_again(engine):
    shop = Shop(retry=Retry(attempts=4, delay=60))
    shop.faults = [Retryable("busy")] * 9
    script = Script(call("refund", order_id="A1", amount=5), "Done!")
    run = engine.run(Agent("support", model=script.model, tools=shop.tools), policies=ALLOW_ALL)
    for _ in range(5):
        engine.after(run, seconds=61)
    assert (len(shop.keys), len(script.requests), script.told[0]["status"]) == (4, 2, "failed")


def test_a_read_that_times_out_is_retried(engine):
    hang = Hang()

    @tool(effect="read", timeout=0.01, retry=Retry(delay=60))
    def search(call: ToolCall) -> int:
        if call.attempt == 1:
            hang(call)
        return call.attempt

    run = engine.run(workflow(name="searching")(lambda ctx: ctx.call(search)))
    hang.wait()
    search.timeout = 60
    assert (hang.call.cancelled, output(engine.after(run, seconds=61))) == (True, 2)
    hang.release()


def test_a_hanging_tool_cannot_take_more_than_its_share_of_threads(engine, monkeypatch):
    monkeypatch.setattr(jobs, "MAX_ABANDONED", 2)
    hang, started = Hang(), []

    @tool(effect="read", timeout=0.01, retry=Retry(attempts=5, delay=0), breaker=None)
    def hanging() -> None:
        started.append(1)
        hang()

    run = engine.run(workflow(name="waiting")(lambda ctx: ctx.call(hanging)))
    assert "2 earlier attempts timed out" in history(run).stop.data["error"]
    hang.release()
    wait_for(lambda: not jobs.has_too_many_abandoned("hanging") and len(started) == 2)


def test_a_failing_read_keeps_its_traceback_in_the_journal_and_out_of_the_log(engine, caplog):
    @tool(effect="read", retry=AT_ONCE)
    def broken() -> None:
        raise KeyError("a customer's secret")

    run = engine.run(workflow(name="trying")(lambda ctx: ctx.call(broken)))
    step = history(run).step(1)
    assert (run.state, step.attempts, "in broken" in step.outcome["traceback"]) == ("failed", 3, True)
    assert "secret" not in caplog.text
