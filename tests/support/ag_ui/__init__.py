"""The makers' own AG-UI client from npm, which verifies every event that it is sent, driven from Python."""

import json
import shutil
import subprocess
import threading
from collections import defaultdict
from pathlib import Path
from queue import Queue
from uuid import uuid4

from tests.support.fixtures import need

HERE = Path(__file__).parent


def _node():
    found = (HERE / "node_modules").exists() and shutil.which("node")
    return need(found, "The AG-UI client", "It needs Node.js, and `npm ci --prefix tests/support/ag_ui`.")


def printed_by(module):
    """Run some JavaScript that can import the client."""
    return subprocess.check_output([_node(), "--input-type=module"], input=module, cwd=HERE, text=True)


class Node:
    """One process for any number of front ends."""

    def __init__(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._process = subprocess.Popen([_node(), HERE / "front_end.mjs"], **pipes)
        self.news = defaultdict(Queue)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        for news in map(json.loads, self._process.stdout):
            self.news[news.pop("name")].put(news)

    def send(self, **command):
        self._process.stdin.write(json.dumps(command).encode() + b"\n")
        self._process.stdin.flush()

    def close(self):
        with self._process:
            self._process.kill()
            self._reader.join()


class FrontEnd:
    """An `HttpAgent`. `messages` is what it holds, and `events` what its latest request was sent."""

    def __init__(self, node, url, token, **options):
        self._node, self._name = node, uuid4().hex
        self._news = node.news[self._name]
        self.messages, self.events, self.done = [], [], None
        self._send(open={"url": url, "headers": {"Authorization": f"Bearer {token}"}, **options})

    def _send(self, **command):
        self._node.send(name=self._name, **command)

    def add(self, role, content, **fields):
        self._send(add=[{"id": uuid4().hex, "role": role, "content": content, **fields}])
        return self

    def run(self, **parameters):
        self.events, self.done = [], None
        self._send(run=parameters)
        return self

    def say(self, content, **parameters):
        return self.add("user", content).run(**parameters)

    def hang_up(self):
        self._send(abort=True)
        self._read_until(lambda: self.done)

    @property
    def shown(self):
        return [each["content"] for each in self.messages]

    @property
    def types(self):
        return [each["type"] for each in self.events]

    def until(self, wanted):
        """Read up to an event of this type, or until this is the last message."""
        self._read_until(lambda: wanted in (*self.types, *self.shown[-1:]))
        return self

    def finish(self):
        """Read to the end of the request, which the client must have had nothing against."""
        self._read_until(lambda: self.done)
        assert self.done.get("error") is None, self.done
        assert self.done["warnings"] == []
        return self

    def refusal(self):
        self._read_until(lambda: self.done)
        return self.done.get("status"), self.done.get("error")

    def _read_until(self, is_there):
        while not is_there():
            assert not self.done, f"The request ended first: {self.done}, after {self.events}"
            news = self._news.get(timeout=30)
            self.events += [news["event"]] if "event" in news else []
            self.messages, self.done = news.get("messages", self.messages), news.get("done")
