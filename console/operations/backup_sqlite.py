"""An embedded database's backup is an SQLite file, made by SQLite's own online backup."""

import errno
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from django.conf import settings
from django.db import connection

from console.database import RESTORING
from sayso.exceptions import Invalid

NAME = "an embedded installation"
SIGNATURE = b"SQLite format 3\0"


def dump(file: Path) -> None:
    connection.ensure_connection()
    with connection.wrap_database_errors, closing(sqlite3.connect(file)) as copy:
        try:
            connection.connection.backup(copy)
            # So that it is one file, which can be read where nothing is written.
            copy.execute("PRAGMA journal_mode=DELETE")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_FULL:  # The backup's disk, and not the database's.
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)) from None
            raise


def check(file: Path) -> None:
    """Raise `Invalid` if a backup is damaged. SQLite copies a damaged page as it is, and a restore would refuse it."""
    try:
        with _open_checked(file):
            pass
    except sqlite3.DatabaseError as error:
        raise Invalid(
            f"No backup was made, since the database is damaged: {error}. Restore an earlier backup."
        ) from None


def load(file: Path) -> None:
    connection.ensure_connection()
    try:
        with _open_checked(file) as backup:
            backup.backup(connection.connection)
    except sqlite3.DatabaseError as error:
        raise Invalid(f"{file} cannot be restored: {error}.") from None


def empty() -> None:
    connection.close()
    for suffix in ("", "-wal", "-shm"):
        Path(f"{connection.settings_dict['NAME']}{suffix}").unlink(missing_ok=True)


def begin_restore() -> None:
    """Mark the data folder as being restored. The mark is a file, since loading replaces every table."""
    with (settings.SAYSO_DATA / RESTORING).open("w") as mark:
        os.fsync(mark.fileno())


def end_restore() -> None:
    (settings.SAYSO_DATA / RESTORING).unlink()


@contextmanager
def _open_checked(file: Path) -> Iterator[sqlite3.Connection]:
    """Open a backup for reading, and raise `sqlite3.DatabaseError` if it is damaged."""
    with closing(sqlite3.connect(f"{file.resolve().as_uri()}?mode=ro", uri=True)) as backup:
        if (verdict := backup.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
            raise sqlite3.DatabaseError(" ".join(verdict.split()))
        yield backup
