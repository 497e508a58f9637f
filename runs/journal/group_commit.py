"""Lets the threads that want a commit at the same time share one. A thread that comes alone waits for nobody."""

import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

from django.db import OperationalError

Load = TypeVar("Load")
Answer = TypeVar("Answer")

SEATS = 64
PATIENCE_SECONDS = 0.1


class _Rider(Generic[Load, Answer]):
    def __init__(self, load: Load) -> None:
        self.load = load
        self.answer: Answer | None = None
        self.error: BaseException | None = None
        self.drives = False
        self.called = threading.Lock()
        self.called.acquire()


class GroupCommit(Generic[Load, Answer]):
    """One thread at a time drives: it calls `carry` with its own load and all that came during the trip before."""

    def __init__(self, carry: Callable[[list[Load]], list[Answer | None]]) -> None:
        self._carry = carry
        self._lock = threading.Lock()
        self._waiting: list[_Rider[Load, Answer]] = []
        self._is_out = False
        self._left_at = 0.0

    def ride(self, load: Load) -> Answer | None:
        """What `carry` answered for this load. None if it was not taken, because the trip before took too long."""
        rider: _Rider[Load, Answer] = _Rider(load)
        with self._lock:
            if not self._is_out:
                rider.drives, self._is_out, self._left_at = True, True, time.monotonic()
            elif time.monotonic() - self._left_at > PATIENCE_SECONDS:
                return None
            else:
                self._waiting.append(rider)
        if not rider.drives and not rider.called.acquire(timeout=PATIENCE_SECONDS):
            with self._lock:
                if rider in self._waiting:
                    self._waiting.remove(rider)
                    return None
            rider.called.acquire()
        if rider.drives:
            self._drive(rider)
        elif rider.error:
            raise OperationalError("A shared commit failed, and may or may not have gone through.") from rider.error
        return rider.answer

    def _drive(self, driver: _Rider[Load, Answer]) -> None:
        with self._lock:
            passengers, self._waiting = self._waiting[:SEATS], self._waiting[SEATS:]
        riders = [driver, *passengers]
        try:
            for rider, answer in zip(riders, self._carry([each.load for each in riders]), strict=True):
                rider.answer = answer
        except BaseException as error:
            for rider in passengers:
                rider.error = error
            raise
        finally:
            for rider in passengers:
                rider.called.release()
            with self._lock:
                self._is_out = bool(self._waiting)
                if self._waiting:
                    next_driver = self._waiting.pop(0)
                    next_driver.drives, self._left_at = True, time.monotonic()
                    next_driver.called.release()
