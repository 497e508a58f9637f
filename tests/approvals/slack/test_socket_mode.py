"""Keeping a WebSocket to Slack open, through the real SDK."""

import pytest

from approvals.slack import commands, socket_mode
from approvals.slack.socket_mode import Listener
from tests.support.services import wait_for
from tests.support.slack import link, words
from tests.support.slack_app import APP_TOKEN, installed


@pytest.fixture
def app(cast):
    link("fay")
    with installed() as app:
        app.retries = 10  # A busy machine may miss the deadline.
        yield app


@pytest.fixture
def listener(app):
    listener = Listener()
    yield listener
    listener.stop()


def connect(listener, app):
    """Checks the connection, as its thread does, until there is a new one."""
    old = list(app.sockets)
    wait_for(lambda: listener.keep_connected() or set(app.sockets) - set(old), "a new connection")


def is_answered(app):
    return "linked to fay" in words(app.command("fay", ""))


def openings(app):
    return [each.method for each in app.calls].count("apps.connections.open")


def test_a_dismissed_connection_stays_until_its_successor_is_open(app, listener):
    connect(listener, app)
    app.dismiss()
    assert is_answered(app)
    connect(listener, app)
    assert (len(app.sockets), is_answered(app)) == (2, True)
    listener.keep_connected()
    wait_for(lambda: len(app.sockets) == 1, "the old one to close")
    assert (is_answered(app), openings(app)) == (True, 2)


def test_a_connection_that_is_cut_is_replaced_and_stopping_hangs_up(app, listener):
    connect(listener, app)
    app.cut()
    connect(listener, app)
    assert is_answered(app)
    listener.stop()
    wait_for(lambda: not app.sockets, "it to close")
    listener.keep_connected()
    assert openings(app) == 2


def test_a_request_as_large_as_the_largest_message_arrives_whole(app, listener):
    connect(listener, app)
    assert "linked to fay" in words(app.command("fay", "語" * 50 * 3000))


@pytest.mark.parametrize("trouble", ["rate limit", "too many"])
def test_a_refusal_is_logged_once_and_not_retried_at_once(app, listener, caplog, trouble, monkeypatch):
    monkeypatch.setattr(socket_mode, "monotonic", lambda: 0)
    if trouble == "rate limit":
        app.failures["apps.connections.open"] = [(429, 30)]
    else:
        app.most_sockets = 0
    for _ in range(4):
        listener.keep_connected()
    assert openings(app) == (1 if trouble == "rate limit" else 2)
    assert caplog.text.count("ratelimited" if trouble == "rate limit" else "too_many_websockets") == 1
    assert APP_TOKEN not in caplog.text

    app.most_sockets = 10
    monkeypatch.setattr(socket_mode, "monotonic", lambda: 60)
    listener.keep_connected()
    assert openings(app) == (2 if trouble == "rate limit" else 3)


def test_what_could_not_be_handled_is_not_acknowledged(app, listener, monkeypatch, caplog):
    real, failures = commands.handle, [ConnectionError()]

    def fails_once(payload):
        if failures:
            raise failures.pop()
        return real(payload)

    connect(listener, app)
    monkeypatch.setattr(commands, "handle", fails_once)
    assert is_answered(app)
    assert app.missed
    assert "was not acknowledged" in caplog.text
