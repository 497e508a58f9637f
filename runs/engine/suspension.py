"""Keeps a suspended workflow suspended, whatever its `except` and `finally` blocks try.

The engine suspends a workflow by raising `Suspended` through it, and a bare `except` can catch that. Two things make
this harmless. `Latch` refuses every later use of `ctx`, so the workflow cannot act. And the workflow runs on a thread
of its own, so the worker can leave behind one that never gives up, like `while True: try: ctx.call(...) except: ...`.
"""

import contextvars
import hashlib
import inspect
import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from types import TracebackType
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.backends.base.base import BaseDatabaseWrapper

from runs.engine import user_code
from runs.engine.lease import Suspended
from sayso.context import call_users_code, inside_users_code, inside_workflow
from sayso.exceptions import DefinitionError

log = logging.getLogger(__name__)

TEND_SECONDS = 0.1
MAX_REFUSALS = 5
"""So many uses of a suspended `ctx` are more than `finally` blocks account for."""


class Latch:
    """Surrounds each use of the engine by a workflow. Once the engine has raised anything, all raise `Suspended`."""

    def __init__(self, tend: Callable[[], None]) -> None:
        self._tend = tend
        """What the engine must not put off until the workflow's own code is through, however long that takes."""
        self._engine = threading.RLock()
        self.caught: BaseException | None = None
        """What the engine raised. The worker raises it again, whatever the workflow made of it."""
        self._refusals = 0
        self._ending: SimpleQueue[tuple[Any, BaseException | None]] = SimpleQueue()

    def run(self, workflow: Callable[..., Any], *arguments: Any) -> Any:
        """Call a workflow's function on a new thread, wait for it, and return or raise what it does.

        The thread borrows the caller's database connection, as Django's live test server does, and takes the steps
        itself. So it costs one thread for each claim of the run, and nothing for each step.
        """
        connection = connections[DEFAULT_DB_ALIAS]
        given = (self._call, connection, workflow, *arguments)
        thread = threading.Thread(target=contextvars.copy_context().run, args=given, name="sayso-workflow", daemon=True)
        connection.inc_thread_sharing()
        try:
            thread.start()
            output, error = self._await_ending()
        except BaseException as fault:  # Such as Ctrl-C. It is not the workflow's failure.
            self.caught = fault
            raise
        finally:
            connection.dec_thread_sharing()
        if error is not None:
            raise error
        return output

    def _await_ending(self) -> tuple[Any, BaseException | None]:
        """Wait for the workflow to end. Call `tend` now and then while it is in its own code, and at its end."""
        ending = None
        while ending is None:
            with suppress(Empty):
                ending = self._ending.get(timeout=TEND_SECONDS)
            if self._engine.acquire(blocking=ending is not None):
                try:
                    self._tend()
                except BaseException as error:
                    self.caught = error
                finally:
                    self._engine.release()
        return ending

    def check(self) -> None:
        """Raise unless the caller may use `ctx` now."""
        if self.caught:
            if inside_workflow.get():
                self._count_refusal()
            raise Suspended
        if not inside_workflow.get():
            raise DefinitionError("ctx can be used only by its own workflow, on that workflow's thread.")

    def __enter__(self) -> None:
        self.check()
        user_code.refuse_transaction()
        self._engine.acquire()
        if self.caught:  # While it waited for `tend`.
            self._engine.release()
            raise Suspended
        inside_users_code.set(False)

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        inside_users_code.set(True)
        self.caught = self.caught if error is None else error
        self._engine.release()
        if error is not None:
            raise Suspended from None

    def _call(self, connection: BaseDatabaseWrapper, workflow: Callable[..., Any], *arguments: Any) -> None:
        connections[DEFAULT_DB_ALIAS] = connection
        try:
            self._ending.put((call_users_code(workflow, *arguments), None))
        except BaseException as error:
            self._ending.put((None, error))

    def _count_refusal(self) -> None:
        """Let the worker go on without a workflow that keeps trying, and slow that workflow down.

        A thread cannot be killed. Each further refusal takes twice as long as the last, so a loop with an end reaches
        it and frees its thread, and one without an end uses no processor time.
        """
        self._refusals += 1
        if self._refusals == MAX_REFUSALS:
            with suppress(AttributeError):
                del connections[DEFAULT_DB_ALIAS]  # The worker is about to use it for other runs.
            log.warning(
                "A workflow keeps catching the exception that suspends it, so its thread is left behind. "
                "Write `except Exception:` in place of `except:` or `except BaseException:`."
            )
            self._ending.put((None, Suspended()))
        if self._refusals >= MAX_REFUSALS:
            time.sleep(2 ** (self._refusals - MAX_REFUSALS))


def call_site() -> str:
    """Return a name for the lines of the workflow's code that led to the present call."""
    lines, frame = [], inspect.currentframe()
    while frame is not None and frame.f_code is not Latch._call.__code__:
        if not str(frame.f_globals.get("__name__")).startswith(("runs.engine.", "sayso.context", "contextlib")):
            lines.append((frame.f_code.co_name, frame.f_lineno - frame.f_code.co_firstlineno))
        frame = frame.f_back
    return hashlib.sha256(repr(lines if frame else []).encode()).hexdigest()[:12]
