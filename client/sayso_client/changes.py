"""Sends only what has changed in a thread's messages since Sayso last confirmed them."""

import re
import threading
from collections.abc import Hashable, Iterator, Sequence
from itertools import accumulate
from typing import Any, NamedTuple, TypeVar

from sayso_client.threads import Message

T = TypeVar("T", bound=Hashable)
_THREADS = 100
_SHORTEST_EDITED = 200
_MOST_COMPARED = 3
_AFTER_A_CLAUSE = re.compile(r"(?<=[.,;])")
_SURROGATE = re.compile("[\ud800-\udfff]")


class _Confirmed(NamedTuple):
    id: str
    messages: list[tuple[str, str]]


class ConfirmedMessages:
    """The messages that Sayso last named for each of the latest threads. Losing them costs one whole request."""

    def __init__(self) -> None:
        self._threads: dict[str, _Confirmed] = {}
        self._lock = threading.Lock()

    def remember(self, thread: str, id: str, messages: Sequence[Message]) -> None:
        with self._lock:
            self._threads.pop(thread, None)
            self._threads[thread] = _Confirmed(id, _pairs(messages))
            if len(self._threads) > _THREADS:
                del self._threads[next(iter(self._threads))]

    def forget(self, thread: str) -> None:
        with self._lock:
            self._threads.pop(thread, None)

    def changes(self, thread: str, messages: Sequence[Message]) -> dict[str, Any] | None:
        """Return the `message_changes` that give these messages, or None if they must be sent whole."""
        if not (messages and (confirmed := self._threads.get(thread))):
            return None
        old, new = confirmed.messages, _pairs(messages)
        found = list(_matches(new, old))
        kept = {at for each in found if isinstance(each, range) for at in each}
        dropped = [at for at, (_, text) in enumerate(old) if at not in kept and len(text) >= _SHORTEST_EDITED]
        items = [[each.start, each.stop] if isinstance(each, range) else _sent(each, old, dropped) for each in found]
        return {"since": confirmed.id, "messages": items}


def _pairs(messages: Sequence[Message]) -> list[tuple[str, str]]:
    return [(each["role"], each["content"]) for each in messages]


def _matches(new: Sequence[T], old: Sequence[T]) -> Iterator[range | T]:
    """Yield each stretch of `new` that `old` has too as its range there, and each other item as it is."""
    first, at = {item: index for index, item in reversed(list(enumerate(old)))}, 0
    while at < len(new):
        if (start := first.get(new[at])) is None:
            yield new[at]
            at += 1
            continue
        stop = start
        while at < len(new) and stop < len(old) and new[at] == old[stop]:
            at, stop = at + 1, stop + 1
        yield range(start, stop)


def _sent(message: tuple[str, str], old: list[tuple[str, str]], dropped: list[int]) -> dict[str, Any]:
    """Return a message as an edit of a dropped one if that halves it, and otherwise whole."""
    role, text = message
    for at in [at for at in dropped if old[at][0] == role][:_MOST_COMPARED] if len(text) >= _SHORTEST_EDITED else []:
        if _SURROGATE.search(old[at][1]):  # JSON may join two of them, and Sayso would count other characters.
            continue
        parts = _edited(text, old[at][1])
        if sum(len(each) if isinstance(each, str) else 16 for each in parts) <= len(text) // 2:
            dropped.remove(at)
            return {"edit": at, "parts": parts}
    return {"role": role, "content": text}


def _edited(new: str, old: str) -> list[str | list[int]]:
    lines = _lines(old)
    starts = [0, *accumulate(map(len, lines))]
    found = _matches(_lines(new), lines)
    return [[starts[each.start], starts[each.stop]] if isinstance(each, range) else each for each in found]


def _lines(text: str) -> list[str]:
    """Split a text into lines, and a long line into clauses."""
    lines = text.splitlines(keepends=True)
    return [part for line in lines for part in (_AFTER_A_CLAUSE.split(line) if len(line) > 400 else [line]) if part]
