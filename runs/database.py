"""Shares database connections between threads, and says why the database cannot be used."""

import errno
import os
import re
import tempfile
from collections.abc import Iterator
from enum import StrEnum

from django.conf import settings
from django.db import InterfaceError, InternalError, OperationalError, connection

# PostgreSQL ends a transaction that idled too long with an InternalError.
DATABASE_AWAY = (OperationalError, InterfaceError, InternalError)


def share_connection() -> None:
    """Hand this thread's connection back to PostgreSQL's pool, which is smaller than the number of threads."""
    if connection.vendor != "sqlite":
        connection.close()


_PROBE_BYTES = 2**18


class Outage(StrEnum):
    """Why the database cannot be used, in words for the log, the API, the pages and `sayso doctor` alike."""

    DISK_FULL = "The database's disk is full."
    CONNECTIONS_USED_UP = "The database's connections are all in use."
    READ_ONLY = "The database is read-only."
    UNREACHABLE = "Sayso cannot reach its database just now."

    @property
    def advice(self) -> str:
        return _ADVICE[self]


_ADVICE = {
    Outage.DISK_FULL: "Free some space there, or raise its quota.",
    Outage.CONNECTIONS_USED_UP: "Raise its limit on them, or stop other clients. A Sayso process opens up to 20.",
    Outage.READ_ONLY: "It may be a standby, or its host may have locked it because its disk is full.",
    Outage.UNREACHABLE: "Try again in a moment.",
}
_CODES = {
    "53100": Outage.DISK_FULL,
    "SQLITE_FULL": Outage.DISK_FULL,
    "53300": Outage.CONNECTIONS_USED_UP,
    "25006": Outage.READ_ONLY,
}
# A refused connection comes with no code, and PostgreSQL has none for a quota.
_WORDS = {
    Outage.DISK_FULL: re.compile("No space left on device|Dis[kc] quota exceeded"),
    Outage.CONNECTIONS_USED_UP: re.compile(
        "too many clients|remaining connection slots|too many connections|no more connections allowed"
    ),
}


def outage_of(error: BaseException) -> Outage:
    """Return the cause behind one of Django's database errors.

    It quotes nothing of the error, which may hold a payload.
    """
    for each in _with_causes(error):
        if named := _CODES.get(getattr(each, "sqlstate", None) or getattr(each, "sqlite_errorname", "")):
            return named
        if named := next((outage for outage, words in _WORDS.items() if words.search(str(each))), None):
            return named
    # Where it is the log or a quota that has no room, SQLite reports only an I/O error.
    return Outage.DISK_FULL if is_data_folder_full() else Outage.UNREACHABLE


def is_data_folder_full() -> bool:
    """Return whether an embedded installation's disk refuses a small file. Only a write finds a quota."""
    if connection.vendor != "sqlite":
        return False
    try:
        with tempfile.TemporaryFile(dir=settings.SAYSO_DATA) as probe:
            probe.write(os.urandom(_PROBE_BYTES))
    except OSError as error:
        return error.errno in (errno.ENOSPC, errno.EDQUOT)
    return False


def _with_causes(error: BaseException | None) -> Iterator[BaseException]:
    """Yield an error and each that led to it.

    A rollback that fails on a connection that the server has just ended hides the error that came first.
    """
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__
