"""One worker owns a run: slow tools, frozen workers, repeated messages, and decisions that race the worker."""

import pytest
from django.db import OperationalError

from approvals.gate import BACKENDS
from runs.control import operating
from runs.driver import MAX_CRASHES, drive
from runs.engine.workers import LocalWorker
from runs.journal.swap import swap
from sayso import ToolCall, tool, workflow
from tests.support.engine import ALLOW_ALL, Hang, at, events, history, in_thread, notices, output, work_together
from tests.support.services import wait_for
from tests.support.shop import Before, Shop

pytestmark = pytest.mark.on_postgresql


def under_way(engine, shop, hang):
    shop.faults = [Before(hang)]
    engine.load(shop.goodwill, policies=ALLOW_ALL)
    run = engine.start(shop.goodwill)
    turn = in_thread(drive, engine.worker, run.id)
    hang.wait()
    return run, turn


@pytest.mark.both_databases
def test_no_second_worker_starts_a_tool_that_takes_twenty_minutes(engine):
    shop, hang = Shop(timeout=1800), Hang()
    run, turn = under_way(engine, shop, hang)
    other = LocalWorker(engine.worker.catalog, BACKENDS)
    for _ in range(10):
        engine.move_clock(minutes=2)
        drive(engine.worker, run.id)
        engine.worker.beat()
        drive(other, run.id)
    assert not hang.call.cancelled
    hang.release()
    turn.result()
    assert (output(run), shop.amounts, len(events(run, "run.claimed"))) == ({"refunded": 5}, [5], 1)


@pytest.mark.both_databases
def test_quick_steps_keep_their_lease_though_the_heartbeat_never_gets_at_the_row(engine, monkeypatch):
    @tool(effect="read")
    def look(page: int) -> int:
        return page

    @workflow
    def leaf(ctx):
        return [ctx.call(look, page=page) for page in range(12)]

    def two_seconds_pass():
        engine.move_clock(seconds=2)
        in_thread(drive, other, run.id).result()

    monkeypatch.setattr("runs.engine.lease.CONNECTION_SECONDS", -1)
    engine.load(leaf)
    run, other = engine.start(leaf), LocalWorker(engine.worker.catalog, BACKENDS)
    with at("after:tool", two_seconds_pass, once=False):
        drive(engine.worker, run.id)
    assert (output(run), len(events(run, "run.claimed"))) == (list(range(12)), 1)


@pytest.mark.both_databases
def test_a_worker_that_froze_in_a_write_learns_that_it_lost_the_run_and_its_result_is_kept(engine):
    shop, hang = Shop(), Hang()
    run, turn = under_way(engine, shop, hang)
    frozen = engine.worker
    engine.load(shop.goodwill)
    engine.after(seconds=11)
    assert engine.pending()[0].approval.kind == "outcome"
    frozen.beat()
    assert hang.call.cancelled
    hang.release()
    turn.result()
    assert (engine.pending(), history(run).stop) == ([], None)
    assert (output(engine.work(run)), shop.amounts) == ({"refunded": 5}, [5])


@pytest.mark.both_databases
@pytest.mark.parametrize("point", ["after:run.claimed", "before:call.intended", "after:call.intended"])
def test_a_worker_that_wakes_after_a_takeover_starts_no_write(engine, point):
    shop = Shop()
    engine.load(shop.goodwill, policies=ALLOW_ALL)
    run, frozen = engine.start(shop.goodwill), engine.worker

    def take_over():
        engine.load(shop.goodwill)
        in_thread(lambda: engine.after(seconds=11)).result()
        taken.extend(shop.keys)

    taken = []
    with at(point, take_over):
        drive(frozen, run.id)
    assert shop.keys == taken
    assert (output(engine.after(run, seconds=2)), shop.amounts, engine.pending()) == ({"refunded": 5}, [5], [])


def test_repeated_and_late_messages_change_nothing(engine):
    shop = Shop()
    run = engine.run(shop.goodwill)
    for settle in (lambda: None, lambda: engine.decide("abe", "approve")):
        settle()
        head = engine.work(run).head_seq
        engine.move_clock(hours=5)
        drive(engine.worker, run.id)
        drive(engine.worker, "no such run")
        assert len(events(run)) == head
    assert shop.amounts == [5]


