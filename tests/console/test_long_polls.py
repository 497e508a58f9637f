"""`wait` and `until=ended`, over real sockets."""

import json
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from pathlib import Path

import psycopg
import pytest

from console.long_polls import MAX_THREADS
from tests.support.services import wait_for


@pytest.fixture
def poll():
    """Sends a request, and returns a function that reads its answer."""
    with ExitStack() as stack:

        def send(site, path):
            connection = stack.enter_context(closing(HTTPConnection("127.0.0.1", site.port, timeout=60)))
            connection.request(
                "GET", f"/api/v1{path}", headers={"Authorization": site.ada.client.headers["Authorization"]}
            )
            return lambda: json.load(connection.getresponse())

        yield send


def test_wait_ends_when_the_run_waits_and_until_ended_goes_on(embedded, bank, poll):
    embedded.start()
    ada, answer = embedded.ada, bank.stall("note A")
    run = ada.start("payout", "A")
    settled, ended = poll(embedded, f"/runs/{run}?wait=30"), poll(embedded, f"/runs/{run}?wait=30&until=ended")
    bank.await_call("note A")

    timed_out = ada.client.get(f"/runs/{run}?wait=0.2")
    assert timed_out.json()["state"] == "running"
    assert "Sayso-Wait" not in timed_out.headers
    assert ada.client.get(f"/runs/{run}?wait=31").status_code == 422
    assert ada.client.get("/runs/nothing?wait=30").status_code == 404

    answer.set()
    assert settled()["state"] == "waiting"
    ada.decide(ada.await_approval(run))
    assert ended()["output"] == "pay A done"


@pytest.mark.skipif(not Path("/proc/self/task").is_dir(), reason="Threads are counted through Linux's /proc.")
def test_long_polls_hold_no_thread_or_connection_and_are_answered_at_shutdown(production, poll):
    production.start()
    ada, web = production.ada, production.web
    run = ada.start("payout", "A")
    ada.await_approval(run)
    answers = [poll(production, f"/runs/{run}?wait=30&until=ended") for _ in range(100)]

    poll(production, f"/runs/{run}?wait=1&until=ended")()  # On a new connection, so it queues behind the others.
    threads = Path(f"/proc/{web.pid}/task")
    wait_for(lambda: len(list(threads.iterdir())) < 30 + MAX_THREADS, "the requests to give up their threads", 25)
    with psycopg.connect(production.env["SAYSO_DATABASE_URL"]) as database:
        assert database.execute("SELECT count(*) FROM pg_stat_activity").fetchone()[0] < 60

    web.terminate()
    assert [answer()["state"] for answer in answers] == ["waiting"] * 100
    assert web.wait(60) == 0
    assert "Traceback" not in web.log.read_text()
