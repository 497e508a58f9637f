"""What Sayso's management commands share."""

import fcntl
import io
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, call_command
from django.core.management.commands.migrate import Command as DjangoMigrate
from django.db import DatabaseError, connection, connections
from django.db.migrations.executor import MigrationExecutor

from console import environment
from console.text import for_terminal
from people.keys import keyring, parse_keys
from people.refusals import Misconfigured

MOVED = "moved"
"""The file that marks a data folder as left behind."""
_MIGRATION_LOCK = int.from_bytes(b"sayso")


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
        return super().execute(*args, **options)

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
    if settings.SAYSO_EMBEDDED:
        make_data_folder()
        return
    parse_keys(settings.SAYSO_ENCRYPTION_KEYS)
    reach_postgresql()


def reach_postgresql() -> None:
    """Outside the pool, which would hide the cause of a failure behind its own timeout."""
    with connection.wrap_database_errors:
        connection.Database.connect(**connection.get_connection_params()).close()  # type: ignore[attr-defined]


def make_data_folder() -> None:
    """Makes the keys that the settings were told to wait with."""
    key_file, database = settings.SAYSO_DATA / "encryption.key", Path(connection.settings_dict["NAME"])
    refuse_if_moved(settings.SAYSO_DATA)
    if settings.SAYSO_ENCRYPTION_KEYS:
        parse_keys(settings.SAYSO_ENCRYPTION_KEYS)
    elif database.exists() and database.stat().st_size and not key_file.exists():
        raise Misconfigured(
            f"{database} cannot be read without its key. Restore {key_file}, or set SAYSO_ENCRYPTION_KEYS."
        )
    environment.keys_can_wait = False
    settings.SECRET_KEY = environment.text("SAYSO_SECRET_KEY") or environment.kept_key(key_file.with_name("secret.key"))
    settings.SAYSO_ENCRYPTION_KEYS = settings.SAYSO_ENCRYPTION_KEYS or [environment.kept_key(key_file)]
    parse_keys(settings.SAYSO_ENCRYPTION_KEYS)
    settings.SAYSO_DATA.mkdir(mode=0o700, parents=True, exist_ok=True)


def refuse_if_moved(folder: Path) -> None:
    if (folder / MOVED).exists():
        raise Misconfigured(
            f"The installation in {folder} was moved to PostgreSQL, and a second copy would repeat its writes. "
            "Set SAYSO_DATABASE_URL."
        )


def open_database(*, migrate: bool = False) -> None:
    reach_database()
    with migration_lock():
        if migrate or settings.SAYSO_EMBEDDED:
            catch_up()
        elif is_behind():
            raise Misconfigured("The database is not set up for this version of Sayso. Run `sayso migrate`.")
    keyring()


def catch_up() -> None:
    if is_behind():
        call_command(DjangoMigrate(), verbosity=0, skip_checks=True)


@contextmanager
def migration_lock() -> Iterator[None]:
    """Processes migrate one after another, and none starts during a restore. One that dies gives its lock back."""
    if settings.SAYSO_EMBEDDED:
        with (settings.SAYSO_DATA / "migrate.lock").open("w") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield
    else:
        with connection.cursor() as cursor:
            cursor.callproc("pg_advisory_lock", [_MIGRATION_LOCK])
            try:
                yield
            finally:
                with suppress(DatabaseError):  # A connection that broke has let go already.
                    cursor.callproc("pg_advisory_unlock", [_MIGRATION_LOCK])


def is_behind(alias: str = "default") -> bool:
    """Refuses a database that is ahead: this version could not know what it would break there."""
    executor = MigrationExecutor(connections[alias])
    loader = executor.loader
    known = {*loader.disk_migrations, *(key for each in loader.disk_migrations.values() for key in each.replaces)}
    for app, name in sorted(loader.applied_migrations.keys() - known):
        if app in loader.migrated_apps:
            raise Misconfigured(
                f"A newer version of Sayso has upgraded this database (with {app}.{name}). "
                "Install that version, or restore a backup from before the upgrade."
            )
    return bool(executor.migration_plan(executor.loader.graph.leaf_nodes()))