@pytest.mark.both_databases
def test_workers_that_get_one_message_at_once_make_one_claim(engine):
    shop = Shop()
    engine.load(shop.goodwill, policies=ALLOW_ALL)
    run = engine.start(shop.goodwill)
    work_together(engine, [run] * 4, "before:claim")
    assert (shop.amounts, shop.reads, len(events(run, "run.claimed"))) == ([5], 1, 1)


def test_a_decision_just_before_the_run_parks_wakes_it(engine):
    shop = Shop()
    with at("before:run.parked", lambda: engine.decide("abe", "approve")):
        run = engine.run(shop.goodwill)
    assert (run.state, shop.amounts) == ("completed", [5])


@pytest.mark.parametrize("stop", [operating.cancel, operating.pause])
def test_no_intent_commits_after_the_run_was_stopped(engine, stop):
    shop = Shop()
    engine.load(shop.goodwill, policies=ALLOW_ALL)
    run = engine.start(shop.goodwill)
    with at("before:call.intended", lambda: stop(engine.cast.opal, run.id, BACKENDS)):
        engine.work(run)
    assert (shop.keys, run.leased, run.due_at) == ([], False, None)


@pytest.mark.both_databases
def test_a_write_under_way_is_told_of_a_cancellation_and_still_recorded(engine):
    shop, hang = Shop(), Hang()
    run, turn = under_way(engine, shop, hang)
    hang.call.progress("Half way")
    wait_for(lambda: [each.data["text"] for each in events(run, "call.progress")] == ["Half way"])
    operating.cancel(engine.cast.opal, run.id, BACKENDS)
    engine.worker.beat()
    assert hang.call.cancelled
    hang.release()
    turn.result()
    assert (engine.work(run).state, history(run).step(2).state, engine.pending()) == ("cancelled", "done", [])


@pytest.mark.both_databases
def test_a_cancelled_run_does_not_wait_for_its_read(engine):
    hang = Hang()

    @tool(effect="read")
    def search(call: ToolCall) -> None:
        hang(call)

    engine.load(searching := workflow(name="searching")(lambda ctx: ctx.call(search)))
    run = engine.start(searching)
    turn = in_thread(drive, engine.worker, run.id)
    hang.wait()
    operating.cancel(engine.cast.opal, run.id, BACKENDS)
    engine.worker.beat()
    turn.result()
    hang.release()
    assert (engine.work(run).leased, history(run).step(1).state) == (False, "cancelled")


@pytest.mark.parametrize("commits", [False, True])
def test_a_result_is_recorded_once_though_the_database_drops_out(engine, monkeypatch, commits):
    def swap_and_drop(*args):
        monkeypatch.undo()
        if commits:
            swap(*args)
        raise OperationalError

    shop = Shop()
    monkeypatch.setattr("runs.engine.sent_results.QUICK_MS", -1)
    with at("after:tool", lambda: monkeypatch.setattr("runs.journal.journal.swap", swap_and_drop)):
        run = engine.run(shop.goodwill, policies=ALLOW_ALL)
    assert (output(run), shop.reads, len(events(run, "call.succeeded"))) == ({"refunded": 5}, 1, 2)
    assert not events(run, "call.late")


def test_a_draining_worker_finishes_its_call_and_hands_the_run_back(engine):
    shop = Shop()
    engine.load(shop.goodwill, policies=ALLOW_ALL)
    run = engine.start(shop.goodwill)
    with at("before:tool", lambda: setattr(engine.worker, "draining", True)):
        drive(engine.worker, run.id)
    drive(engine.worker, run.id)
    run.refresh_from_db()
    assert (run.state, shop.reads, shop.keys) == ("queued", 1, [])
    engine.load(shop.goodwill)
    assert (engine.work(run).state, shop.reads) == ("completed", 1)


def test_a_run_that_keeps_killing_its_worker_pauses(engine):
    shop = Shop()
    engine.load(shop.goodwill, policies=ALLOW_ALL)
    run = engine.start(shop.goodwill)
    for _ in range(MAX_CRASHES):
        engine.crash("after:tool")
    engine.work(run)
    assert (run.state, run.reason, shop.reads) == ("paused", "crash_loop", MAX_CRASHES)
    assert notices() == [("run.paused", "role:operator")]
    operating.resume(engine.cast.opal, run.id, operating.ResumeOptions(), BACKENDS)
    assert engine.work(run).state == "completed"
