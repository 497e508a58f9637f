"""What a step costs in commits and in bytes, as the database counts them."""

from pathlib import Path

import pytest
from django.db import connection
from django.db.models import Sum
from django.db.models.functions import Length

from runs.driver import drive
from sayso import Agent, Budget, workflow
from tests.support.engine import ALLOW_ALL, Script, call, output
from tests.support.shop import Shop


def commits(engine, agent):
    """PostgreSQL numbers each transaction that writes. SQLite's write-ahead log marks each commit's last frame."""
    engine.load(agent)
    run = engine.start(agent)
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            before = cursor.execute("SELECT txid_current()").fetchone()[0]
        else:
            cursor.execute("PRAGMA wal_autocheckpoint=0")
            cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    drive(engine.worker, run.id)
    output(run)
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            return cursor.execute("SELECT txid_current()").fetchone()[0] - before - 1
    log = connection.settings_dict["NAME"]
    data = Path(f"{log}-wal").read_bytes()
    frame = 24 + int.from_bytes(data[8:12])
    return sum(any(data[start + 4 : start + 8]) for start in range(32, len(data), frame))


@pytest.mark.both_databases
def test_a_read_or_a_model_call_costs_one_commit_and_a_write_two(engine, monkeypatch):
    monkeypatch.setattr("django.conf.settings.SAYSO_LEASE_SECONDS", 600)
    shop = Shop()
    engine.set_policies(ALLOW_ALL)
    reads = workflow(name="reads")(lambda ctx: [ctx.call(shop.get_order, order_id="A1") for _ in range(10)])
    writes = workflow(name="writes")(lambda ctx: [ctx.call(shop.refund, order_id="A1", amount=1) for _ in range(10)])
    script = Script(*[call("refund", order_id="A1", amount=amount) for amount in range(10)], "Done.")
    claim_and_end = commits(engine, workflow(name="nothing")(lambda ctx: None))
    spent = [commits(engine, each) for each in (reads, writes, Agent("both", model=script.model, tools=shop.tools))]
    assert (claim_and_end, [count - claim_and_end for count in spent]) == (2, [10, 20, 11 + 20])


def stored(run):
    return run.events.aggregate(size=Sum(Length("payload")))["size"]


def test_storage_grows_in_line_with_a_workflows_steps(engine, sized):
    shop, steps = Shop(), sized(300, full=2000)

    @workflow(budget=Budget(steps=2000))
    def reading(ctx, count):
        for _ in range(count):
            ctx.call(shop.get_order, order_id="A1")

    short, long = engine.run(reading, steps // 10), engine.run(reading, steps)
    assert (long.state, long.events.count()) == ("completed", steps + 3)
    assert stored(long) < 10.5 * stored(short)


def test_storage_grows_in_line_with_a_conversation(engine):
    def talk(turns):
        script = Script(*[call("refund", order_id="A1", amount=turn) for turn in range(turns)], "Done.")
        return engine.run(Agent("support", model=script.model, tools=Shop().tools), policies=ALLOW_ALL)

    assert stored(talk(40)) < 4.2 * stored(talk(10))
