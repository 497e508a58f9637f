"""Runs a statement that PostgreSQL plans once for each connection.

It calls libpq itself. That takes a third of the processor time of a cursor, and lets go of the interpreter's lock once
and not several times, which counts for as much again when many threads wait for it. Behind a pooler the statement is
sent whole each time, since the next transaction may be another server connection's.
"""

import itertools
import secrets
from collections.abc import Sequence
from typing import Any

_OUTDATED = (b"0A000", b"26000")
"""A migration has changed what the statement returns, or a proxy has lost it."""
_numbers = itertools.count()
_PREFIX = f"sayso_{secrets.token_hex(6)}_".encode()
"""So that no proxy can ever take one process's statement for another's."""


def run(database: Any, sql: str, values: Sequence[Any], *, binary: bool = True) -> list[tuple[Any, ...]]:
    """The rows. `database` is a connection of Django's, and raises Django's errors; `sql` has `%s` for each value."""
    if database.connection is None:
        database.ensure_connection()
    connection = database.connection
    with database.wrap_database_errors:
        if not hasattr(connection, "sayso_statements"):
            connection.sayso_statements = _Statements(database.Database, connection)
        rows: list[tuple[Any, ...]] = connection.sayso_statements.run(sql, values, binary)
    return rows


class _Statements:
    """Those of one connection. psycopg is handed in, so that an embedded installation never imports it."""

    def __init__(self, psycopg: Any, connection: Any) -> None:
        self._psycopg, self._connection, self._wire = psycopg, connection, connection.pgconn
        self._adapter, self._format = psycopg.adapt.Transformer(connection), psycopg.adapt.PyFormat.AUTO
        self._good = (psycopg.pq.ExecStatus.TUPLES_OK, psycopg.pq.ExecStatus.COMMAND_OK)
        self._names: dict[tuple[str, tuple[int, ...]], bytes] = {}

    def run(self, sql: str, values: Sequence[Any], binary: bool) -> Any:
        wire, adapter = self._wire, self._adapter
        dumped = adapter.dump_sequence(values, [self._format] * len(values))
        # psycopg begins a transaction only with the first statement that it sends itself.
        if not self._connection.autocommit and wire.transaction_status == self._psycopg.pq.TransactionStatus.IDLE:
            self._checked(wire.exec_(b"BEGIN"))
        if self._connection.is_behind_pooler:
            result = wire.exec_params(_numbered(sql, len(values)), dumped, adapter.types, adapter.formats, binary)
        else:
            result = self._run_prepared(sql, dumped, binary)
        adapter.set_pgresult(self._checked(result))
        try:
            return adapter.load_rows(0, result.ntuples, tuple)
        finally:
            adapter.set_pgresult(None)

    def _run_prepared(self, sql: str, dumped: Sequence[Any], binary: bool) -> Any:
        wire, adapter = self._wire, self._adapter
        name = self._names.get((sql, adapter.types)) or self._prepare(sql, adapter.types)
        result = wire.exec_prepared(name, dumped, adapter.formats, binary)
        if result.status not in self._good and self._code(result) in _OUTDATED:
            self._names.clear()
            if self._connection.autocommit:  # Nothing was done, and no transaction is spoilt.
                result = wire.exec_prepared(self._prepare(sql, adapter.types), dumped, adapter.formats, binary)
        return result

    def _prepare(self, sql: str, types: tuple[int, ...]) -> bytes:
        name = b"%s%d" % (_PREFIX, next(_numbers))
        self._checked(self._wire.prepare(name, _numbered(sql, len(types)), types))
        self._names[sql, types] = name
        return name

    def _checked(self, result: Any) -> Any:
        if result.status in self._good:
            return result
        if self._code(result) is None:  # The server is gone.
            raise self._psycopg.OperationalError(result.get_error_message())
        raise self._psycopg.errors.error_from_result(result)

    def _code(self, result: Any) -> Any:
        return result.error_field(self._psycopg.pq.DiagnosticField.SQLSTATE)


def _numbered(sql: str, values: int) -> bytes:
    return (sql % tuple(f"${number + 1}" for number in range(values))).encode()
