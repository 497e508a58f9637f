"""Carries encrypted pieces of drafts from workers to web processes. Losing or repeating one is harmless.

They go through one capped Redis stream, which a web process reads on one connection for all its readers. With no Redis
they stay in this process. Either way they end up in `cache`, from which each reader takes what it lacks.
"""

import asyncio
import functools
import logging
import threading
from bisect import bisect_right
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

from django.conf import settings

from sayso.crypto import Cipher

log = logging.getLogger(__name__)
KEY = "sayso:deltas"
MAX_ENTRIES = 10_000
EXPIRY_SECONDS = 300
MAX_CACHED_BYTES = 16 << 20
_OVERHEAD_BYTES = 300
_BLOCK_SECONDS = 5


@dataclass(frozen=True, slots=True)
class Piece:
    """The characters from `start` to `end` of a draft's masked text."""

    run: str
    after: int
    """The head of the run's journal when the attempt began, which tells one draft from another."""
    step: int
    start: int
    end: int
    sealed: bytes = b""

    @property
    def header(self) -> str:
        return f"{self.run} {self.after} {self.step} {self.start} {self.end}"

    @classmethod
    def parse(cls, header: bytes, sealed: bytes) -> "Piece":
        run, after, step, start, end = header.decode().split()
        return cls(run, int(after), int(step), int(start), int(end), sealed)

    def holding(self, text: str, cipher: Cipher) -> "Piece":
        return replace(self, sealed=cipher.seal(text.encode("utf-8", "surrogatepass"), f"delta {self.header}"))

    def text(self, cipher: Cipher) -> str:
        return cipher.open(self.sealed, f"delta {self.header}").decode("utf-8", "surrogatepass")


class DraftCache:
    """The latest draft of each run, as pieces with no gap from its start. The longest idle make room for new ones."""

    def __init__(self, max_bytes: int = MAX_CACHED_BYTES) -> None:
        self._lock, self._room = threading.Lock(), max_bytes
        self._drafts: OrderedDict[str, list[Piece]] = OrderedDict()
        self._listeners: dict[str, set[Callable[[], object]]] = {}

    def put(self, piece: Piece) -> None:
        """Keep a piece, unless it is stale, a repeat or follows a gap. Any thread may call this."""
        with self._lock:
            pieces = self._drafts.get(piece.run, [])
            if pieces and (piece.after, piece.end) <= (pieces[-1].after, pieces[-1].end):
                return
            if piece.start == 0:
                self._room += _size(pieces)
                pieces = self._drafts[piece.run] = []
            elif not pieces or piece.after != pieces[-1].after or piece.start > pieces[-1].end:
                return
            pieces.append(piece)
            self._drafts.move_to_end(piece.run)
            self._room -= _size([piece])
            while self._room < 0:
                self._room += _size(self._drafts.popitem(last=False)[1])
            for wake in self._listeners.get(piece.run, ()):
                wake()

    def beyond(self, run_id: str, length: int, *, of_draft: int) -> list[Piece]:
        """Return the pieces that go beyond `length` characters, if the run's latest draft is the one named."""
        with self._lock:
            pieces = self._drafts.get(run_id, [])
            is_same = bool(pieces) and pieces[-1].after == of_draft
            return pieces[bisect_right(pieces, length, key=lambda piece: piece.end) :] if is_same else []

    def latest(self, run_id: str) -> int:
        """Return the `after` of the run's latest draft, or 0."""
        with self._lock:
            return self._drafts[run_id][-1].after if run_id in self._drafts else 0

    @contextmanager
    def listening(self, run_id: str, wake: Callable[[], object]) -> Iterator[None]:
        """Have `wake` called, on any thread, for each new piece of the run."""
        with self._lock:
            self._listeners.setdefault(run_id, set()).add(wake)
        try:
            yield
        finally:
            with self._lock:
                self._listeners[run_id].remove(wake)
                if not self._listeners[run_id]:
                    del self._listeners[run_id]

    @property
    def has_listeners(self) -> bool:
        return bool(self._listeners)


def _size(pieces: Sequence[Piece]) -> int:
    return sum(len(piece.sealed) + _OVERHEAD_BYTES for piece in pieces)


cache = DraftCache()


def send(pieces: Sequence[Piece]) -> None:
    """Send pieces to every web process. This blocks while Redis is slow, and raises if it fails."""
    if not settings.SAYSO_REDIS_URL:
        for piece in pieces:
            cache.put(piece)
        return
    pipeline = _redis(settings.SAYSO_REDIS_URL).pipeline(transaction=False)
    for piece in pieces:
        pipeline.xadd(KEY, {piece.header: piece.sealed}, maxlen=MAX_ENTRIES)
    pipeline.expire(KEY, EXPIRY_SECONDS).execute()


@functools.cache
def _redis(url: str) -> Any:
    import redis  # Here, since an embedded installation never needs it.

    return redis.Redis.from_url(url, socket_timeout=2, socket_connect_timeout=1)


async def receive() -> None:
    """Fill the cache from Redis for as long as this process has readers, beginning with all that Redis still holds."""
    import redis.asyncio

    client: Any = redis.asyncio.Redis.from_url(
        settings.SAYSO_REDIS_URL, socket_timeout=_BLOCK_SECONDS + 2, socket_connect_timeout=1
    )
    last, is_down, was_idle = b"0", False, False
    try:
        # It outstays its last reader until Redis goes quiet or a whole backlog has passed, since another often follows.
        unread = 0
        while cache.has_listeners or not (was_idle or unread > MAX_ENTRIES):
            try:
                found = await client.xread({KEY: last}, count=500, block=_BLOCK_SECONDS * 1000)
            except (redis.RedisError, OSError) as error:
                if not is_down:
                    log.warning("Redis gives no deltas (%s). Streams will give a reply at a time.", error)
                last, is_down, was_idle = b"0", True, True  # Another server may answer next, with ids of its own.
                await asyncio.sleep(1)
                continue
            entries = found[0][1] if found else []
            is_down, was_idle, unread = False, not entries, 0 if cache.has_listeners else unread + len(entries)
            for last, fields in entries:  # noqa: B007
                with suppress(ValueError):  # Someone else wrote it.
                    cache.put(Piece.parse(*fields.popitem()))
    finally:
        await client.aclose()
