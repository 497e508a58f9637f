"""Async tools share an event loop. None of them can make another run late, twice or not at all."""

import asyncio
import contextvars
import sys
import threading

import pytest

from approvals.gate import BACKENDS
from runs import holds
from runs.control import operating
from runs.engine import jobs
from runs.engine import jobs as engine_jobs
from sayso import Retry, tool, workflow
from tests.support.engine import ALLOW_ALL, Hang, events, history, in_thread, output
from tests.support.services import wait_for


@pytest.fixture
def blocked():
    """The shared loop, held by a tool named `report` until `release`."""
    hang = Hang()

    async def report():
        hang()

    job = engine_jobs.Job("report", report)
    hang.wait()
    yield hang
    hang.release()
    assert job.wait(60)


def drain():
    """Returns once all that was queued on the shared loop has had its turn."""
    assert engine_jobs.Job("last", lambda: asyncio.sleep(0.01)).wait(60)


def paying(**options):
    paid = []

    @tool(**{"retry": Retry(delay=60), **options})
    async def pay() -> str:
        paid.append(1)
        return "paid"

    return workflow(name="paying")(lambda ctx: ctx.call(pay)), paid


def test_a_write_that_is_given_up_before_it_began_never_begins_and_asks_nobody(engine, blocked):
    agent, paid = paying(timeout=0.3)
    run = engine.run(agent, policies=ALLOW_ALL)
    assert (engine.pending(), history(run).step(1).doubts) == ([], {})
    blocked.release()
    drain()
    assert paid == []
    agent.tools["pay"].timeout = 60
    assert (output(engine.after(run, seconds=61)), paid) == ("paid", [1])


def test_the_tool_that_blocks_the_loop_is_named_in_the_journal_and_the_log(engine, blocked, caplog):
    run = engine.run(paying(timeout=1.2)[0], policies=ALLOW_ALL)
    [retrying] = events(run, "call.retrying")
    assert "report is blocking" in retrying.data["error"]
    assert "report is blocking" in caplog.text


def test_an_attempt_that_never_began_is_not_counted(engine, blocked):
    agent, paid = paying(timeout=0.05, retry=Retry(attempts=1, delay=60))
    run = engine.run(agent, policies=ALLOW_ALL)
    for _ in range(6):
        engine.after(run, seconds=61)
    assert (run.state, run.reason) == ("waiting", "timer")  # Neither failed, nor behind an open breaker.
    blocked.release()
    agent.tools["pay"].timeout = 60
    assert (output(engine.after(run, seconds=61)), paid) == ("paid", [1])


def test_a_write_that_can_never_begin_fails_in_the_end(engine, blocked):
    agent, paid = paying(timeout=0.02, retry=Retry(attempts=1, delay=0))
    run = engine.run(agent, policies=ALLOW_ALL)
    assert (run.state, run.flags, engine.pending(), paid) == ("failed", "write_failed", [], [])


STOPS = {
    "cancel": lambda engine, run: operating.cancel(engine.cast.opal, run.id, BACKENDS),
    "deny": lambda engine, run: engine.set_policies("policies: [{name: never, then: deny}]"),
    "hold": lambda engine, run: holds.hold(engine.cast.opal, holds.EVERYTHING),
}


@pytest.mark.both_databases
@pytest.mark.parametrize("stop", STOPS)
def test_a_write_that_waited_for_the_loop_is_checked_again_before_it_begins(engine, blocked, stop):
    agent, paid = paying(retry=Retry(delay=0))
    engine.load(agent, policies=ALLOW_ALL)
    run = engine.start(agent)
    working = in_thread(engine.work)
    wait_for(lambda: jobs.blocker_of("tools"), "the write to be kept waiting")
    STOPS[stop](engine, run)
    blocked.release()
    working.result()
    drain()
    assert (paid, engine.pending()) == ([], [])


def test_a_write_that_waited_for_the_loop_runs_once_it_is_free(engine, blocked):
    agent, paid = paying(retry=Retry(delay=0))
    engine.load(agent, policies=ALLOW_ALL)
    run = engine.start(agent)
    working = in_thread(engine.work, run)
    wait_for(lambda: jobs.blocker_of("tools"), "the write to be kept waiting")
    blocked.release()
    assert (output(working.result()), paid) == ("paid", [1])


def test_a_loop_that_stays_blocked_no_longer_holds_up_other_tools(engine, blocked, monkeypatch):
    monkeypatch.setattr(jobs, "STUCK_SECONDS", 0.1)
    agent, paid = paying(timeout=0.2)
    run = engine.run(agent, policies=ALLOW_ALL)
    agent.tools["pay"].timeout = 60
    assert (output(engine.after(run, seconds=61)), paid) == ("paid", [1])


async def exiting():
    sys.exit(1)


async def stopping():
    asyncio.get_running_loop().stop()


@pytest.mark.parametrize("mischief", [exiting, stopping])
def test_a_task_that_ends_the_loop_is_logged_and_later_writes_run(engine, caplog, mischief):
    tasks = []

    @tool(effect="read")
    async def spawn() -> None:
        tasks.append(asyncio.create_task(mischief()))
        await asyncio.sleep(0.01)

    engine.run(workflow(name="spawning")(lambda ctx: ctx.call(spawn)))
    agent, paid = paying()
    assert (output(engine.run(agent, policies=ALLOW_ALL)), paid) == ("paid", [1])
    assert "stopped the event loop" in caplog.text
    # Left unread, it is logged when it is collected. On Python 3.11 that breaks any `ast.parse` under way.
    tasks[0].exception()


def test_calls_that_hang_in_threads_do_not_use_up_the_loops_executor(engine):
    hang = Hang()
    jobs = [engine_jobs.Job("hanging", lambda: asyncio.to_thread(hang)) for _ in range(40)]
    hang.wait()

    @tool(timeout=20)
    async def pay() -> str:
        return await asyncio.to_thread(str, "paid")

    run = engine.run(workflow(name="paying")(lambda ctx: ctx.call(pay)), policies=ALLOW_ALL)
    hang.release()
    assert output(run) == "paid"
    assert all(job.wait(60) for job in jobs)


def test_async_tools_can_share_a_client_that_belongs_to_one_loop(engine):
    loops = set()

    async def note_loop() -> None:
        loops.add(asyncio.get_running_loop())

    first, second = (tool(name=name, effect="read")(note_loop) for name in ("first", "second"))
    engine.run(workflow(name="both")(lambda ctx: [ctx.call(first), ctx.call(second)]))
    assert len(loops) == 1


def test_what_one_runs_code_keeps_in_its_context_or_thread_is_not_seen_by_the_next(engine):
    customer, local = contextvars.ContextVar("customer", default=None), threading.local()

    @tool(effect="read")
    def plain(name: str) -> list:
        seen = [customer.get(), getattr(local, "name", None)]
        customer.set(name)
        local.name = name
        return seen

    @tool(effect="read")
    async def awaited(name: str) -> list:
        seen = [customer.get()]
        customer.set(name)
        return seen

    @workflow
    def serving(ctx, name):
        seen = [customer.get()]
        customer.set(name)
        return seen + ctx.call(plain, name=name) + ctx.call(awaited, name=name)

    engine.run(serving, "Ann")
    assert output(engine.work(engine.start(serving, "Bo"))) == [None] * 4
