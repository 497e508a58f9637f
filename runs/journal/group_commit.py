"""Group commit: threads that want to commit at the same time share one transaction.

One thread at a time is the leader. It writes its own item with all those that were submitted during the previous
commit, and then makes the next waiting thread the leader. A thread that comes alone waits for nobody.
"""

import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

from django.db import OperationalError

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_FOLLOWERS = 64
MAX_WAIT_SECONDS = 0.1


class _Request(Generic[Item, Result]):
    def __init__(self, item: Item) -> None:
        self.item = item
        self.result: Result | None = None
        self.error: BaseException | None = None
        self.is_leader = False
        self.wakeup = threading.Lock()
        """Released when the request has been written, or has become the leader."""
        self.wakeup.acquire()


class GroupCommit(Generic[Item, Result]):
    """Collects items into batches for `write`, which commits a batch and returns a result for each of its items."""

    def __init__(self, write: Callable[[list[Item]], list[Result | None]]) -> None:
        self._write = write
        self._lock = threading.Lock()
        self._waiting: list[_Request[Item, Result]] = []
        self._has_leader = False
        self._led_since = 0.0

    def submit(self, item: Item) -> Result | None:
        """Commit an item and return its result. Return None, with nothing written, if the commit ahead is too slow."""
        request: _Request[Item, Result] = _Request(item)
        with self._lock:
            if not self._has_leader:
                request.is_leader, self._has_leader, self._led_since = True, True, time.monotonic()
            elif time.monotonic() - self._led_since > MAX_WAIT_SECONDS:
                return None
            else:
                self._waiting.append(request)
        if not request.is_leader and not request.wakeup.acquire(timeout=MAX_WAIT_SECONDS):
            with self._lock:
                if request in self._waiting:
                    self._waiting.remove(request)
                    return None
            request.wakeup.acquire()  # A leader has taken it, so only the outcome of that commit can be reported.
        if request.is_leader:
            self._lead(request)
        elif request.error:
            raise OperationalError("A shared commit failed, and may or may not have gone through.") from request.error
        return request.result

    def count_waiting(self) -> int:
        """Return how many items wait for the next commit."""
        return len(self._waiting)

    def _lead(self, leader: _Request[Item, Result]) -> None:
        with self._lock:
            followers, self._waiting = self._waiting[:MAX_FOLLOWERS], self._waiting[MAX_FOLLOWERS:]
        batch = [leader, *followers]
        try:
            for request, result in zip(batch, self._write([each.item for each in batch]), strict=True):
                request.result = result
        except BaseException as error:
            for request in followers:
                request.error = error
            raise
        finally:
            for request in followers:
                request.wakeup.release()
            with self._lock:
                self._has_leader = bool(self._waiting)
                if self._waiting:
                    successor = self._waiting.pop(0)
                    successor.is_leader, self._led_since = True, time.monotonic()
                    successor.wakeup.release()
