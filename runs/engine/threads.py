"""Runs users' code away from the thread that owns the run, so that the engine can stop waiting for it."""

import contextvars
import inspect
import threading
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from functools import partial
from typing import Any

from runs.engine import event_loops
from runs.logs import current_run
from sayso.context import inside_users_code

MAX_ABANDONED = 20
_PROMPT_SECONDS = 0.02
_LATE = object()

_lock = threading.Lock()
_abandoned: Counter[str] = Counter()


class NotStarted(Exception):
    """A job was stopped before it could go on, and its message says why."""


class Job:
    """One call of a plain or async function.

    It has a new daemon thread and an empty context, so it sees nothing that an earlier call left in either, and one
    that hangs never keeps the process alive. A job that is abandoned before it has begun never begins.

    `prepare` runs first, and does not count as beginning. `is_async` says that calling `function` only makes a
    coroutine, so that the job begins when its loop gets to it. If the loop keeps it waiting, `may_begin` is asked.
    """

    def __init__(
        self,
        name: str,
        function: Callable[[], Any],
        loop: str = "tools",
        *,
        prepare: Callable[[], None] | None = None,
        is_async: bool = False,
        may_begin: Callable[[], bool] | None = None,
    ) -> None:
        self.name, self._function, self._loop = name, function, loop
        self._prepare, self._is_async, self._may_begin = prepare, is_async, may_begin
        self.begun = False
        """Whether any of the function's code may have run."""
        self.done = False
        self.result: Any = None
        self.error: BaseException | None = None
        self.blocked_by = ""
        """The other call that was seen blocking its event loop, if there was one."""
        self._is_abandoned = False
        self._run_id = current_run.get()
        self._coroutine: Future[Any] | None = None
        self._callbacks: list[Callable[[], None]] = []
        self._running = threading.Lock()  # A bare lock wakes its waiter sooner than a future does.
        self._running.acquire()
        threading.Thread(target=contextvars.Context().run, args=[self._run], name="sayso-call", daemon=True).start()

    def wait(self, seconds: float) -> bool:
        """Return whether it has ended. Only the thread that made the job may wait."""
        if self.done or self._running.acquire(timeout=max(0, seconds)):
            return True
        if self._coroutine and (blocker := event_loops.blocker(self._loop)) and blocker != self.name:
            self.blocked_by = blocker
        return False

    @property
    def is_starting(self) -> bool:
        """Whether its thread has yet to call the function."""
        return not (self.begun or self.done or self._coroutine)

    def when_done(self, callback: Callable[[], None]) -> None:
        with _lock:
            if not self.done:
                return self._callbacks.append(callback)
        return callback()

    def abandon(self, *, cancel: bool) -> bool:
        """Stop waiting, and return whether it had begun.

        A thread cannot be killed, but async code that changes nothing can be cancelled.
        """
        with _lock:
            self._is_abandoned, had_begun = True, self.begun
        if self._coroutine and (cancel or not had_begun):
            self._coroutine.cancel()
        self._count(1)
        self.when_done(partial(self._count, -1))
        return had_begun

    def _count(self, change: int) -> None:
        with _lock:
            _abandoned[self.name] += change

    def _run(self) -> None:
        current_run.set(self._run_id)
        event_loops.caller.set(self.name)
        inside_users_code.set(True)
        try:
            if self._prepare:
                self._prepare()
            self._begin()
            result = self._function()
            self.result = self._await(result) if inspect.isawaitable(result) else result
        except BaseException as error:  # Even sys.exit() in a tool is only that call's failure.
            self.error = error
        with _lock:
            self.done = True
        for callback in self._callbacks:
            callback()
        self._running.release()

    def _begin(self) -> None:
        with _lock:
            if self._is_abandoned:
                raise NotStarted("Sayso had given up waiting for it.")
            self.begun = True

    def _await(self, awaitable: Awaitable[Any]) -> Any:
        self.begun = not self._is_async
        allowed = _PROMPT_SECONDS if self._may_begin else float("inf")
        try:
            while True:
                self._coroutine = event_loops.submit(self._loop, self._in_turn(awaitable, time.monotonic() + allowed))
                if (result := self._coroutine.result()) is not _LATE:
                    return result
                if self._is_abandoned or not (self._may_begin and contextvars.Context().run(self._may_begin)):
                    raise NotStarted("It had to wait for the event loop, so it is checked again first.")
                allowed *= 2  # On a busy machine, no hand-over may be prompt.
        finally:
            if not self.begun and inspect.iscoroutine(awaitable):
                awaitable.close()

    async def _in_turn(self, awaitable: Awaitable[Any], latest: float) -> Any:
        if time.monotonic() > latest:
            return _LATE
        self._begin()
        try:
            return await awaitable
        except (SystemExit, KeyboardInterrupt) as error:  # These two would stop the loop.
            raise RuntimeError(f"it raised {error!r}") from error


def is_clogged(name: str) -> bool:
    """Return whether so many abandoned calls of this name still run that no more may start in this process."""
    return _abandoned.get(name, 0) >= MAX_ABANDONED
