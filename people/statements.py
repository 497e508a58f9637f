"""Runs a statement that PostgreSQL plans once for each connection.

It calls libpq itself. That takes a third of the processor time of a cursor, and lets go of the interpreter's lock once
and not five times, which counts for as much again when many threads wait for it.
"""

import itertools
from collections.abc import Sequence
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

_OUTDATED = (b"0A000", b"26000")
"""A migration has changed what the statement returns, or a proxy has lost it."""
_names: WeakKeyDictionary[Any, dict[tuple[str, Any], bytes]] = WeakKeyDictionary()
_numbers = itertools.count()


def run(database: Any, sql: str, values: Sequence[Any], *, binary: bool = True) -> list[tuple[Any, ...]]:
    """The rows. `database` is a connection of Django's, and raises Django's errors; `sql` has `%s` for each value."""
    if database.connection is None:
        database.ensure_connection()
    with database.wrap_database_errors:
        psycopg, connection = database.Database, database.connection
        wire, adapter = connection.pgconn, psycopg.adapt.Transformer(connection)
        dumped = adapter.dump_sequence(values, [psycopg.adapt.PyFormat.AUTO] * len(values))
        if not connection.autocommit and wire.transaction_status == psycopg.pq.TransactionStatus.IDLE:
            _checked(psycopg, wire.exec_(b"BEGIN"))
        known, key = _names.setdefault(connection, {}), (sql, adapter.types)
        if (name := known.get(key)) is None:
            name = b"sayso%d" % next(_numbers)
            _checked(psycopg, wire.prepare(name, _numbered(sql, len(values)), adapter.types))
            known[key] = name
        result = wire.exec_prepared(name, dumped, adapter.formats, int(binary))
        if result.error_field(psycopg.pq.DiagnosticField.SQLSTATE) in _OUTDATED:
            del known[key]
        adapter.set_pgresult(_checked(psycopg, result))
        rows: list[tuple[Any, ...]] = adapter.load_rows(0, result.ntuples, tuple)
        return rows


@cache
def _numbered(sql: str, values: int) -> bytes:
    return (sql % tuple(f"${number}" for number in range(1, values + 1))).encode()


def _checked(psycopg: Any, result: Any) -> Any:
    if result.status in (psycopg.pq.ExecStatus.TUPLES_OK, psycopg.pq.ExecStatus.COMMAND_OK):
        return result
    if result.error_field(psycopg.pq.DiagnosticField.SQLSTATE) is None:  # The server said nothing: it is gone.
        raise psycopg.OperationalError(result.get_error_message())
    raise psycopg.errors.error_from_result(result)
