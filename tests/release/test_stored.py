"""What each released version stored is migrated, verified, shown and taken to its end by this one."""

import pytest
from django.core.management import call_command
from django.core.management.commands import migrate
from django.db import connection
from django.test import override_settings
from pydantic import TypeAdapter

from approvals.models import Approval
from approvals.policies.history.backtest import past_calls
from approvals.selectors.access import visible_approvals
from approvals.terms import why_cannot_decide
from console import environment
from people import teams
from people.accounts import add_user
from people.roles import COMMAND_LINE
from runs.journal import Journal
from runs.journal.records import DATA_TYPES
from runs.models import Run
from runs.search import indexing
from runs.search.queries import Search
from runs.selectors.access import visible_runs
from tests.release.resuming import SOON, YEARS_LATER, Resumed
from tests.release.snapshots import VERSIONS, Snapshot
from tests.support import databases
from tests.support.processes import Installation
from tests.support.teams import signed_in

pytestmark = [pytest.mark.parametrize("version", VERSIONS), pytest.mark.timeout(400)]


@pytest.fixture
def production(tmp_path, postgres, redis_server):
    with Installation(tmp_path, database_url=postgres.create_database(), redis_url=redis_server.url) as site:
        yield site


def test_runs_stored_in_postgresql_end_as_they_would_have(version, production):
    """The same for SQLite is in `test_packages.py`, from the wheel and under `--full`."""
    resumed = Resumed(production, Snapshot(version, "postgresql"), SOON)
    resumed.check_the_record()
    resumed.check_the_endings()
    resumed.check_what_is_shown()


def test_runs_stored_in_sqlite_end_with_no_write_repeated_when_every_deadline_has_passed(version, tmp_path):
    with Installation(tmp_path) as site:
        resumed = Resumed(site, Snapshot(version, "sqlite"), YEARS_LATER)
        resumed.check_the_record()
    assert {"approval", "quorum", "one", "model"}.isdisjoint(resumed.ledger)
    assert {"backoff", "breaker", "failed"} <= set(resumed.ledger)


@pytest.mark.full
def test_a_team_covers_the_stored_runs_of_its_agents(version, db, tmp_path):
    databases.use(environment.sqlite(database := tmp_path / "stored.sqlite3"))
    (snapshot := Snapshot(version, "sqlite")).load(database)
    keys = [snapshot.facts["keys"]["SAYSO_ENCRYPTION_KEYS"]]
    with override_settings(SAYSO_ENCRYPTION_KEYS=keys, SAYSO_EMBEDDED=False):
        call_command(migrate.Command(), verbosity=0, skip_checks=True)
        runs, approvals = Run.objects.filter(erased_at=None), Approval.objects.filter(run__erased_at=None)
        for agent in set(Run.objects.filter(parent=None).values_list("agent", flat=True)):
            teams.assign(COMMAND_LINE, agent, "billing")
        member, outsider = (
            add_user(COMMAND_LINE, name, roles=["approver", "operator"], groups=[group]).as_actor()
            for name, group in (("member", "billing"), ("outsider", "support"))
        )
        pages = [each.get_absolute_url() for each in (*runs, *approvals)]
        assert {signed_in(member).get(page).status_code for page in pages} == {200}
        assert (visible_runs(outsider).count(), visible_approvals(outsider).count()) == (0, 0)
        anyones = approvals.filter(state="pending", groups="")
        assert {(not why_cannot_decide(member, each), not why_cannot_decide(outsider, each)) for each in anyones} == {
            (True, False)
        }


def schema():
    """Each column, constraint and index, in the database's own words."""
    queries = {
        "sqlite": """
            SELECT name, sql, '', '' FROM sqlite_master WHERE type != 'table' AND sql IS NOT NULL
            UNION SELECT t.name, c.name, c.type, c."notnull" || ' ' || c.pk || ' ' || coalesce(c.dflt_value, '')
            FROM sqlite_master t, pragma_table_xinfo(t.name) c WHERE t.type = 'table'
        """,
        "postgresql": """
            SELECT tablename::text, indexdef FROM pg_indexes WHERE schemaname = 'public'
            UNION SELECT conrelid::regclass::text, pg_get_constraintdef(oid) FROM pg_constraint
            WHERE connamespace = 'public'::regnamespace AND contype != 'c'
            UNION SELECT table_name, concat_ws(' ', column_name, udt_name, character_maximum_length, is_nullable)
            FROM information_schema.columns WHERE table_schema = 'public'
        """,
    }
    with connection.cursor() as cursor:
        cursor.execute(queries[connection.vendor])
        found = set(cursor.fetchall())
        for table in connection.introspection.table_names(cursor):
            rules = connection.introspection.get_constraints(cursor, table).values()
            found |= {(table, rule["check"], rule["unique"], rule["foreign_key"], *rule["columns"]) for rule in rules}
    return found


@pytest.mark.both_databases
def test_a_migrated_database_has_the_schema_of_a_new_one(version, db, request, tmp_path):
    """It has not if a migration was edited after its release."""
    new = schema()
    if db == "sqlite":
        database = tmp_path / "stored.sqlite3"
        databases.use(environment.sqlite(database))
    else:
        database = request.getfixturevalue("postgres").create_database()
        databases.use(environment.postgresql(database, 60))
    snapshot = Snapshot(version, db)
    snapshot.load(database)
    with override_settings(
        SAYSO_ENCRYPTION_KEYS=[snapshot.facts["keys"]["SAYSO_ENCRYPTION_KEYS"]], SAYSO_EMBEDDED=False
    ):
        call_command(migrate.Command(), verbosity=0, skip_checks=True)

    assert schema() == new, "Add a migration. If this version is not released yet: python -m tests.release.store"


def test_every_stored_event_has_the_fields_that_its_type_declares(version, db, tmp_path):
    """This fails if a field that a release did not store is made required, or one that it stored is dropped."""
    snapshot, database = Snapshot(version, "sqlite"), tmp_path / "stored.sqlite3"
    databases.use(environment.sqlite(database))
    snapshot.load(database)
    with override_settings(
        SAYSO_ENCRYPTION_KEYS=[snapshot.facts["keys"]["SAYSO_ENCRYPTION_KEYS"]], SAYSO_EMBEDDED=False
    ):
        call_command(migrate.Command(), verbosity=0, skip_checks=True)
        records = [record for run in Run.objects.filter(erased_at=None) for record in Journal(run).read()]
        traced = {past.call.origin_of(name) for past in past_calls() for name in past.call.args}
        while indexing.index_due():
            pass
        runs, approvals = Run.objects.filter(erased_at=None), Approval.objects.filter(run__erased_at=None)
        assert all(runs.filter(Search(run.agent).runs(), id=run.id).exists() for run in runs)
        assert all(approvals.filter(Search(each.tool).approvals(), id=each.id).exists() for each in approvals)

    assert {"request", "nowhere"} <= traced  # So a backtest of a policy with an origin can read them too.
    checks = {type: TypeAdapter(data) for type, data in DATA_TYPES.items()}
    assert len({record.type for record in records}) > 20
    for record in records:
        checks[record.type].validate_python(record.data, strict=True)
