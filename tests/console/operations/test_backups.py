"""Backing up, restoring with everything held, and moving to PostgreSQL."""

import os
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from functools import partial
from io import StringIO
from unittest.mock import patch

import pytest
from django.apps import apps
from django.core.management import call_command
from django.db import connection
from django.test import override_settings

from approvals.gate import BACKENDS
from console import database, environment
from console.operations import backups
from people import keys
from people.accounts import add_user
from people.roles import COMMAND_LINE
from runs import holds
from runs.control import operating
from runs.engine import listings
from runs.journal.blobs import Blobs
from runs.models import Hold, Run
from sayso import Schedule, workflow
from sayso.exceptions import Conflict, Forbidden, Invalid, Misconfigured
from tests.runs.actions.test_actions import Outside
from tests.runs.schedules.conftest import Calendar
from tests.support import databases
from tests.support.api import Customer
from tests.support.engine import ALLOW_ALL, Crash, history, output
from tests.support.shop import Shop
from tests.support.visiting import is_in


def sayso(*arguments):
    said = StringIO()
    call_command(*map(str, arguments), stdout=said, stderr=StringIO())
    return said.getvalue()


def every_row():
    tables = apps.get_models(include_auto_created=True)
    return {model: sorted(model._base_manager.values_list(), key=lambda row: str(row[0:2])) for model in tables}


def wrong_key(*arguments):
    keys.forget()
    with patch.object(keys, "configured", partial(tuple, [environment.new_key()])):
        try:
            sayso(*arguments)
        finally:
            keys.forget()


@pytest.mark.both_databases
def test_a_restored_database_repeats_no_write_before_an_operator_has_looked(engine, signed_in, use_empty, tmp_path):
    shop, backup, cut = Shop(), tmp_path / "backup", tmp_path / "cut"
    went_on = engine.run(shop.goodwill, 5)
    engine.decide("abe", "approve")
    signed_out_since = signed_in("ada")
    sayso("backup", backup)
    engine.work()
    assert shop.amounts == [5]
    assert backup.stat().st_mode & 0o077 == 0
    with pytest.raises(Conflict, match="exists"):
        sayso("backup", backup)
    with pytest.raises(Conflict, match="not empty"):
        sayso("restore", backup)

    use_empty()
    cut.write_bytes(backup.read_bytes()[:20_000])
    for file, words in [(cut, "malformed|end of file"), (__file__, "not made by"), (tmp_path / "no", "cannot be read")]:
        with pytest.raises(Invalid, match=words):
            sayso("restore", file)
    with pytest.raises(Misconfigured, match="No key"):
        wrong_key("restore", backup)
    assert connection.introspection.table_names() == []

    assert went_on.id in sayso("restore", backup)
    assert not is_in(signed_out_since)
    new = engine.work(engine.start(shop.goodwill, 7), went_on)
    assert [(run.reason, run.awaits) for run in (new, went_on)] == [("hold", holds.EVERYTHING)] * 2
    assert (shop.amounts, shop.reads) == ([5], 1)

    operating.cancel(engine.cast.opal, went_on.id, BACKENDS)
    sayso("release", "--all")
    engine.work()
    engine.decide("abe", "approve")
    assert (output(engine.work(new)), shop.amounts) == ({"refunded": 7}, [5, 7])
    sayso("audit", "verify")


@workflow(schedule=[Schedule("0 * * * *", input="hourly"), Schedule("0 0 1 1 *", input="yearly")])
def chase(ctx, input):
    return [input, ctx.wait_for("paid", 7 * 86400)]


