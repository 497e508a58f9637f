"""Moves an embedded installation to PostgreSQL: every row of every model as it is, in one transaction."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from django.apps import apps
from django.core.management.color import no_style
from django.db import DatabaseError, DataError, OperationalError, connection, connections, transaction
from django.db.models import Model

from console import database, environment
from people.keys import keyring
from people.models import Installation
from runs.models import Blob, Run
from sayso.exceptions import Conflict, Invalid, Misconfigured

_SOURCE = "embedded"


def move(folder: Path, on_copied: Callable[[str, int], None]) -> None:
    file = folder / "sayso.sqlite3"
    if connection.vendor == "sqlite":
        raise Misconfigured("Set SAYSO_DATABASE_URL to the PostgreSQL database that the installation is to move to.")
    if not file.is_file():
        raise Invalid(f"There is no embedded installation in {folder}. Name its data folder, such as .sayso.")
    database.refuse_if_moved(folder)
    database.reach_database()
    with _alone_with(file), database.migration_lock():
        if database.is_behind(_SOURCE):
            raise Invalid(f"Upgrade it first: SAYSO_DATABASE_URL= SAYSO_DATA={folder} sayso migrate")
        database.apply_migrations()
        if Installation.objects.get().head_seq or Run.objects.exists():
            raise Conflict("This PostgreSQL database is in use. Set SAYSO_DATABASE_URL to a new one.")
        with transaction.atomic():
            _copy_all(folder, on_copied)
            # Before the commit: a crash between the two must leave no copy that runs, and never two.
            (folder / database.MOVED).write_text("This installation now lives in PostgreSQL.\n")


@contextmanager
def _alone_with(file: Path) -> Iterator[None]:
    """Open an SQLite file with an exclusive lock.

    SQLite grants this lock only while no other process has the file open.
    """
    described = environment.sqlite(file)
    described["OPTIONS"] |= {"init_command": "PRAGMA locking_mode=EXCLUSIVE", "timeout": 1}
    connections.settings[_SOURCE] = connections.configure_settings({"default": described})["default"]
    try:
        with closing(connections[_SOURCE]) as source:
            try:
                with source.cursor() as cursor:
                    cursor.execute("BEGIN EXCLUSIVE")
                    cursor.execute("COMMIT")
            except OperationalError as error:
                raise Conflict(
                    f"{file} cannot be moved: {error}. Stop `sayso serve`, and run this as its user."
                ) from None
            except DatabaseError as error:
                raise Invalid(f"{file} cannot be read: {error}. Restore a backup of it first.") from None
            yield
    finally:
        del connections[_SOURCE], connections.settings[_SOURCE]


def _copy_all(folder: Path, on_copied: Callable[[str, int], None]) -> None:
    stored = [
        each for each in apps.get_models(include_auto_created=True) if each._meta.managed and not each._meta.proxy
    ]
    with connection.cursor() as cursor:
        cursor.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
        connection.ops.execute_sql_flush(connection.ops.sql_flush(no_style(), [each._meta.db_table for each in stored]))
        _copy(Installation, cursor)
        keyring.cache_clear()
        try:
            keyring()
        except Misconfigured:
            raise Misconfigured(
                f"SAYSO_ENCRYPTION_KEYS must hold the installation's key, which is in {folder / 'encryption.key'}."
            ) from None
        for model in stored:
            if model is not Installation and (rows := _copy(model, cursor)):
                on_copied(model._meta.db_table, rows)
        for statement in connection.ops.sequence_reset_sql(no_style(), stored):
            cursor.execute(statement)
        connection.check_constraints()
        cursor.execute("ANALYZE")


def _copy(model: type[Model], cursor: Any) -> int:
    """Copy a model's rows, and return how many. `bulk_create` would set every `auto_now` column to the present."""
    fields = [field for field in model._meta.local_concrete_fields if not field.generated]
    table, quoted, count = model._meta.db_table, connection.ops.quote_name, 0
    rows = model._base_manager.using(_SOURCE).order_by().values_list(*(field.attname for field in fields))
    columns = ", ".join(quoted(str(field.column)) for field in fields)
    target = connections["default"]
    try:
        with target.wrap_database_errors, cursor.copy(f"COPY {quoted(table)} ({columns}) FROM STDIN") as copy:
            for row in rows.iterator(chunk_size=1 if model is Blob else 100):
                copy.write_row(
                    [field.get_db_prep_save(value, target) for field, value in zip(fields, row, strict=True)]
                )
                count += 1
    except DataError as error:
        cause = str(error).partition("\n")[0]
        raise Invalid(f"PostgreSQL refuses a value in the table {table}: {cause}. Nothing was moved.") from None
    return count
