"""Runs users' code away from the thread that owns the run, so that the engine can stop waiting for it."""

import asyncio
import inspect
import queue
import threading
from collections import Counter
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from functools import partial
from typing import Any

from runs.logs import current_run

MAX_ABANDONED = 20
_IDLE_SECONDS = 30

_lock = threading.Lock()
_idle: list["queue.SimpleQueue[Job]"] = []
_loops: dict[str, asyncio.AbstractEventLoop] = {}
_abandoned: Counter[str] = Counter()


class Job:
    """One call of a plain or async function, on a daemon thread: one that hangs never keeps the process alive."""

    def __init__(self, name: str, function: Callable[[], Any], loop: str = "tools") -> None:
        self.name, self._function, self._loop = name, function, loop
        self.done = False
        self.result: Any = None
        self.error: BaseException | None = None
        self._run_id = current_run.get()
        self._coroutine: Future[Any] | None = None
        self._callbacks: list[Callable[[], None]] = []
        self._running = threading.Lock()  # A bare lock wakes its waiter sooner than a future does.
        self._running.acquire()
        with _lock:
            inbox = _idle.pop() if _idle else None
        if inbox is None:
            inbox = queue.SimpleQueue()
            threading.Thread(target=_serve, args=[inbox], name="sayso-call", daemon=True).start()
        inbox.put(self)

    def wait(self, seconds: float) -> bool:
        """Whether it has ended. Only the thread that made the job may wait."""
        return self.done or self._running.acquire(timeout=max(0, seconds))

    def when_done(self, callback: Callable[[], None]) -> None:
        with _lock:
            if not self.done:
                return self._callbacks.append(callback)
        return callback()

    def abandon(self, *, cancel: bool) -> None:
        """Stop waiting. A thread cannot be killed, but async code that changes nothing can be cancelled."""
        self._count(1)
        self.when_done(partial(self._count, -1))
        if cancel and self._coroutine:
            self._coroutine.cancel()

    def _count(self, change: int) -> None:
        with _lock:
            _abandoned[self.name] += change

    def _run(self, inbox: "queue.SimpleQueue[Job]") -> None:
        current_run.set(self._run_id)
        try:
            result = self._function()
            if inspect.isawaitable(result):
                self._coroutine = asyncio.run_coroutine_threadsafe(_guarded(result), _event_loop(self._loop))
                result = self._coroutine.result()
            self.result = result
        except BaseException as error:  # Even sys.exit() in a tool is only that call's failure.
            self.error = error
        with _lock:
            self.done = True
        for callback in self._callbacks:
            callback()
        with _lock:
            _idle.append(inbox)
        self._running.release()


def is_clogged(name: str) -> bool:
    """Whether so many abandoned calls of this name still run that no more may start in this process."""
    return _abandoned.get(name, 0) >= MAX_ABANDONED


def _serve(inbox: "queue.SimpleQueue[Job]") -> None:
    while True:
        try:
            job = inbox.get(timeout=_IDLE_SECONDS)
        except queue.Empty:
            with _lock:
                if inbox in _idle:
                    _idle.remove(inbox)
                    return
            continue
        job._run(inbox)
        del job


async def _guarded(awaitable: Awaitable[Any]) -> Any:
    try:
        return await awaitable
    except (SystemExit, KeyboardInterrupt) as error:  # These two would end the loop that every call shares.
        raise RuntimeError(f"it raised {error!r}") from error


def _event_loop(name: str) -> asyncio.AbstractEventLoop:
    """Async clients belong to one loop, so all tools share one. Models have their own, which no tool can block."""
    with _lock:
        if name not in _loops:
            _loops[name] = asyncio.new_event_loop()
            threading.Thread(target=_loops[name].run_forever, name=f"sayso-{name}", daemon=True).start()
        return _loops[name]
