"""One marker goes through every kind of payload of a real server, and is then looked for wherever anything is kept."""

import base64
import shutil
import sqlite3
import subprocess
from contextlib import ExitStack, closing
from pathlib import Path

import httpx
import pytest
from django.conf import settings
from django.db import connection
from django.test import override_settings

from approvals.models import Channel, Delivery, Notice
from approvals.notifications import destinations
from people import keys
from people.tokens import add_token
from runs.models import Run
from tests.support.caller import Caller
from tests.support.processes import Installation
from tests.support.receivers import Receiver
from tests.support.services import postgres_folder, wait_for
from tests.support.visiting import sign_in

MARKER = "zebraquartz4711marker"
CONTROL = "labelsareinclear4711"
"""It goes where the manual says that text is in clear, and proves that each search can find what is there."""
POLICIES = """
policies:
  - {name: few, tools: [post], then: ask, limit: {max: 9, per: args.text, window: 1h}}
  - {name: far, tools: [send], then: allow}
"""


def holds(stored, text):
    """As it is, in hexadecimal as a dump has binary columns, or in base64 as the broker has messages."""
    shifted = [base64.b64encode(b" " * shift + text.encode())[4:-4] for shift in range(3)]
    in_hex = text.encode().hex().encode()
    return any(each in stored for each in (text.encode(), in_hex, in_hex.upper(), *shifted))


def of_sqlite(folder):
    files = b"".join(file.read_bytes() for file in folder.glob("sayso.sqlite3*"))
    with closing(sqlite3.connect(folder / "sayso.sqlite3")) as database:
        return {"files": files, "dump": "\n".join(database.iterdump()).encode()}


def of_postgresql(server, url):
    server.execute("CHECKPOINT")
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT oid, pg_walfile_name(pg_current_wal_lsn()) FROM pg_database WHERE datname = current_database()"
        )
        oid, log = cursor.fetchone()
    files = [*(server.folder / "base" / str(oid)).iterdir(), server.folder / "pg_wal" / log]
    dump = subprocess.run([postgres_folder() / "pg_dump", url], check=True, capture_output=True).stdout
    return {"files": b"".join(file.read_bytes() for file in files), "dump": dump}


def commands_sent(redis_server, monitor):
    redis_server.client.echo("the end")
    return " ".join(iter(lambda: monitor.next_command()["command"], "ECHO the end")).encode()


def use_everything(ada, agent, browser):
    run = ada.start("talker", MARKER, context={MARKER: MARKER}, labels={"control": CONTROL})
    ada.decide(ada.await_approval(run, "question"), "answer", answer=MARKER, reason=MARKER)
    action = ada.await_approval(run)
    browser.post(f"/approvals/{action['id']}/", {"comment": MARKER})
    assert f"{MARKER}.txt" in browser.get(f"/approvals/{action['id']}/").text
    ada.decide(action, "edit", args={"text": MARKER, "pin": "••••••"}, reason=MARKER)
    outcome = ada.await_approval(run, "outcome")
    ada.post(f"/runs/{run}/pause")
    ada.post(f"/runs/{run}/resume", note=MARKER)
    ada.decide(outcome, "happened", result={MARKER: MARKER}, reason=MARKER)
    assert ada.await_output(run) == MARKER
    assert ada.await_output(ada.post(f"/runs/{run}/fork", step=5, instructions=MARKER)["id"]) == MARKER
    listening = ada.start("listening", MARKER)
    for sender in (agent, ada):  # The first is ignored.
        sender.post("/signals", agent="listening", key=MARKER, data={MARKER: MARKER})
    assert ada.await_output(listening) == {MARKER: MARKER}
    said = [{"role": "user", "content": MARKER}]
    named = dict.fromkeys(("thread", "key", "claim_key"), MARKER)
    far = agent.post("/actions", agent="far", tool="send", args={MARKER: MARKER}, messages=said, **named)
    agent.post(f"/actions/{far['id']}/result", ok=False, error=MARKER)
    agent.post(f"/runs/{far['run']}/finish", output=MARKER)
    return run


@pytest.mark.both_databases
def test_no_store_holds_a_payload_in_clear(db, engine, cast, signed_in, sayso, tmp_path, request):
    engine.set_policies(POLICIES)
    with ExitStack() as stack:
        receiver = stack.enter_context(closing(Receiver()))
        destinations.add(cast.ada, Channel.WEBHOOK, f"{receiver.url}/{MARKER}")
        destinations.add(cast.ada, Channel.CHAT, receiver.chat_url)
        site = stack.enter_context(
            Installation(tmp_path, SAYSO_DATA=str(tmp_path), SAYSO_SECRET_KEY=settings.SECRET_KEY)
        )
        if db == "sqlite":
            shutil.copy(keys.own_file(), tmp_path)
            stack.enter_context(override_settings(SAYSO_DATA=tmp_path))
        else:
            postgres, redis_server = request.getfixturevalue("postgres"), request.getfixturevalue("redis_server")
            url, monitor = postgres.url(connection.settings_dict["NAME"]), redis_server.client.monitor()
            site.env |= {"SAYSO_DATABASE_URL": url, "SAYSO_REDIS_URL": redis_server.url}
            site.env["SAYSO_ENCRYPTION_KEYS"] = keys.configured()[0]
            stack.enter_context(monitor)
        server = site.launch("serve", Path(__file__).with_name("marked.py"))
        ada, agent = (Caller(site.api(add_token(cast.ada, name))) for name in ("ada", "rae"))
        browser = signed_in("ada")

        run = use_everything(ada, agent, browser)
        sign_in(MARKER, MARKER)
        if db == "sqlite":  # The server must take up a new key without a restart.
            assert sayso("keys", "rotate").code == 0
            assert MARKER in str(ada.get(f"/runs/{ada.start('failing', MARKER)}/events", limit=1))
        wait_for(lambda: not Run.objects.filter(undigested=True).exists(), "the figures")
        unsent = [
            Notice.objects.filter(due_at__isnull=False, type="run.ended"),
            Delivery.objects.filter(state="pending", destination__channel="webhook"),
        ]
        wait_for(lambda: not any(rows.exists() for rows in unsent), "the outbox")
        metrics = ada.client.get(f"{site.url}/metrics").raise_for_status().content
        # A fault of Sayso's own, met while it holds payloads.
        with connection.cursor() as cursor:
            cursor.execute("ALTER TABLE people_adminevent RENAME COLUMN subject TO gone")
        errors = [
            ada.client.get("/approvals", params={"run": run}),
            ada.client.post("/runs", json={"agent": "nobody", "input": MARKER}),
            ada.client.post("/runs", content=f'{{"agent": "talker", "input": "{MARKER}'),
            ada.client.post("/runs", json={"agent": "talker", "input": MARKER, "budget": MARKER}),
            httpx.post(f"{site.url}/runs/{run}/", data={"note": MARKER}, trust_env=False),
        ]
        assert [each.status_code // 100 for each in errors] == [5, 4, 4, 4, 4]

        stores = of_sqlite(tmp_path) if db == "sqlite" else of_postgresql(postgres, url)
        stores["sent"] = b" ".join(each.raw for each in receiver.requests)
        assert [name for name, stored in stores.items() if not holds(stored, CONTROL)] == []
        stores |= {"log": server.log.read_bytes(), "error pages": b" ".join(each.content for each in errors)}
        stores["metrics"] = metrics
        if db == "postgresql":
            stores["Redis"] = commands_sent(redis_server, monitor)
            assert holds(stores["Redis"], run)
        assert [name for name, stored in stores.items() if holds(stored, MARKER)] == []
