"""kombu's in-memory transport, woken by a publish. The original polls, which costs up to a second a message."""

import threading
from queue import Empty
from typing import Any

from kombu.transport import memory

_published = threading.Event()


class Channel(memory.Channel):
    def _put(self, queue: str, message: Any, **options: Any) -> None:
        super()._put(queue, message, **options)  # type: ignore[no-untyped-call]
        _published.set()


class Transport(memory.Transport):
    Channel = Channel

    def drain_events(self, connection: Any, timeout: float | None = None, **options: Any) -> None:
        assert self.cycle
        _published.clear()
        try:
            self.cycle.get(self._deliver, timeout=timeout)  # type: ignore[no-untyped-call]
        except Empty:
            if not _published.wait(min(timeout or 0.25, 0.25)):
                raise TimeoutError from None
