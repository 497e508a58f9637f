import pytest
from django.db import connection

from runs import digests
from tests.support.engine import ALLOW_ALL
from tests.support.shop import Shop


@pytest.mark.both_databases
def test_a_long_run_may_keep_its_digest_thinking_for_longer(engine, monkeypatch):
    if connection.vendor == "sqlite":
        pytest.skip("SQLite ends no idle transaction.")

    def limit():
        with connection.cursor() as cursor:
            cursor.execute("SELECT setting::int FROM pg_settings WHERE name = 'idle_in_transaction_session_timeout'")
            return cursor.fetchone()[0]

    usual, seen = limit(), []
    monkeypatch.setattr(digests, "LONG_RUN_EVENTS", 2)
    monkeypatch.setattr(digests, "IDLE_MS_AN_EVENT", 100_000)
    run = engine.run(Shop().goodwill, policies=ALLOW_ALL)
    digests.digest_due([lambda _: seen.append(limit())])
    assert (seen, limit()) == ([run.head_seq * 100_000], usual)
