"""Gets the database ready for a command: its data folder, its migrations, and the check that it may be used."""

import fcntl
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import call_command
from django.core.management.commands.migrate import Command as DjangoMigrate
from django.db import DatabaseError, connection, connections
from django.db.migrations.executor import MigrationExecutor

from console import environment
from people.keys import keyring, parse_keys
from sayso.exceptions import Misconfigured

MOVED = "moved"
"""The file that marks a data folder as left behind."""
RESTORING = "sayso_restoring"
"""Marks a restore that has not yet held all work: a file in the data folder, or on PostgreSQL a table."""
_MIGRATION_LOCK = int.from_bytes(b"sayso")


def reach_database() -> None:
    """Check the keys and the connection, or for an embedded installation make the data folder."""
    if settings.SAYSO_EMBEDDED:
        make_data_folder()
        return
    parse_keys(settings.SAYSO_ENCRYPTION_KEYS)
    reach_postgresql()


def reach_postgresql() -> None:
    """Connect once outside the pool, which would hide the cause of a failure behind its own timeout."""
    if connection.pool is None:  # type: ignore[attr-defined]
        connection.ensure_connection()
    elif connection.connection is None:
        with connection.wrap_database_errors:
            connect_to_postgresql().close()


def connect_to_postgresql() -> Any:
    """Return a new psycopg connection, outside the pool."""
    parameters = connection.get_connection_params()
    return connection.Database.connect(**parameters, autocommit=True)  # type: ignore[attr-defined]


def make_data_folder() -> None:
    """Create the data folder, with any keys whose creation `environment.keys_can_wait` has put off."""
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


def is_absent() -> bool:
    """Return whether this is an embedded installation that has not been made yet."""
    return bool(settings.SAYSO_EMBEDDED) and not (
        Path(settings.DATABASES["default"]["NAME"]).exists() or (settings.SAYSO_DATA / MOVED).exists()
    )


def refuse_if_moved(folder: Path) -> None:
    if (folder / MOVED).exists():
        raise Misconfigured(
            f"The installation in {folder} was moved to PostgreSQL, and a second copy would repeat its writes. "
            "Set SAYSO_DATABASE_URL."
        )


def open_database(*, migrate: bool = False) -> None:
    """Get the database ready for use: reach it, migrate it or check its version, and check the keys."""
    reach_database()
    if migrate or settings.SAYSO_EMBEDDED:
        with migration_lock():
            apply_migrations()
    else:
        with _while_nobody_migrates():
            if is_behind():
                raise Misconfigured("The database is not set up for this version of Sayso. Run `sayso migrate`.")
    keyring()


def apply_migrations() -> None:
    """Apply any migrations that are missing."""
    if is_behind():
        call_command(DjangoMigrate(), verbosity=0, skip_checks=True)


def is_half_restored() -> bool:
    if settings.SAYSO_EMBEDDED:
        return bool((settings.SAYSO_DATA / RESTORING).exists())
    return RESTORING in connection.introspection.table_names()


def refuse_if_half_restored() -> None:
    if is_half_restored():
        raise Misconfigured(
            "A restore into this database has not finished, so its runs might repeat their writes. "
            "Run `sayso restore` again."
        )


@contextmanager
def migration_lock() -> Iterator[None]:
    """Hold the migration lock, and refuse a database that is half restored.

    Processes migrate one after another, and none starts during a restore or on what a killed one has left.
    """
    with exclusively():
        refuse_if_half_restored()
        yield


@contextmanager
def exclusively() -> Iterator[None]:
    """Hold the migration lock, whatever state the database is in. A process that dies gives it back."""
    if settings.SAYSO_EMBEDDED:
        with (settings.SAYSO_DATA / "migrate.lock").open("w") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield
    else:  # On a connection of its own, which leaves the usual one free to commit.
        with connection.wrap_database_errors:
            link = connect_to_postgresql()
        with closing(link):
            with connection.wrap_database_errors:
                _lock_in_transaction(link)
            try:
                yield
            finally:
                _unlock(link)


def _lock_in_transaction(link: Any) -> None:
    """Begin a transaction on a psycopg connection, and return once it holds the migration lock.

    A session's lock would leak through a pooler. Waiting in the server would take connections that the holder needs.
    """
    while True:
        link.execute("BEGIN")
        link.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
        if link.execute("SELECT pg_try_advisory_xact_lock(%s)", [_MIGRATION_LOCK]).fetchone()[0]:
            return
        link.execute("ROLLBACK")
        time.sleep(0.1)


@contextmanager
def _while_nobody_migrates() -> Iterator[None]:
    """Hold the migration lock on PostgreSQL, for a process that only checks the version.

    It takes no second connection, which there may not be.
    """
    connection.ensure_connection()
    link = connection.connection
    try:
        with connection.wrap_database_errors:
            _lock_in_transaction(link)
        refuse_if_half_restored()
        yield
    finally:
        _unlock(link)


def _unlock(link: Any) -> None:
    with suppress(DatabaseError), connection.wrap_database_errors:  # A connection that broke has let go already.
        link.rollback()


def is_behind(alias: str = "default") -> bool:
    """Return whether any migration is missing.

    It refuses a database that is ahead, since this version could not know what it would break there.
    """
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
