"""The event loops on which async code runs, and what happens when one call blocks or stops a loop.

An async client belongs to the loop that first used it, so all of the user's async tools share one loop. Models and
remote tools have loops of their own, which no tool of the user's can block.
"""

import asyncio
import logging
import threading
import time
from collections.abc import Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from typing import Any

log = logging.getLogger(__name__)

BLOCKED_SECONDS = 0.5
STUCK_SECONDS = 60
"""After this long a blocked loop is no longer waited for, although a client that belongs to it may fail elsewhere."""
_MOST_THREADS = 10_000

caller: ContextVar[str] = ContextVar("caller", default="")
"""The name of the tool, hook or model whose code is running. The tasks that it starts are named after it."""

_lock = threading.Lock()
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
    with _lock:
        loop = _loops[name] = _loops.get(name) or _Loop(name)
        if loop.lag() > STUCK_SECONDS:
            spare = f"{name}-{caller.get()}"
            if spare not in _loops or _loops[spare].lag() > STUCK_SECONDS:
                _loops[spare] = _Loop(spare)
            loop = _loops[spare]
    return loop.submit(coroutine)


def blocker(name: str) -> str:
    """Return the name of the call that is blocking this loop, and log it once. Empty if there is none."""
    return loop.blocker() if (loop := _loops.get(name)) else ""
