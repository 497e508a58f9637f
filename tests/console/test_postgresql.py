"""Sayso's PostgreSQL backend and its pool."""

import pytest
from django.db import connection

from runs import clock
from runs.models import Worker

pytestmark = pytest.mark.parametrize("db", ["postgresql"], indirect=True)


def test_a_pooled_connection_that_the_server_has_ended_is_not_handed_out(db):
    Worker.objects.create(name="a", agents=[], alive_until=clock.now())
    idle = connection.pool.getconn()
    assert idle.answers()
    connection.pool.putconn(idle)
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_terminate_backend(%s, 60000)", [idle.info.backend_pid])
    for _ in range(3):
        connection.close()
        assert Worker.objects.get().name == "a"
