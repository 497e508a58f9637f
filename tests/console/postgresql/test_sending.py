"""A statement that is sent without waiting for it."""

import socket

import pytest
from django.db import DataError, IntegrityError, connection, transaction

from people.models import Group
from tests.support.engine import in_thread
from tests.support.services import wait_for

pytestmark = pytest.mark.parametrize("db", ["postgresql"], indirect=True)


def send_group(name):
    cursor = connection.sending_cursor()
    cursor.execute("INSERT INTO people_group (name) VALUES ($1::text) RETURNING name", [name])
    return cursor


def group_names():
    return sorted(Group.objects.values_list("name", flat=True))


def test_it_commits_though_its_process_has_gone(db):
    def send_and_hang_up():
        send_group("a").fetchall()
        ready.append(True)
        wait_for(lambda: len(ready) == 2)
        send_group("b")
        with socket.fromfd(connection.connection.fileno(), socket.AF_INET, socket.SOCK_STREAM) as own:
            own.shutdown(socket.SHUT_RDWR)

    ready = []
    sender = in_thread(send_and_hang_up)
    wait_for(lambda: ready)
    with transaction.atomic():  # So that the statement cannot end before the connection has.
        connection.cursor().execute("LOCK TABLE people_group")
        ready.append(True)
        sender.result()
    wait_for(lambda: group_names() == ["a", "b"], "the commit")


def test_another_query_waits_for_it_and_leaves_it_its_answer(db):
    first, twice = send_group("é"), send_group("é")
    assert (group_names(), first.fetchall()) == (["é"], [["é".encode()]])
    with pytest.raises(IntegrityError):
        twice.fetchall()


def test_a_text_is_not_cut_short_at_a_nul(db):
    with pytest.raises(DataError):
        send_group("a\0b").fetchall()
    assert group_names() == []


def test_a_failure_at_the_commit_itself_is_raised(db):
    cursor = connection.sending_cursor()
    cursor.execute("INSERT INTO people_user_groups (user_id, group_id) VALUES ($1, $1) RETURNING id", [404])
    with pytest.raises(IntegrityError):
        cursor.fetchall()


def test_it_is_prepared_again_when_the_server_has_lost_it(db):
    send_group("a")
    connection.cursor().execute("DO $$ BEGIN EXECUTE 'DEALLOCATE ALL'; END $$")
    assert send_group("b").fetchall() == [[b"b"]]


def test_it_works_after_a_rollback(db):
    send_group("a")
    with transaction.atomic():
        group_names()
        transaction.set_rollback(True)
    assert send_group("b").fetchall() == [[b"b"]]
