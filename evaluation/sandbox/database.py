"""Points this process at a throwaway database, and cuts the engine off from everything outside it."""

import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import call_command
from django.core.management.commands.migrate import Command as DjangoMigrate
from django.db import connection, connections

from evaluation.sandbox.bootstrap import new_key
from evaluation.sandbox.driver import move_clock
from people.keys import keyring
from runs import clock, faults

_OPTIONS = {"init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=OFF", "transaction_mode": "IMMEDIATE"}
_migrated: dict[str, "DatabaseSnapshot"] = {}


class DatabaseSnapshot:
    """A copy in memory of the throwaway database."""

    def __init__(self) -> None:
        self._copy = sqlite3.connect(":memory:", check_same_thread=False)
        _throwaway_connection().backup(self._copy)

    def restore(self) -> None:
        self._copy.backup(_throwaway_connection())


@contextmanager
def throwaway() -> Iterator[None]:
    """Point the whole process at an empty installation. Never enter this in a process that serves."""
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="sayso-sandbox-", ignore_cleanup_errors=True))
        stack.enter_context(_connected_to(Path(folder) / "sandbox.sqlite3"))
        stack.enter_context(_without_redis())
        stack.enter_context(replaced(clock, shift=timedelta(), sleep=move_clock))
        stack.enter_context(replaced(faults, hook=None))
        if not settings.SAYSO_ENCRYPTION_KEYS:
            settings.SAYSO_ENCRYPTION_KEYS = [new_key()]
        if migrated := _migrated.get(key := settings.SAYSO_ENCRYPTION_KEYS[0]):
            migrated.restore()
        else:
            call_command(DjangoMigrate(), verbosity=0, skip_checks=True)
            _migrated[key] = DatabaseSnapshot()
        yield


@contextmanager
def replaced(owner: object, **attributes: Any) -> Iterator[None]:
    """Set attributes of an object for the length of a `with` block."""
    before = {name: getattr(owner, name) for name in attributes}
    vars(owner).update(attributes)
    try:
        yield
    finally:
        vars(owner).update(before)


@contextmanager
def _without_redis() -> Iterator[None]:
    """Keep a sandbox's runs from waking the workers of the real installation."""
    url, settings.SAYSO_REDIS_URL = settings.SAYSO_REDIS_URL, ""
    try:
        yield
    finally:
        settings.SAYSO_REDIS_URL = url


@contextmanager
def _connected_to(file: Path) -> Iterator[None]:
    real, real_settings = connections["default"], connections.settings["default"]
    described = {"ENGINE": "django.db.backends.sqlite3", "NAME": file, "OPTIONS": _OPTIONS, "THROWAWAY": True}
    connections.settings["default"] = connections.configure_settings({"default": described})["default"]
    del connections["default"]
    keyring.cache_clear()
    try:
        yield
    finally:
        connection.close()
        connections.settings["default"], connections["default"] = real_settings, real
        keyring.cache_clear()


def _throwaway_connection() -> sqlite3.Connection:
    if not connection.settings_dict.get("THROWAWAY"):
        raise RuntimeError("This sandbox is closed.")
    connection.ensure_connection()
    return connection.connection  # type: ignore[no-any-return]
