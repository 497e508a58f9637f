"""Open consoles, each keeping its page up to date as `live.js` does, and a trickle of new work for them to hear of."""

import html
import http.client
import json
import random
import re
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from itertools import count, cycle
from urllib.parse import urlencode, urljoin

from benchmarks.pages.agents import ASKS

CONSOLES = 50
_KEPT_SECONDS = _TRUST_SECONDS = 60
_POLL = re.compile(r'<[^<>]*hx-get="([^"]*)" hx-trigger="every (\d+)s[^"]*" data-live="([^"]*)"')


class Visitor:
    """One kept connection. It is as plain as can be, since it shares the machine with what it times."""

    def __init__(self, port, headers):
        self._connection, self._headers = http.client.HTTPConnection("127.0.0.1", port, timeout=120), headers
        self._used = 0

    def get(self, address, **headers):
        """Gives the milliseconds that it took, and the body."""
        began = time.perf_counter()
        if began - self._used > _KEPT_SECONDS:  # The server may have closed it.
            self._connection.close()
        self._connection.request("GET", address, headers=self._headers | headers)
        answer = self._connection.getresponse()
        body = answer.read()
        self._used = time.perf_counter()
        took = (self._used - began) * 1000
        assert answer.status in (200, 204), f"{address} answered {answer.status}: {body[-2000:].decode()}"
        return took, body


class Console:
    """One open page. It fetches its update when its stream has a new version, and polls while it has no version."""

    def __init__(self, port, headers, page):
        self._port, self._headers, self._page, self._visitor = port, headers, page, Visitor(port, headers)
        self._poll = _POLL.search(self._visitor.get(page)[1].decode())
        self._version = self._stream = None
        self._woken, self._is_closed = threading.Event(), False
        self.is_settled = threading.Event()

    def listen(self):
        """Opens the stream, and gives the function that reads it."""
        connection = http.client.HTTPConnection("127.0.0.1", self._port, timeout=120)
        connection.request("GET", f"/live/stream?{urlencode({'topic': self._poll[3]})}", headers=self._headers)
        self._stream, answer = connection.sock, connection.getresponse()
        assert answer.status == 200, f"The stream of {self._page} answered {answer.status}."

        def read():
            with closing(connection):
                for line in answer:
                    if line.startswith(b"data:") and (version := json.loads(line[5:]).get(self._poll[3])):
                        self._version = version
                        self._woken.set()
            assert self._is_closed, f"The stream of {self._page} ended."

        return read

    def keep_up(self, times):
        named = re.search(r'\bid="([\w-]+)"', self._poll[0])
        headers = {"HX-Request": "true"} | ({"HX-Trigger": named[1]} if named else {})
        fetched, trusted_until, wait = None, 0, random.uniform(0, int(self._poll[2]))
        trust = random.uniform(0, _TRUST_SECONDS)  # People do not all open their pages at the same moment.
        while True:
            self._woken.wait(wait)
            self._woken.clear()
            if self._is_closed:
                return
            began = time.monotonic()
            if not fetched or fetched != self._version or began > trusted_until:
                fetched = self._version
                took, body = self._visitor.get(urljoin(self._page, html.unescape(self._poll[1])), **headers)
                times.append(took)
                if replaced := _POLL.search(body.decode()):  # A new element has yet to ask for its update.
                    self._poll, fetched = replaced, None
                if fetched:
                    trusted_until, trust = began + trust, _TRUST_SECONDS
                if fetched or not self._stream:
                    self.is_settled.set()
            wait = max(0, began + int(self._poll[2]) - time.monotonic())

    def close(self):
        self._is_closed = True
        self._woken.set()
        if self._stream:
            self._stream.shutdown(socket.SHUT_RDWR)


@contextmanager
def polling(site, headers, watched, *, streams=True, trickle=True):
    """A console for each pending approval and its run in `watched`. Yields the times of their updates, by kind of page.

    Without `streams` they poll, as they do behind a proxy that buffers.
    """
    stop, times = threading.Event(), {kind: [] for kind in ("the queue", "the dashboard", "an approval", "a run")}
    busy = []
    with ThreadPoolExecutor(2 * len(watched) + 1) as threads, ExitStack() as opened:
        opened.callback(stop.set)
        consoles = []
        for number, (approval, run) in enumerate(watched):
            page = ("/approvals/", "/", f"/approvals/{approval}/", f"/runs/{run}/")[number % len(times)]
            consoles.append(console := Console(site.port, headers[f"console{number}"], page))
            opened.callback(console.close)
            busy += [threads.submit(console.listen())] if streams else []
        # Only now, or on a slow machine the polls of the first would keep the last from opening.
        busy += [threads.submit(each.keep_up, kind) for each, kind in zip(consoles, cycle(times.values()))]
        assert all(each.is_settled.wait(60) for each in consoles), "A console never caught up."
        for each in times.values():
            each.clear()
        busy += [threads.submit(_trickle, site.ada, stop)] if trickle else []
        yield times
    for each in busy:
        each.result()


def _trickle(ada, stop):
    """A run a second. Every other one asks, and is approved a second later."""
    for number in count():
        run = ada.start("invoices", ASKS) if number % 2 == 0 else ada.start("support", "Where is my order?")
        if stop.wait(1):
            return
        for approval in ada.every("/approvals", run=run, state="pending") if number % 2 == 0 else []:
            ada.decide(approval)
