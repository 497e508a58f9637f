"""A read whose calls a test can make meet, hold back and end in a given order."""

import threading
from contextlib import contextmanager, suppress

import pytest

from sayso import Agent, ToolCall, tool, workflow
from tests.support.engine import Script, at, call

PATIENCE = 30
_in_vain = []


class Library:
    """`look` is a read with these options, and `stamp` a write. `log` has "+a" as a call begins and "-a" as it ends."""

    def __init__(self, **options):
        self.log, self.calls, self.faults, self.gates = [], {}, {}, {}
        self.open, self.most = set(), 0
        self._barriers, self._lock = {}, threading.Lock()

        def look(page: str, call: ToolCall) -> str:
            with self._lock:
                gate, self.calls[page] = self.gates.get(page), call
                self.log.append(f"+{page}")
                self.open.add(page)
                self.most = max(self.most, len(self.open))
            if barrier := self._barriers.pop(page, None):
                _or_fail(barrier.wait)
            if gate:
                _or_fail(gate.wait)
            with self._lock:
                self.log.append(f"-{page}")
                self.open.discard(page)
            if self.faults.get(page):
                raise self.faults[page].pop(0)
            return f"page {page}"

        self.look, self.stamp = tool(effect="read", **options)(look), tool(name="stamp")(look)

    @property
    def read(self):
        """The page of every call that has begun, sorted."""
        return sorted(entry[1:] for entry in self.log if entry[0] == "+")

    def meet(self, *pages):
        """None of the next calls for these pages ends until all of them have begun."""
        self._barriers |= dict.fromkeys(pages, threading.Barrier(len(pages)))
        return self

    def hold(self, *pages):
        self.gates |= {page: threading.Event() for page in pages}
        return self

    def release(self, *pages):
        for page in pages:
            self.gates[page].set()
        return self

    @contextmanager
    def ending_in_order(self, *pages, meet=True):
        """Each of these calls ends once the result of the one before it is on record."""
        if meet:
            self.hold(*pages).meet(*pages)
        rest = list(pages[1:])
        with at("after:call.succeeded", lambda: rest and self.release(rest.pop(0)), once=False):
            self.release(pages[0])
            yield

    def batch(self, *pages):
        @workflow
        def reader(ctx):
            results = ctx.call_all(self.look, [{"page": page} for page in pages])
            return [type(each).__name__ if isinstance(each, Exception) else each for each in results]

        return reader


def _or_fail(wait):
    with suppress(threading.BrokenBarrierError):
        if wait(PATIENCE) is not False:
            return
    _in_vain.append(wait)


@pytest.fixture(autouse=True)
def no_wait_in_vain():
    """Import this beside `Library`. An exception in a tool would not fail the test, since the engine retries it."""
    _in_vain.clear()
    yield
    assert not _in_vain, "A read waited in vain."


def reading(library, *asked, tools=(), **options):
    """An agent whose model asks in one reply for these calls, each a page to look at or a `call`, and then is done."""
    script = Script([call("look", page=each) if isinstance(each, str) else each for each in asked], "Done.")
    agent = Agent("reader", model=script.model, tools=[library.look, library.stamp, *tools], **options)
    agent.script = script
    return agent
