"""Open consoles, each polling as its page tells a browser to, and a trickle of new work for them to hear of."""

import html
import http.client
import random
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from urllib.parse import urljoin

from benchmarks.pages.agents import ASKS

_KEPT_SECONDS = 60
_POLL = re.compile(r'<[^<>]*hx-get="([^"]*)" hx-trigger="every (\d+)s"')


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


@contextmanager
def polling(site, headers, watched):
    """A console for each pending approval and its run in `watched`. Yields the times of the polls, by kind of page."""
    stop, times = threading.Event(), {kind: [] for kind in ("the queue", "the dashboard", "an approval", "a run")}
    with ThreadPoolExecutor(len(watched) + 1) as threads:
        try:
            busy = [threads.submit(_trickle, site.ada, stop)]
            for number, (approval, run) in enumerate(watched):
                pages = zip(times, ("/approvals/", "/", f"/approvals/{approval}/", f"/runs/{run}/"), strict=True)
                kind, page = list(pages)[number % len(times)]
                visitor = Visitor(site.port, headers[f"console{number}"])
                busy.append(threads.submit(_poll, visitor, page, visitor.get(page)[1], times[kind], stop))
            yield times
        finally:
            stop.set()
    for each in busy:
        each.result()


def _poll(visitor, page, body, times, stop):
    poll = _POLL.search(body.decode())
    named = re.search(r'\bid="(\w+)"', poll[0])
    headers = {"HX-Request": "true"} | ({"HX-Trigger": named[1]} if named else {})
    due = time.monotonic() + random.uniform(0, int(poll[2]))
    while not stop.wait(max(0, due - time.monotonic())):
        took, body = visitor.get(urljoin(page, html.unescape(poll[1])), **headers)
        times.append(took)
        poll = _POLL.search(body.decode()) or poll
        due = max(due + int(poll[2]), time.monotonic())


def _trickle(ada, stop):
    """A run a second. Every other one asks, and is approved a second later."""
    for number in count():
        run = ada.start("invoices", ASKS) if number % 2 == 0 else ada.start("support", "Where is my order?")
        if stop.wait(1):
            return
        for approval in ada.every("/approvals", run=run, state="pending") if number % 2 == 0 else []:
            ada.decide(approval)
