"""What is stored in clear, and how an older or a newer format is read."""

import pytest
from django.db import connection

from approvals.gate import BACKENDS
from runs.control import operating
from runs.driver import drive
from runs.journal import events as formats
from runs.journal import journal
from sayso import Agent, Preview, tool
from sayso.exceptions import Misconfigured
from tests.support.engine import Script, call, events, output
from tests.support.shop import Shop

pytestmark = pytest.mark.both_databases
SECRET = "zebra-4711"


def everything_stored():
    with connection.cursor() as cursor:
        for table in connection.introspection.table_names():
            cursor.execute(f"SELECT * FROM {table}")
            for row in cursor.fetchall():
                yield from (bytes(cell) if isinstance(cell, bytes | memoryview) else str(cell).encode() for cell in row)


def test_no_table_and_no_log_holds_a_payload_in_clear(engine, caplog):
    @tool(key=lambda args: args["text"])
    def post(text: str) -> str:
        raise OSError(text)

    post.preview(lambda text: Preview(text, basis=SECRET))
    script = Script([SECRET, call("post", text=SECRET), call(f"{SECRET}?")], SECRET)
    policies = "policies: [{name: few, then: ask, limit: {max: 9, per: args.text, window: 1h}}]"
    run = engine.run(Agent("poster", model=script.model, tools=[post]), SECRET, policies, context={SECRET: SECRET})
    engine.decide("abe", "edit", args={"text": f"{SECRET}!"}, reason=SECRET)
    engine.work()
    operating.pause(engine.cast.opal, run.id, BACKENDS)
    operating.resume(engine.cast.opal, run.id, operating.ResumeOptions(note=SECRET), BACKENDS)
    engine.decide("opal", "happened", result=SECRET, reason=SECRET)
    assert output(engine.work(run)) == SECRET
    stored = b" ".join(everything_stored())
    assert (b"poster" in stored, SECRET.encode() in stored, SECRET in caplog.text) == (True, False, False)


def use_format(monkeypatch, number):
    monkeypatch.setattr(formats, "FORMAT", number)
    monkeypatch.setattr(journal, "FORMAT", number)


def test_an_older_format_is_upgraded_on_reading_and_never_rewritten(engine, monkeypatch):
    shop = Shop()
    run = engine.run(shop.goodwill)
    before = list(run.events.order_by("seq").values())
    use_format(monkeypatch, 2)
    monkeypatch.setitem(formats.UPGRADES, 1, lambda type, data: {**data, "upgraded": True})
    engine.decide("abe", "approve")
    engine.work()
    assert (shop.amounts, sum("upgraded" in each.data for each in events(run))) == ([5], len(before))
    assert list(run.events.filter(version=1).order_by("seq").values()) == before


def test_a_worker_leaves_a_run_in_a_newer_format_to_a_newer_worker(engine, monkeypatch):
    shop = Shop()
    engine.load(shop.goodwill)
    with monkeypatch.context() as newer:
        use_format(newer, 2)
        run = engine.start(shop.goodwill)
    with pytest.raises(Misconfigured, match="newer Sayso"):
        drive(engine.worker, run.id)
    run.refresh_from_db()
    assert (run.state, run.head_seq) == ("queued", 1)
