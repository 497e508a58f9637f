"""kombu's in-memory transport, with priorities, and woken by a publish. The original polls once a second."""

import itertools
import threading
from queue import Empty, PriorityQueue
from typing import Any

from kombu.transport import memory

_queues: dict[str, PriorityQueue[tuple[int, int, Any]]] = {}
_order = itertools.count()
_may_deliver = threading.Event()


class Channel(memory.Channel):
    def _queue_for(self, queue: str) -> Any:
        return _queues.setdefault(queue, PriorityQueue())

    def _put(self, queue: str, message: Any, **options: Any) -> None:
        self._queue_for(queue).put((message["properties"]["priority"], next(_order), message))
        _may_deliver.set()

    def _get(self, queue: str, timeout: float | None = None) -> Any:
        return self._queue_for(queue).get(block=False)[-1]

    def basic_ack(self, delivery_tag: Any, multiple: bool = False) -> None:
        super().basic_ack(delivery_tag, multiple)  # type: ignore[no-untyped-call]
        _may_deliver.set()  # It makes room under the prefetch limit.


class Transport(memory.Transport):
    Channel = Channel

    def drain_events(self, connection: Any, timeout: float | None = None, **options: Any) -> None:
        assert self.cycle
        _may_deliver.clear()
        try:
            self.cycle.get(self._deliver, timeout=timeout)  # type: ignore[no-untyped-call]
        except Empty:
            if not _may_deliver.wait(min(timeout or 0.25, 0.25)):
                raise TimeoutError from None
