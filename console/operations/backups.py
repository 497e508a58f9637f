"""Backing up and restoring, the same way for both kinds of database."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path

from django.conf import settings
from django.contrib.sessions.models import Session
from django.db import connection

from approvals.absences.changing import end_restored
from approvals.answering import granting
from approvals.grants.standing import unended
from approvals.slack.linking import unlink_restored
from console import database
from console.files import reading, writing
from console.operations import backup_postgresql, backup_sqlite
from people.keys import keyring
from people.models import Installation
from people.roles import COMMAND_LINE
from runs import holds
from runs.journal import locked
from runs.schedules.operating import pass_over_restored
from sayso.exceptions import Conflict, Invalid, Misconfigured, Tampered


def back_up(file: Path) -> None:
    """Write a backup to `file`, which appears only once it is whole and has been read back.

    It never migrates, so that a new version can back up what it is about to upgrade.
    """
    if settings.SAYSO_EMBEDDED and not Path(connection.settings_dict["NAME"]).exists():
        raise Invalid(f"There is no installation in {settings.SAYSO_DATA} to back up. Check SAYSO_DATA.")
    database.reach_database()
    database.refuse_if_half_restored()
    if not _is_installed():
        raise Invalid("This database holds no installation to back up. Check SAYSO_DATABASE_URL.")
    if os.path.lexists(file):
        raise Conflict(f"{file} exists, and a backup replaces nothing. Choose a new name.")
    with writing(file), tempfile.TemporaryDirectory(dir=file.parent, prefix=".sayso-") as folder:
        draft = Path(folder, "backup")
        draft.touch(mode=0o600)
        kind = backup_sqlite if connection.vendor == "sqlite" else backup_postgresql
        kind.dump(draft)
        kind.check(draft)
        draft.rename(file)


def restore(file: Path) -> None:
    """Restore a backup into an empty database, upgrade it and hold all work. A failure leaves the database empty.

    If the process is killed, only another restore can use the database.
    """
    kind, other = (
        (backup_sqlite, backup_postgresql) if connection.vendor == "sqlite" else (backup_postgresql, backup_sqlite)
    )
    with reading(file) as backup:
        start = backup.read(16)
    if start.startswith(other.SIGNATURE):
        raise Invalid(f"{file} is a backup of {other.NAME}, and this is {kind.NAME}. Check SAYSO_DATABASE_URL.")
    if not start.startswith(kind.SIGNATURE):
        raise Invalid(f"{file} was not made by `sayso backup`. If it is compressed, unpack it first.")
    if not settings.SAYSO_ENCRYPTION_KEYS:
        raise Misconfigured(
            f"A backup holds no key. Put encryption.key in {settings.SAYSO_DATA}, or set SAYSO_ENCRYPTION_KEYS."
        )
    database.reach_database()
    with database.exclusively():
        if database.is_half_restored():
            kind.empty()
        elif connection.introspection.table_names():
            where = "SAYSO_DATA to a new folder" if kind is backup_sqlite else "SAYSO_DATABASE_URL to a new database"
            raise Conflict(f"This database is not empty, and a restore replaces nothing. Set {where}.")
        kind.begin_restore()
        try:
            kind.load(file)
            if not _is_installed():
                raise Invalid(f"{file} is a database, but not one of Sayso's.")
            database.apply_migrations()
            keyring()
            holds.hold(COMMAND_LINE, holds.EVERYTHING)
            pass_over_restored()
            _revoke_grants()
            end_restored()
            unlink_restored()
            Session.objects.all().delete()  # Some may have been ended since.
        except BaseException:
            kind.empty()
            kind.end_restore()
            raise
        kind.end_restore()


def _revoke_grants() -> None:
    """Revoke the grants that were in force at the backup, since they may have been used up or ended after it."""
    for grant in list(unended().select_related("approval")):
        with suppress(Tampered), locked(grant.approval.run_id) as journal:  # An altered one covers no call either.
            granting.end(COMMAND_LINE, journal, grant.approval)


def _is_installed() -> bool:
    return Installation._meta.db_table in connection.introspection.table_names()
