"""On PostgreSQL a workflow goes on while a quick call's result commits. Nothing else does, and the result is kept."""

import threading
from contextlib import contextmanager

import pytest
from django.db import OperationalError, connection

from runs import holds
from runs.control import operating
from runs.driver import drive
from runs.engine import sent_results
from runs.journal import locked
from runs.journal.swap import can_send, send
from sayso import tool, workflow
from tests.support.engine import ALLOW_ALL, Hang, at, events, in_thread, output
from tests.support.services import wait_for

pytestmark = pytest.mark.parametrize("db", ["postgresql"], indirect=True)
EFFECTS = pytest.mark.parametrize("effect", ["read", "write"])


@pytest.fixture(autouse=True)
def every_call_is_quick(monkeypatch):
    monkeypatch.setattr(sent_results, "QUICK_MS", float("inf"))


class TwoCalls:
    """A workflow that calls `first`, runs `between`, and then does `then`, which calls `second` unless it is given."""

    def __init__(self, engine, first="write", second="read", *, between=lambda: None, then=None, has_preview=False):
        self.engine, self.called = engine, []

        @tool(effect=first, name="first")
        def one() -> str:
            self.called.append("first")
            return "one"

        @tool(effect=second, name="second")
        def two() -> str:
            self.called.append("second")
            return "two"

        if has_preview:
            two.preview(lambda: self.called.append("preview") or "Do it.")

        @workflow
        def both(ctx):
            result = ctx.call(one)
            between()
            return [result, then(ctx, two) if then else ctx.call(two)]

        engine.load(both, policies=ALLOW_ALL)
        self.run = engine.start(both)

    @contextmanager
    def commit_held_up(self):
        """Inside it, the statement that records the first result waits for a lock. Gives that statement's backend."""
        holding = Hang()

        def hold_lock():
            with locked(self.run.id):
                connection.cursor().execute("SET LOCAL idle_in_transaction_session_timeout = 0")
                holding()

        def waiting_backend():
            return connection.cursor().execute("SELECT pid FROM pg_locks WHERE NOT granted").fetchone()

        with at("after:tool", lambda: (in_thread(hold_lock), holding.wait())):
            working = in_thread(drive, self.engine.worker, self.run.id)
            try:
                yield wait_for(waiting_backend, "the result to wait")[0]
            finally:
                holding.release()
                working.result()

    def pause(self):
        in_thread(operating.pause, self.engine.cast.opal, self.run.id, self.engine.worker.backends).result()

    def results(self):
        return [each.data["result"] for each in events(self.run) if each.type in ("call.succeeded", "call.late")]


NEXT = {
    "read": {"second": "read"},
    "write": {"second": "write"},
    "preview": {"second": "write", "has_preview": True},
    "batch": {"then": lambda ctx, tool: ctx.call_all(tool, [{}, {}])},
    "end": {"then": lambda ctx, tool: None},
}


@pytest.mark.parametrize("kind", NEXT)
def test_only_the_workflows_own_code_runs_before_the_result_has_committed(engine, db, kind):
    went_on = threading.Event()
    calls = TwoCalls(engine, between=went_on.set, **NEXT[kind])
    with calls.commit_held_up():
        assert went_on.wait(60)
        wait_for(lambda: engine.worker.leases[calls.run.id].unconfirmed is None, "the worker to wait for the commit")
        assert (calls.called, calls.results()) == (["first"], [])
    assert (output(calls.run)[0], len(events(calls.run, "run.claimed"))) == ("one", 1)


def test_behind_a_pooler_nothing_is_sent_ahead(engine, db, monkeypatch):
    assert can_send()
    monkeypatch.setattr(connection.connection, "is_behind_pooler", True)
    assert not can_send()


def test_a_read_takes_one_statement_and_a_write_two(engine, db):
    calls, statements = TwoCalls(engine, "write", "read"), []
    with connection.execute_wrapper(lambda execute, sql, *rest: statements.append(sql) or execute(sql, *rest)):
        drive(engine.worker, calls.run.id)
    kinds = ["run.claimed", "call.intended", "call.succeeded", "call.succeeded", "run.completed"]
    assert [each.type for each in events(calls.run)[1:]] == kinds
    assert sum(not sql.lstrip().startswith("SELECT") for sql in statements) == len(kinds)


@EFFECTS
def test_a_pause_during_a_call_keeps_its_result_and_stops_the_next(engine, db, effect):
    calls = TwoCalls(engine, effect)
    with at("after:tool", calls.pause):
        run = engine.work(calls.run)
    assert (run.state, run.leased, calls.called, calls.results()) == ("paused", False, ["first"], ["one"])
    operating.resume(engine.cast.opal, run.id, operating.ResumeOptions(), engine.worker.backends)
    assert (output(engine.work(run)), calls.called) == (["one", "two"], ["first", "second"])


@EFFECTS
def test_a_hold_that_is_placed_during_a_call_stops_the_next(engine, db, effect):
    calls = TwoCalls(engine, second=effect)
    with at("after:tool", lambda: holds.hold(engine.cast.opal, "second")):
        run = engine.work(calls.run)
    assert (run.reason, calls.called) == ("hold", ["first"])


def test_a_result_that_did_not_commit_is_recorded_while_the_workflows_code_still_runs(engine, db):
    calls = TwoCalls(engine, between=(slow := Hang()))
    with at("after:tool", calls.pause):
        working = in_thread(drive, engine.worker, calls.run.id)
        slow.wait()
        assert wait_for(calls.results, "the result") == ["one"]
    slow.release()
    working.result()
    assert calls.called == ["first"]


@EFFECTS
def test_a_result_whose_statement_is_killed_is_recorded_once(engine, db, effect):
    calls = TwoCalls(engine, effect)
    with calls.commit_held_up() as backend:
        connection.cursor().execute("SELECT pg_terminate_backend(%s, 60000)", [backend])
    assert (output(engine.work(calls.run)), calls.results()) == (["one", "two"], ["one", "two"])
    assert calls.called == ["first", "second"]


@EFFECTS
def test_a_result_whose_answer_is_lost_is_recorded_once(engine, db, monkeypatch, effect):
    def send_and_lose_answer(*append):
        def answer():
            arrived()
            raise OperationalError

        monkeypatch.setattr("runs.journal.journal.send", send)
        arrived = send(*append)
        return answer

    calls = TwoCalls(engine, effect)
    monkeypatch.setattr("runs.journal.journal.send", send_and_lose_answer)
    assert (output(engine.work(calls.run)), calls.results()) == (["one", "two"], ["one", "two"])
    assert (calls.called, len(events(calls.run, "run.claimed"))) == (["first", "second"], 2)