@pytest.mark.parametrize(
    ("db", "command"), [("sqlite", "restore"), ("postgresql", "restore"), ("sqlite", "move")], indirect=["db"]
)
def test_schedules_listings_signals_chat_tokens_and_files_still_work(
    engine, api, use_empty, request, tmp_path, command
):
    calendar, opal, url = Calendar(engine), api("opal"), "https://shop.example.com/sayso/"
    calendar.load(chase)
    opal.post(f"/schedules/{calendar.schedules[1].id}/pause")
    calendar.at("07:00")
    first = Run.objects.get()
    opal.post("/signals", {"agent": "chase", "key": "paid", "data": "early"})
    listings.remember(url, b"listed")
    customer = Customer(api("rae"), "chase", context={"customer": "ana"}, seconds=86_400)
    blob = Blobs(first.id).put(b"\x00 a photo \xff")

    if command == "move":
        databases.use(environment.postgresql(request.getfixturevalue("postgres").create_database(), 60))
        with override_settings(SAYSO_EMBEDDED=False):
            sayso("move", tmp_path)
    else:
        sayso("backup", tmp_path / "backup")
        use_empty()
        sayso("restore", tmp_path / "backup")
        sayso("release", "--all")
    keys.forget()
    calendar.load(chase)
    calendar.at("08:00")
    opal.post("/signals", {"agent": "chase", "key": "paid", "data": "later"})

    second = Run.objects.exclude(id=first.id).get()
    assert [output(engine.work(run)) for run in (first, second)] == [["hourly", "early"], ["hourly", "later"]]
    assert calendar.ticks == [("started", "03 07:00", 1), ("started", "03 08:00", 1)]
    assert ([each.paused_by for each in calendar.schedules], listings.recall(url)) == (["", "opal"], b"listed")
    assert history(Run.objects.get(id=customer.say())).created.data["context"] == {"customer": "ana"}
    assert Blobs(first.id).get(blob) == b"\x00 a photo \xff"
    sayso("audit", "verify")


@pytest.mark.both_databases
def test_nothing_starts_on_a_restore_that_was_killed_before_it_held_the_work(db, use_empty, tmp_path):
    backup, kind = tmp_path / "backup", getattr(backups, f"backup_{db}")
    sayso("backup", backup)
    use_empty()
    # A killed process runs no `except`, so here the way out of one is barred too.
    with (
        patch.object(holds, "hold", side_effect=Crash),
        patch.object(kind, "empty", side_effect=Crash),
        pytest.raises(Crash),
    ):
        sayso("restore", backup)
    assert not Hold.objects.exists()
    for arguments in (["user", "list"], ["migrate"], ["backup", tmp_path / "again"]):
        with pytest.raises(Misconfigured, match="has not finished"):
            sayso(*arguments)
    sayso("restore", backup)
    assert "is released" in sayso("release", "--all")
    assert sayso("migrate").startswith("The database is already up to date.")


on_postgresql = pytest.mark.parametrize("db", ["postgresql"], indirect=True)


@pytest.fixture
def wrap_program(tmp_path, monkeypatch):
    """Puts a shell script before one of PostgreSQL's programs on PATH. In it, `real` is that program."""
    (folder := tmp_path / "bin").mkdir()

    def wrap(name, script):
        (folder / name).write_text(f'#!/bin/sh\nreal() {{ {shutil.which(name)} "$@"; }}\n{script}\n')
        (folder / name).chmod(0o755)

    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    return wrap


@on_postgresql
def test_a_pg_restore_that_is_newer_than_the_server_restores(cast, use_empty, wrap_program, tmp_path):
    # As version 17 sets `transaction_timeout`, which 15 and 16 do not have.
    wrap_program("pg_restore", 'echo "SET timeout_of_a_later_version = 0;"; real "$@"')
    sayso("backup", tmp_path / "backup")
    use_empty()
    sayso("restore", tmp_path / "backup")
    assert "opal" in sayso("user", "list")


@on_postgresql
def test_an_archive_that_pg_restore_cannot_read_is_no_backup(use_empty, wrap_program, tmp_path):
    wrap_program("pg_dump", 'real "$@"; for last; do :; done; truncate --size=-200 "${last#--file=}"')
    with pytest.raises(Invalid, match=r"No backup was made.*end of file"):
        sayso("backup", tmp_path / "backup")
    assert [each.name for each in tmp_path.iterdir()] == ["bin"]


@on_postgresql
def test_an_owner_with_no_other_privilege_restores_what_a_host_has_added_to(cast, postgres, use_empty, tmp_path):
    with connection.cursor() as cursor:
        cursor.execute("CREATE EXTENSION pg_stat_statements; CREATE SCHEMA host; CREATE TABLE host.own ()")
    sayso("backup", tmp_path / "backup")
    name = (url := postgres.create_database()).rsplit("/", 1)[1]
    postgres.execute(f"CREATE ROLE {name} LOGIN; ALTER DATABASE {name} OWNER TO {name}")
    databases.use(environment.postgresql(url.replace("//sayso@", f"//{name}@"), 60))
    sayso("restore", tmp_path / "backup")
    assert "opal" in sayso("user", "list")


