"""A real web server in the test's own process, and a reader of server-sent events over a real socket."""

import json
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from typing import NamedTuple
from unittest.mock import patch
from urllib.parse import urlsplit

import pytest
from django.test import override_settings

from console import asgi
from console.long_polls import LongPolls
from console.processes.web import WebServer
from console.request_limits import RequestLimits
from people.roles import COMMAND_LINE
from people.tokens import add_token


class Sent(NamedTuple):
    name: str
    data: dict


class Stream:
    """Reads events one at a time. `text` is what a page would show by now, and `id` is where it would resume."""

    def __init__(self, url, headers):
        parts = urlsplit(url)
        self._connection = HTTPConnection(parts.hostname, parts.port, timeout=30)
        self._connection.request("GET", f"{parts.path}?{parts.query}", headers=headers)
        self.response = self._connection.getresponse()
        self.events, self.ids, self.id, self.by_step = [], [], "", {}

    def __iter__(self):
        fields = {}
        while line := self.response.readline().decode():
            name, _, value = line.rstrip("\n").partition(": ")
            fields[name] = value
            if line == "\n" and "event" in fields:
                yield self._take(fields)
            if line == "\n":
                fields = {}

    def _take(self, fields):
        event, self.id = Sent(fields["event"], json.loads(fields["data"])), fields.get("id", "")
        self.events.append(event)
        self.ids.append(self.id)
        if event.name == "text":
            self.by_step[event.data["step"]] = self.by_step.get(event.data["step"], "") + event.data["delta"]
        elif event.name == "reset":
            self.by_step.pop(event.data["step"], None)
        return event

    @property
    def text(self):
        return "|".join(self.by_step.values())

    @property
    def names(self):
        return [event.name for event in self.events]

    def until(self, wanted):
        """Read up to an event of this name, or until this is the text. Return that event's data."""
        found = next((event for event in self if wanted in (event.name, self.text)), None)
        assert found, f"The stream ended without {wanted!r}: {self.events}"
        return found.data

    def close(self):
        self._connection.close()


@pytest.fixture
def open_stream():
    """`open_stream(url, headers)` gives a `Stream` that is closed after the test."""
    with ExitStack() as stack:
        yield lambda url, headers: stack.enter_context(closing(Stream(url, headers)))


@pytest.fixture
def web(cast, open_stream):
    """A `WebServer` on the test's database. `web.stream(run)` opens a run's stream with `web.token`, which is Rae's."""
    fresh = LongPolls(asgi.django_application)  # Stopping the server stops this for good.
    with (
        override_settings(ALLOWED_HOSTS=[], SAYSO_EMBEDDED=False),
        patch.multiple(asgi, long_polls=fresh, application=RequestLimits(fresh)),
    ):
        server = WebServer("127.0.0.1", 0)
        server.start(lambda: None)
        server.token = add_token(COMMAND_LINE, "rae")

        def stream(run, after="", *, query="", token=server.token):
            headers = {"Authorization": f"Bearer {token}"} | ({"Last-Event-ID": after} if after else {})
            return open_stream(f"{server.url}/api/v1/runs/{run.id}/stream?{query}", headers)

        server.stream = stream
        yield server
        server.stop()
