"""Sayso behind a real PgBouncer in transaction mode, which has only three server connections to share."""

from contextlib import ExitStack, closing

import psycopg
import pytest
from django.db import connection, transaction
from django.test import override_settings

from console import database, environment
from runs.models import Hold, Run
from sayso.exceptions import Misconfigured
from tests.console.operations.test_backups import on_postgresql, sayso
from tests.support import databases, services
from tests.support.bank import Bank
from tests.support.engine import ALLOW_ALL, output
from tests.support.fixtures import need
from tests.support.installations import Site, prepare
from tests.support.shop import Shop


@pytest.fixture
def new_pooler(postgres):
    need(services.pgbouncer_program(), "PgBouncer", "Try `apt install pgbouncer`.")
    with ExitStack() as stack:
        yield lambda *mode, **settings: stack.enter_context(closing(services.PgBouncer(postgres, *mode, **settings)))


@pytest.fixture
def go_through(db, postgres, new_pooler):
    """Points this process at a new pooler in front of its database, and returns that address."""

    def go(*mode, **settings):
        url = new_pooler(*mode, **settings).before(postgres.url(connection.settings_dict["NAME"]))
        databases.use(environment.postgresql(url, 60))
        return url

    with override_settings(SAYSO_EMBEDDED=False):
        yield go


def leftovers(url):
    """What each of the pooler's three server connections keeps from earlier clients."""
    questions = """SELECT name FROM pg_prepared_statements UNION SELECT name FROM pg_cursors WHERE is_holdable
        UNION SELECT locktype FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()
        UNION SELECT name FROM pg_settings WHERE source = 'session' AND name ~ 'timeout|search_path'"""
    with ExitStack() as stack:
        links = [stack.enter_context(psycopg.connect(url)) for _ in range(3)]
        return [name for link in links for [name] in link.execute(questions)]


def test_an_installation_is_made_and_works_behind_it(tmp_path, postgres, new_pooler, redis_server):
    url = new_pooler().before(postgres.create_database())
    assert leftovers(url) == []
    with Bank() as bank, Site(tmp_path, "", database_url=url, redis_url=redis_server.url, BANK_URL=bank.url) as site:
        assert [process.wait(120) for process in [site.spawn("migrate") for _ in range(4)]] == [0] * 4
        (ada := site.ada).client.headers["Authorization"] = f"Bearer {prepare(site)}"
        site.start_workers(2)
        payout, notes = ada.start("payout", "A"), [ada.start("notes", [f"n{number}"]) for number in range(12)]
        ada.decide(ada.await_approval(payout))
        assert [ada.await_output(run) for run in notes] == [[f"note n{number} done"] for number in range(12)]
        assert ada.await_output(payout) == "pay A done"
        assert len(bank.ledger) == len(set(bank.ledger)) == 15
        assert "behind a pooler" in site.attempt("doctor").stdout
        site.sayso("hold", "--all")
        assert not [each.log.name for each in site.processes if "Traceback" in each.log.read_text()]
    assert leftovers(url) == []


@on_postgresql
def test_nothing_is_left_in_a_session(engine, go_through):
    url = go_through()
    leftovers(url)  # Opens all three.
    database.open_database()
    run = engine.run(Shop().goodwill, policies=ALLOW_ALL)
    assert output(run) == {"refunded": 5}
    assert [each.id for each in Run.objects.iterator()] == [run.id]
    assert leftovers(url) == []


@on_postgresql
@pytest.mark.parametrize("is_pooled", [True, False])
def test_a_transaction_may_idle_for_half_a_lease(go_through, is_pooled):
    if is_pooled:
        go_through()
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("SHOW idle_in_transaction_session_timeout")
        assert cursor.fetchone() == ("30s",)


@on_postgresql
@pytest.mark.parametrize("in_turn", [0, 1])
def test_a_backup_through_it_is_refused_before_it_can_spoil_a_session(go_through, tmp_path, in_turn):
    url = go_through(server_round_robin=in_turn)
    leftovers(url)
    with pytest.raises(Misconfigured, match="direct address"):
        sayso("backup", tmp_path / "backup")
    assert (leftovers(url), list(tmp_path.iterdir()), Hold.objects.count()) == ([], [], 0)


@on_postgresql
def test_a_backup_goes_through_a_pooler_in_session_mode(go_through, tmp_path):
    go_through("session", default_pool_size=10)
    assert sayso("backup", tmp_path / "backup").startswith("Wrote")
