"""Lets processes see that a worker has died, without waiting for its lease to run out.

A worker's *lifeline* is a lock that it holds for as long as it lives, and that ends with its process: on a file when
embedded, and otherwise in a PostgreSQL session of its own. Its row in `Worker` names the lock. A worker that has none,
or that is frozen or cut off and so still holds it, is left to its lease.
"""

import fcntl
import logging
import secrets
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import IO, Any

from django.db import DatabaseError, connection

from runs.database import DATABASE_AWAY
from runs.models import Worker

log = logging.getLogger(__name__)

GRACE_SECONDS = 1.25
"""For how long a session's lock must be free. It is longer than the pause between two heartbeats."""

Sighting = tuple[str, datetime]
"""A worker's name, and its `alive_until` when it was found without its lock."""


class Lifeline(ABC):
    """This process's lock, and its view of the others'. A process with no worker only looks."""

    def __init__(self, *, is_worker: bool) -> None:
        self.key = 1 + secrets.randbelow(2**62) if is_worker else 0
        self.place = ""
        """Where the lock is held, or nothing while it is not. Only a process in the same place can judge by it."""

    @abstractmethod
    def hold(self) -> None:
        """Take the lock, unless it is held already or cannot be had."""

    @abstractmethod
    def find_gone(self) -> Iterator[Sighting]:
        """Yield the workers whose processes have ended."""

    @abstractmethod
    def close(self) -> None:
        """Let go of the lock, as the end of the process would."""


def for_this_process(*, is_worker: bool) -> Lifeline:
    """Return the kind of lifeline that the database calls for."""
    return (FileLifeline if connection.vendor == "sqlite" else SessionLifeline)(is_worker=is_worker)


class FileLifeline(Lifeline):
    """A locked file beside the SQLite database. Only the end of its process frees it, so that is believed at once."""

    def __init__(self, *, is_worker: bool) -> None:
        super().__init__(is_worker=is_worker)
        self._folder = Path(connection.settings_dict["NAME"]).with_name("workers")
        self._file: IO[bytes] | None = None

    def hold(self) -> None:
        if self._file or not self.key:
            return
        draft = self._folder / f"{self.key}.new"  # Nobody may find it before it is locked.
        try:
            self._folder.mkdir(mode=0o700, exist_ok=True)
            self._file = draft.open("wb")
            fcntl.flock(self._file, fcntl.LOCK_EX)
            draft.rename(draft.with_suffix(".lock"))
        except OSError:  # Such as a full disk.
            self.close()
            with suppress(OSError):
                draft.unlink()
        else:
            self.place = "file"

    def find_gone(self) -> Iterator[Sighting]:
        for path in self._folder.glob("*.lock"):
            if path.stem.isdecimal() and int(path.stem) != self.key and _is_free(path):
                yield from Worker.objects.filter(lifeline=int(path.stem)).values_list("name", "alive_until")
                path.unlink(missing_ok=True)

    def close(self) -> None:
        self.place = ""
        if self._file:
            self._file.close()
            self._file = None


def _is_free(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        return True
    return False


# A crash of one backend ends every session but not the postmaster. The recovery resets the statistics.
_SERVER_LIFE = """
    SELECT concat(extract(epoch FROM pg_postmaster_start_time()), ' ', extract(epoch FROM stats_reset))
    FROM pg_stat_archiver
"""
_NEVER_IDLE = "SELECT set_config(name, '0', false) FROM pg_settings WHERE name = 'idle_session_timeout'"
_WITHOUT_LOCK = """
    SELECT name, alive_until FROM runs_worker
    WHERE gone_at IS NULL AND lifeline_place = %s AND lifeline <> %s AND pg_try_advisory_xact_lock_shared(lifeline)
"""


class SessionLifeline(Lifeline):
    """An advisory lock on a connection outside the pool. Behind a pooler there is no such thing, and it does nothing.

    A session can also end while its worker lives, so a free lock counts only if all of this is true:

    - The server has not restarted or failed over since the lock was taken. `place` names one life of one server.
    - It did not come free while this process had lost its own session, as when a proxy drops them all.
    - For `GRACE_SECONDS`, its worker has neither taken it again nor sent a heartbeat.
    """

    def __init__(self, *, is_worker: bool) -> None:
        super().__init__(is_worker=is_worker)
        self._session: Any = None
        self._server_life = ""
        self._is_possible = True
        self._was_cut = False
        self._excused: set[str] = set()
        self._missed_since: dict[Sighting, float] = {}

    def hold(self) -> None:
        if self._is_possible and self._session is None:
            self._connect()
        if self._session and self.key and not self.place:
            [(is_held,)] = self._ask("SELECT pg_try_advisory_lock(%s)", self.key)
            self.place = self._server_life if is_held else ""

    def find_gone(self) -> Iterator[Sighting]:
        if self._session is None:
            return
        asked = time.monotonic()
        missing = self._ask(_WITHOUT_LOCK, self._server_life, self.key)
        names, answered = {name for name, _ in missing}, time.monotonic()
        self._excused, self._was_cut = names if self._was_cut else names & self._excused, False
        self._missed_since = {
            each: self._missed_since.get(each, answered) for each in missing if each[0] not in self._excused
        }
        yield from (each for each, since in self._missed_since.items() if asked - since >= GRACE_SECONDS)

    def close(self) -> None:
        session, self._session, self.place = self._session, None, ""
        if session:
            session.close()

    def _connect(self) -> None:
        try:
            self._session = connection.open_session()  # type: ignore[attr-defined]
            if self._session:
                self._ask(_NEVER_IDLE)
                [(self._server_life,)] = self._ask(_SERVER_LIFE)
        except DATABASE_AWAY:
            self._was_cut = True
            raise
        except DatabaseError as error:  # A host may withhold a view or a function.
            log.warning("A killed worker's runs will wait until its lease ends, since PostgreSQL says: %s", error)
        self._is_possible = self._session is not None

    def _ask(self, sql: str, *values: object) -> list[Any]:
        try:
            with connection.wrap_database_errors:
                return list(self._session.execute(sql, values).fetchall())
        except DatabaseError:
            self._was_cut = True
            self.close()
            raise
