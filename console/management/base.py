"""What Sayso's management commands share."""

import io
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar

from django.conf import settings
from django.core.management import BaseCommand

from console import database, environment
from sayso.text import for_terminal


class Command(BaseCommand):
    """A command that needs the database: an embedded one is made or upgraded first, and any must fit the keys."""

    requires_system_checks: Any = []  # noqa: RUF012
    suppressed_base_arguments = {  # noqa: RUF012
        "--version", "--verbosity", "--settings", "--pythonpath", "--traceback", "--no-color", "--force-color",
    }  # fmt: skip

    def execute(self, *args: Any, **options: Any) -> Any:
        # Whatever the locale, so that all that is written can be read back.
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")
        is_unnamed_and_absent = not environment.text("SAYSO_DATA") and not settings.SAYSO_DATA.exists()
        try:
            return super().execute(*args, **options)
        finally:  # From the wrong folder, a hold or a backup would otherwise seem to have worked.
            if is_unnamed_and_absent and settings.SAYSO_DATA.exists():
                self.note(
                    f"This made a new installation in {settings.SAYSO_DATA}. "
                    "If you meant one that you have, run it in that one's folder, or set SAYSO_DATA."
                )

    def handle(self, *args: Any, **options: Any) -> None:
        database.open_database()
        self.act(**options)

    def act(self, **options: Any) -> None:
        """Run the method named after the chosen sub-command, such as `do_add`."""
        getattr(self, f"do_{options['action']}")(**options)

    def say(self, text: str) -> None:
        """Print a line on stdout."""
        self.stdout.write(for_terminal(text))
        self.stdout.flush()

    def note(self, text: str) -> None:
        """Print a line on stderr, for people. A script may be reading stdout."""
        self.stderr.write(for_terminal(text), style_func=str)

    def table(self, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
        lines = [header, *rows]
        widths = [max(len(line[column]) for line in lines) for column in range(len(header))]
        for line in lines:
            self.say("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


Item = TypeVar("Item")
_TERMINAL_SECONDS = 0.2
LOG_SECONDS = 5


class ProgressLine:
    """Shows how far a long command has come.

    On stderr it writes one line that is redrawn on a terminal, and elsewhere a new one every few seconds.
    """

    def __init__(self, doing: str, total: int, unit: str) -> None:
        self._doing, self._total, self._unit, self._done = doing, total, unit, 0
        self._redraws, self._drawn = sys.stderr.isatty(), False
        self._every = _TERMINAL_SECONDS if self._redraws else LOG_SECONDS
        self._next = time.monotonic() + self._every

    def advance(self, count: int = 1) -> None:
        self._done += count
        if (now := time.monotonic()) >= self._next:
            total, self._next, self._drawn = max(self._total, self._done, 1), now + self._every, self._redraws
            line = f"{self._doing}: {self._done:,} of {total:,} {self._unit} ({self._done / total:.0%})"
            print(line, end="\r" if self._redraws else "\n", file=sys.stderr, flush=True)

    def clear(self) -> None:
        """Erase the line on the terminal. Call this before printing anything else."""
        if self._drawn:
            print("\x1b[K", end="", file=sys.stderr, flush=True)
        self._drawn = False


def tracked(items: Iterable[Item], doing: str, total: int, unit: str) -> Iterator[Item]:
    """Yield the items and show the progress, for a loop that prints nothing itself.

    On a terminal it gets a bar, with the time that is left.
    """
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import track

        yield from track(items, doing, total, console=Console(stderr=True), transient=True)
        return
    progress = ProgressLine(doing, total, unit)
    for item in items:
        yield item
        progress.advance()
