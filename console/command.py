"""What Sayso's management commands share."""

import fcntl
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

from console.text import for_terminal
from people.keys import keyring, parse_keys
from people.refusals import Misconfigured


class Command(BaseCommand):
    """A command that needs the database: an embedded one is made or upgraded first, and any must fit the keys."""

    requires_system_checks: Any = []  # noqa: RUF012
    suppressed_base_arguments = {  # noqa: RUF012
        "--version", "--verbosity", "--settings", "--pythonpath", "--traceback", "--no-color", "--force-color",
    }  # fmt: skip

    def handle(self, *args: Any, **options: Any) -> None:
        open_database()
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


def reach_database() -> None:
    parse_keys(settings.SAYSO_ENCRYPTION_KEYS)
    if settings.SAYSO_EMBEDDED:
        settings.SAYSO_DATA.mkdir(mode=0o700, parents=True, exist_ok=True)
        return
    # Outside the pool, which would hide the cause of a failure behind its own timeout.
    with connection.wrap_database_errors:
        connection.Database.connect(**connection.get_connection_params()).close()  # type: ignore[attr-defined]


def open_database(*, migrate: bool = False) -> None:
    reach_database()
    with ExitStack() as stack:
        if settings.SAYSO_EMBEDDED:
            fcntl.flock(stack.enter_context((settings.SAYSO_DATA / "migrate.lock").open("w")), fcntl.LOCK_EX)
        if _is_behind():
            if not (migrate or settings.SAYSO_EMBEDDED):
                raise Misconfigured("The database is not set up for this version of Sayso. Run `sayso migrate`.")
            call_command("migrate", verbosity=0, skip_checks=True)
    keyring()


def _is_behind() -> bool:
    executor = MigrationExecutor(connection)
    return bool(executor.migration_plan(executor.loader.graph.leaf_nodes()))