def test_a_damaged_embedded_database_gives_no_backup(cast, tmp_path):
    with connection.cursor() as cursor:
        [page] = cursor.execute("SELECT rootpage FROM sqlite_master WHERE name = 'runs_event'").fetchone()
        [size] = cursor.execute("PRAGMA page_size").fetchone()
    connection.close()
    with (tmp_path / "sayso.sqlite3").open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xff" * size)
    with pytest.raises(Invalid, match="No backup was made, since the database is damaged"):
        sayso("backup", tmp_path / "backup")
    assert not (tmp_path / "backup").exists()


def test_the_hold_on_all_work_stops_outside_agents_too(engine, api, signed_in):
    engine.load(Shop().goodwill, policies=ALLOW_ALL)
    bot = Outside(api("rae"))
    allowed = bot.ask()
    sayso("hold", "--all")

    assert (allowed["state"], bot.claim(allowed).status_code) == ("allowed", 409)
    assert not bot.ask("other", agent="newcomer", tool="look", effect="read", claim_key="mine")["granted"]
    opal = signed_in("opal")
    assert "sayso release --all" in opal.get("/").text
    assert allowed["run"] in opal.get("/runs/", {"waiting_on": holds.EVERYTHING}).text
    assert {opal.get(page).status_code for page in ("/agents/", "/tools/", f"/runs/{allowed['run']}/")} == {200}
    sayso("release", "--all")
    assert bot.claim(allowed).status_code == 200


def test_only_an_operator_of_every_agent_holds_everything(cast):
    for actor in (cast.abe, replace(cast.opal, agents=frozenset({"goodwill"}))):
        with pytest.raises(Forbidden):
            holds.hold(actor, holds.EVERYTHING)
    assert not Hold.objects.exists()


def test_a_move_to_postgresql_keeps_every_row_and_the_waiting_runs(engine, api, postgres, tmp_path):
    shop = Shop()
    waiting = engine.run(
        shop.goodwill, labels={"ticket": "Zoë\\N"}, policies="policies: [{name: a, tools: [refund], then: ask}]"
    )
    ada = api("ada")

    @workflow
    def collect(ctx):
        return [ctx.wait_for("paid", 60) for _ in range(3)]

    def send(data):
        ada.post("/signals", {"agent": "collect", "key": "paid", "data": data})

    engine.load(shop.goodwill, collect)
    listening = engine.start(collect)
    send("heard"), engine.work(), send("kept")
    engine.digest()
    before = every_row()
    with pytest.raises(Misconfigured, match="Set SAYSO_DATABASE_URL"):
        sayso("move", tmp_path)

    databases.use(environment.postgresql(postgres.create_database(), 60))
    with override_settings(SAYSO_EMBEDDED=False):
        with closing(sqlite3.connect(tmp_path / "sayso.sqlite3")) as still_running:
            still_running.execute("SELECT * FROM runs_run").fetchall()
            with pytest.raises(Conflict, match="Stop `sayso serve`"):
                sayso("move", tmp_path)
        (damaged := tmp_path / "damaged").mkdir()
        (damaged / "sayso.sqlite3").write_text("Not a database. " * 100)
        with pytest.raises(Invalid, match=r"sayso\.sqlite3 cannot be read"):
            sayso("move", damaged)
        with pytest.raises(Misconfigured, match=r"encryption\.key"):
            wrong_key("move", tmp_path)
        assert "2 still to end" in sayso("move", tmp_path)

        assert every_row() == before
        assert ada.get(f"/runs/{waiting.id}").json()["state"] == "waiting"
        engine.decide("abe", "approve")
        assert (output(engine.work(waiting)), shop.amounts, shop.reads) == ({"refunded": 5}, [5], 1)
        send("later")
        assert output(engine.work(listening)) == ["heard", "kept", "later"]
        add_user(COMMAND_LINE, "newcomer", groups=["finance"])
        sayso("audit", "verify")
        (tmp_path / database.MOVED).rename(tmp_path / "aside")
        with pytest.raises(Conflict, match="in use"):
            sayso("move", tmp_path)
        (tmp_path / "aside").rename(tmp_path / database.MOVED)
    with override_settings(SAYSO_DATA=tmp_path), pytest.raises(Misconfigured, match="was moved"):
        sayso("user", "list")
