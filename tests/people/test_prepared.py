from datetime import timedelta

import pytest
from django.db import IntegrityError, connection, transaction

from people.prepared import Prepared, insert
from runs import clock
from runs.models import Worker

pytestmark = [pytest.mark.both_databases, pytest.mark.usefixtures("cast")]
ALIVE = Prepared(lambda name, now: Worker.objects.filter(name__gte=name, alive_until__gt=now).order_by("name"))


def add(name, seconds=60):
    insert(Worker(name=name, agents=[name], alive_until=clock.after(seconds)))


def test_it_finds_what_the_orm_would():
    for name, seconds in (("a", 60), ("b%s'", 60), ("c", -60), ("d", 60)):
        add(name, seconds)
    assert [(each.name, each.agents) for each in ALIVE.all("b", clock.now())] == [("b%s'", ["b%s'"]), ("d", ["d"])]
    assert ALIVE.first("", clock.now() + timedelta(hours=1)) is None


def test_it_takes_part_in_a_transaction_that_it_is_first_in():
    with pytest.raises(IntegrityError), transaction.atomic():  # noqa: PT012
        add("a")
        add("a")
    add("b")
    assert [each.name for each in ALIVE.all("", clock.now())] == ["b"]


def test_a_pooled_connection_that_the_server_has_ended_is_not_handed_out():
    if connection.vendor == "sqlite":
        pytest.skip("SQLite has no pool.")
    add("a")
    idle = connection.pool.getconn()
    assert idle.answers()
    connection.pool.putconn(idle)
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_terminate_backend(%s, 60000)", [idle.info.backend_pid])
    for _ in range(3):
        connection.close()
        assert ALIVE.first("", clock.now()).name == "a"


def test_a_statement_that_the_server_has_lost_is_prepared_again():
    if connection.vendor == "sqlite":
        pytest.skip("SQLite keeps no statements by name.")
    add("a")
    with connection.cursor() as cursor:
        cursor.execute("DEALLOCATE ALL")
    add("b")
    assert Worker.objects.count() == 2
