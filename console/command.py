"""What Sayso's management commands share."""

import io
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand

from console import database, environment
from console.text import for_terminal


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
        """Runs the method named after the chosen sub-command, such as `do_add`."""
        getattr(self, f"do_{options['action']}")(**options)

    def say(self, text: str) -> None:
        self.stdout.write(for_terminal(text))
        self.stdout.flush()

    def note(self, text: str) -> None:
        """For people, so not on stdout, where a script may be reading."""
        self.stderr.write(for_terminal(text), style_func=str)

    def table(self, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
        lines = [header, *rows]
        widths = [max(len(line[column]) for line in lines) for column in range(len(header))]
        for line in lines:
            self.say("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())
