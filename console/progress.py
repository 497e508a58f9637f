"""Tells whoever waits for a long command how far it has come."""

import sys
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")
_TERMINAL_SECONDS = 0.2
_LOG_SECONDS = 5


class Progress:
    """On stderr: one line that is redrawn on a terminal, and elsewhere a new one every few seconds."""

    def __init__(self, doing: str, total: int, unit: str) -> None:
        self._doing, self._total, self._unit, self._done = doing, total, unit, 0
        self._redraws, self._drawn = sys.stderr.isatty(), False
        self._every = _TERMINAL_SECONDS if self._redraws else _LOG_SECONDS
        self._next = time.monotonic() + self._every

    def advance(self, count: int = 1) -> None:
        self._done += count
        if (now := time.monotonic()) >= self._next:
            total, self._next, self._drawn = max(self._total, self._done, 1), now + self._every, self._redraws
            line = f"{self._doing}: {self._done:,} of {total:,} {self._unit} ({self._done / total:.0%})"
            print(line, end="\r" if self._redraws else "\n", file=sys.stderr, flush=True)

    def clear(self) -> None:
        """Before anything else is printed."""
        if self._drawn:
            print("\x1b[K", end="", file=sys.stderr, flush=True)
        self._drawn = False


def tracked(items: Iterable[Item], doing: str, total: int, unit: str) -> Iterator[Item]:
    """For a loop that prints nothing itself. On a terminal it gets a bar, with the time that is left."""
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import track

        yield from track(items, doing, total, console=Console(stderr=True), transient=True)
        return
    progress = Progress(doing, total, unit)
    for item in items:
        yield item
        progress.advance()
