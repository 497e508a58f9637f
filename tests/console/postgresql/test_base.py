"""Sayso's PostgreSQL backend and its pool."""

import pytest
from django.db import IntegrityError, connection, transaction
from django.test.utils import CaptureQueriesContext

from people.models import Group
from people.sql import Statement
from runs import clock
from runs.journal import Entry, Journal, Type
from runs.models import Worker
from tests.support.shop import Shop

pytestmark = pytest.mark.parametrize("db", ["postgresql"], indirect=True)


def test_a_pooled_connection_that_the_server_has_ended_is_not_handed_out(db):
    Worker.objects.create(name="a", agents=[], alive_until=clock.now())
    idle = connection.pool.getconn()
    assert idle.is_alive()
    connection.pool.putconn(idle)
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_terminate_backend(%s, 60000)", [idle.info.backend_pid])
    for _ in range(3):
        connection.close()
        assert Worker.objects.get().name == "a"


def add_group(name):
    with connection.prepared_cursor() as cursor:
        cursor.execute("INSERT INTO people_group (name) VALUES ($1)", [name])


def group_names():
    return sorted(Group.objects.values_list("name", flat=True))


def test_a_prepared_statement_takes_part_in_a_transaction_that_it_is_first_in(db):
    with pytest.raises(IntegrityError), transaction.atomic():  # noqa: PT012
        add_group("a")
        add_group("a")
    add_group("b%s'")
    assert group_names() == ["b%s'"]


def test_a_statement_that_the_server_has_lost_is_prepared_again(db):
    add_group("a")
    # Inside a block, so that psycopg does not notice.
    connection.cursor().execute("DO $$ BEGIN EXECUTE 'DEALLOCATE ALL'; END $$")
    add_group("b")
    assert group_names() == ["a", "b"]


def test_a_statement_is_prepared_again_after_a_migration_has_widened_its_column(db):
    names = Statement("SELECT name FROM widened")
    connection.cursor().execute("CREATE TEMPORARY TABLE widened AS SELECT 'a'::varchar(5) AS name")
    names.rows()
    connection.cursor().execute("DO $$ BEGIN ALTER TABLE widened ALTER name TYPE varchar(9); END $$")
    assert names.rows() == [("a",)]
    connection.cursor().execute("DROP TABLE widened")


def test_an_append_is_one_prepared_statement_and_no_query_of_the_orm_is_prepared(engine, db):
    engine.load(agent := Shop().goodwill)
    journal = Journal(engine.start(agent))
    with CaptureQueriesContext(connection) as queries:
        journal.append(Entry(Type.PROGRESS, {"text": "hello"}))
    [append] = [query["sql"] for query in queries]
    for _ in range(10):
        group_names()
    prepared = {sql for [sql] in connection.cursor().execute("SELECT statement FROM pg_prepared_statements")}
    assert append in prepared
    assert not any('FROM "people_group"' in sql for sql in prepared)
