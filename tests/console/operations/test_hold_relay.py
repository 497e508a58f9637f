"""The emergency stop, and what is said, while PostgreSQL has no connection to spare."""

import re
from contextlib import ExitStack, closing

import psycopg
import pytest
from django.core import signing
from django.test import override_settings

from console.operations import hold_relay
from runs.models import Hold
from tests.support import services
from tests.support.bank import Bank
from tests.support.fixtures import need
from tests.support.installations import Site, prepare
from tests.support.services import wait_for


@pytest.fixture(scope="module")
def small_server(tmp_path_factory):
    need(services.postgres_folder(), "PostgreSQL", "Try `apt install postgresql`.")
    with closing(services.Postgres(max_connections=20)) as server:
        site = Site(tmp_path_factory.mktemp("template"), "", database_url=server.create_database())
        site.sayso("migrate")
        server.token = prepare(site)
        yield server


@pytest.fixture
def crowded(small_server, tmp_path, redis_server):
    """An installation whose `crowd()` takes every connection that is left, and returns them."""
    url = small_server.create_database("db1")
    with ExitStack() as stack:
        bank = stack.enter_context(Bank())
        site = Site(tmp_path, small_server.token, database_url=url, redis_url=redis_server.url, BANK_URL=bank.url)

        def crowd():
            taken = []
            with pytest.raises(psycopg.OperationalError, match="too many clients"):  # noqa: PT012
                while True:
                    taken.append(stack.enter_context(closing(psycopg.connect(url, autocommit=True))))
            return taken

        site.crowd, site.bank = crowd, bank
        yield stack.enter_context(site)


def held(link):
    return [name for [name] in link.execute("SELECT name FROM runs_hold")]


def test_a_running_process_places_the_hold_when_no_connection_is_free(crowded):
    crowded.start()
    answer = crowded.bank.stall("note A")
    run = crowded.ada.start("notes", ["A", "B"])
    crowded.bank.await_call("note A")
    link, *_ = crowded.crowd()

    assert re.search("FAILED +database +The database's connections are all in use", crowded.attempt("doctor").stdout)
    assert "Did you mean 'note'" in crowded.attempt("hold", "nott").stderr
    done = crowded.attempt("hold", "--all")
    assert (done.returncode, "all in use" in done.stderr, held(link)) == (0, True, ["all work"]), done.stderr
    answer.set()
    wait_for(lambda: crowded.ada.get(f"/runs/{run}")["state"] == "waiting", "the run to be held")
    assert crowded.bank.ledger == ["note A"]


def test_with_no_process_to_ask_it_takes_the_first_connection_that_comes_free(crowded):
    link, spare, *_ = crowded.crowd()
    holding = crowded.spawn("hold", "--all", SAYSO_REDIS_URL="")
    wait_for(lambda: "all in use" in holding.log.read_text(), "the command to be refused")
    spare.close()
    assert (holding.wait(60), held(link)) == (0, ["all work"])


def test_a_writer_of_redis_can_neither_place_a_hold_nor_report_one_as_placed(cast, redis_server):
    with override_settings(SAYSO_REDIS_URL=redis_server.url):
        request = hold_relay.HoldRequest("all work")
        assert not request.is_placed()
        genuine = redis_server.client.spop("sayso.holds")
        content = signing.loads(genuine.decode(), salt="sayso.holds")
        redis_server.client.sadd("sayso.holds", signing.dumps(content, key="guessed", salt="sayso.holds"))
        hold_relay.answer_requests()
        forged = signing.dumps({"refusal": ""}, key="guessed", salt=content["id"])
        redis_server.client.set(f"sayso.holds.{content['id']}", forged)
        assert (Hold.objects.exists(), request.is_placed()) == (False, False)

        hold_relay.answer_requests()
        assert (Hold.objects.exists(), request.is_placed()) == (True, True)
