"""On PostgreSQL an intent can wait for a lock. A right that is withdrawn meanwhile must still stop its write."""

from contextlib import contextmanager

import pytest
from django.db import connection, transaction

from people.accounts import set_user
from people.roles import COMMAND_LINE
from runs import faults, holds
from runs.driver import drive
from runs.models import Run
from tests.support.engine import Hang, at, events, in_thread
from tests.support.services import wait_for
from tests.support.shop import Shop

pytestmark = pytest.mark.parametrize("db", ["postgresql"], indirect=True)

WITHDRAWALS = {
    "hold": lambda engine: holds.hold(engine.cast.opal, "refund"),
    "deny": lambda engine: engine.set_policies("policies: [{name: never, tools: [refund], then: deny}]"),
    "right": lambda engine: set_user(COMMAND_LINE, "abe", roles=["viewer"], groups=[]),
}


def lock_run(run):
    Run.objects.select_for_update(no_key=True).get(id=run.id)


def lock_business_keys(run):
    connection.cursor().execute("LOCK TABLE runs_businesskey IN SHARE MODE")


@contextmanager
def intent_waiting(engine, run, lock):
    """Inside it, the run's worker is in the middle of its intent, waiting for a lock that `lock` takes."""
    holding = Hang()

    def hold_lock():
        with transaction.atomic():
            lock(run)
            holding()

    def is_waiting():
        return connection.cursor().execute("SELECT count(*) FROM pg_locks WHERE NOT granted").fetchone()[0]

    with at("before:call.intended", lambda: (in_thread(hold_lock), holding.wait())):
        working = in_thread(drive, engine.worker, run.id)
        wait_for(lambda: faults.hook is None and is_waiting(), "the intent to wait")
        yield
        holding.release()
        working.result()


@pytest.mark.parametrize("withdrawal", WITHDRAWALS)
def test_a_withdrawal_stops_a_write_whose_intent_waits_for_its_runs_row(engine, db, withdrawal):
    run = engine.run((shop := Shop()).goodwill)
    engine.decide("abe", "approve")
    with intent_waiting(engine, run, lock_run):
        WITHDRAWALS[withdrawal](engine)
    assert (shop.keys, events(run, "call.intended")) == ([], [])


def test_a_hold_stops_a_write_whose_intent_waits_for_a_ledger(engine, db):
    shop = Shop(key=lambda args: args["order_id"])
    engine.load(shop.goodwill, policies="policies: [{name: all, then: allow}]")
    run = engine.start(shop.goodwill)
    with intent_waiting(engine, run, lock_business_keys):
        WITHDRAWALS["hold"](engine)
    assert (shop.keys, events(run, "call.intended")) == ([], [])


def test_a_write_whose_intent_only_waited_runs(engine, db):
    run = engine.run((shop := Shop()).goodwill)
    engine.decide("abe", "approve")
    with intent_waiting(engine, run, lock_run):
        assert shop.amounts == []
    assert shop.amounts == [5]
