"""Runs users' code on other threads and on event loops, so that the engine can stop waiting for it.

An async client belongs to the loop that first used it, so all of the user's async tools share one loop. Models and
remote tools have loops of their own, which no tool of the user's can block.
"""

import asyncio
import contextvars
import inspect
import logging
import os
import threading
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from queue import SimpleQueue
from typing import Any

from runs.database import share_connection
from sayso.context import inside_users_code

log = logging.getLogger(__name__)


current_run: ContextVar[str] = ContextVar("current_run", default="")
"""The run that this thread works for, so that whatever it logs can name it."""


BLOCKED_SECONDS = 0.5
STUCK_SECONDS = 60
"""After this long a blocked loop is no longer waited for, although a client that belongs to it may fail elsewhere."""
_MOST_THREADS = 10_000

caller: ContextVar[str] = ContextVar("caller", default="")
"""The name of the tool, hook or model whose code is running. The tasks that it starts are named after it."""

_loops_lock = threading.Lock()
_loops: dict[str, "_Loop"] = {}


class _Loop:
    """An event loop on a thread of its own, which starts again whatever stops it."""

    def __init__(self, name: str) -> None:
        self._name, self._loop = name, asyncio.new_event_loop()
        self._loop.set_task_factory(_named_task)
        # The usual handful of threads would be used up by one tool that hangs in `asyncio.to_thread`.
        self._loop.set_default_executor(ThreadPoolExecutor(_MOST_THREADS, f"sayso-{name}"))
        self._pinged_at: float | None = None
        self._is_reported = False
        threading.Thread(target=self._run, name=f"sayso-{name}", daemon=True).start()

    def submit(self, coroutine: Coroutine[Any, Any, Any]) -> Future[Any]:
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop)

    def lag(self) -> float:
        """Return for how many seconds the loop has left a ping unanswered. Sends one if none is waiting."""
        if (pinged_at := self._pinged_at) is not None:
            return time.monotonic() - pinged_at
        self._pinged_at = time.monotonic()
        self._loop.call_soon_threadsafe(self._answer)
        return 0

    def blocker(self) -> str:
        """Return the name of the task that is blocking the loop, and log it once. Empty if there is none."""
        if self.lag() < BLOCKED_SECONDS or (task := asyncio.current_task(self._loop)) is None:
            return ""
        if self._name == "tools" and not self._is_reported:  # The others run no code of the user's.
            self._is_reported = True
            log.warning(
                "%s is blocking the event loop, so other async calls wait. Make it a plain function, or move what "
                "blocks into asyncio.to_thread.",
                task.get_name(),
            )
        return task.get_name()

    def _answer(self) -> None:
        self._pinged_at, self._is_reported = None, False

    def _run(self) -> None:
        while True:
            try:
                self._loop.run_forever()
                cause = "loop.stop()"
            except BaseException as error:  # asyncio lets SystemExit and KeyboardInterrupt out of any task.
                cause = type(error).__name__
            log.error("Code that a tool started has stopped the event loop with %s. It is started again.", cause)


def _named_task(loop: asyncio.AbstractEventLoop, coroutine: Any, **options: Any) -> "asyncio.Task[Any]":
    options["name"] = options.get("name") or caller.get() or None
    return asyncio.Task(coroutine, loop=loop, **options)


def submit(name: str, coroutine: Coroutine[Any, Any, Any]) -> Future[Any]:
    """Run a coroutine on the loop of this name. While that one is stuck, each caller gets a loop to itself."""
    with _loops_lock:
        loop = _loops[name] = _loops.get(name) or _Loop(name)
        if loop.lag() > STUCK_SECONDS:
            spare = f"{name}-{caller.get()}"
            if spare not in _loops or _loops[spare].lag() > STUCK_SECONDS:
                _loops[spare] = _Loop(spare)
            loop = _loops[spare]
    return loop.submit(coroutine)


def loop_for(function: Callable[..., Any]) -> str:
    """Return the event loop for a function. HTTP and MCP tools stay off the one that users' code can block."""
    return "remote" if str(getattr(function, "__module__", "")).startswith("sayso.remote.") else "tools"


def blocker_of(name: str) -> str:
    """Return the name of the call that is blocking this loop, and log it once. Empty if there is none."""
    return loop.blocker() if (loop := _loops.get(name)) else ""


MAX_ABANDONED = 20
QUICK_SECONDS = 0.02
POLL_SECONDS = 0.1
_PROMPT_SECONDS = 0.02
_LATE = object()

_lock = threading.Lock()
_abandoned: Counter[str] = Counter()


_ready: list[SimpleQueue[Callable[[], None]]] = []
"""The inboxes of threads that have been started, and have yet to run anything."""
os.register_at_fork(after_in_child=_ready.clear)


def keep_thread_ready() -> None:
    """Start the next job's thread now, for a caller that would otherwise only be waiting."""
    if not _ready:
        inbox: SimpleQueue[Callable[[], None]] = SimpleQueue()
        with suppress(RuntimeError):  # If no thread can be started, the job will say so.
            _start_thread(lambda: inbox.get()())
            _ready.append(inbox)


def _run_on_new_thread(function: Callable[[], None]) -> None:
    try:
        _ready.pop().put(function)
    except IndexError:
        _start_thread(function)


def _start_thread(function: Callable[[], None]) -> None:
    threading.Thread(target=contextvars.Context().run, args=[function], name="sayso-call", daemon=True).start()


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
        _run_on_new_thread(self._run)

    def wait(self, seconds: float) -> bool:
        """Return whether it has ended. Only the thread that made the job may wait."""
        if self.done or self._running.acquire(timeout=max(0, seconds)):
            return True
        if self._coroutine and (blocker := blocker_of(self._loop)) and blocker != self.name:
            self.blocked_by = blocker
        return False

    @property
    def is_starting(self) -> bool:
        """Whether its thread has yet to call the function."""
        return not (self.begun or self.done or self._coroutine)

    def when_done(self, callback: Callable[[], None]) -> None:
        """Call back when the job ends, or at once if it has ended."""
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
        caller.set(self.name)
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
                self._coroutine = submit(self._loop, self._in_turn(awaitable, time.monotonic() + allowed))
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


def wait(job: Job, seconds: float, give_up: Callable[[], bool]) -> bool:
    """Wait for a job, and return whether it ended in time. During a slow one, no database connection is held."""
    deadline = time.monotonic() + seconds
    if job.wait(min(QUICK_SECONDS, seconds)):
        return True
    while (left := deadline - time.monotonic()) > 0 and not give_up():
        share_connection()
        if job.wait(min(POLL_SECONDS, left)):
            return True
    return job.done


def has_too_many_abandoned(name: str) -> bool:
    """Return whether so many abandoned calls of this name still run that no more may start in this process."""
    return _abandoned.get(name, 0) >= MAX_ABANDONED


def is_low_on_room(name: str) -> bool:
    """Return whether half as many still run, so that abandoning several more at once could use up the rest."""
    return _abandoned.get(name, 0) >= MAX_ABANDONED // 2
