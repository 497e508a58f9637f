"""A cursor that sends a statement without waiting for it, through libpq's asynchronous interface (`psycopg.pq`).

psycopg's own cursors wait for the answer, and its pipeline mode does not commit without waiting either. This one also
adapts no values and parses no rows, which is most of what they cost. Only the journal's appends use it.
"""

import hashlib
import select
from collections.abc import Sequence
from functools import cache
from typing import Any

import psycopg
from psycopg import pq

Row = list[bytes | None]
_ANSWERED = (pq.ExecStatus.TUPLES_OK, pq.ExecStatus.COMMAND_OK)


class SendingCursor:
    """Runs one statement that commits by itself. `execute` returns once it is sent, and `fetchall` waits for it.

    The server commits it even if this process dies in between. `prepared` holds the statements that the connection is
    known to have, and is None behind a pooler.
    """

    def __init__(self, connection: psycopg.Connection[Any], prepared: set[str] | None) -> None:
        self._connection, self._libpq, self._prepared = connection, connection.pgconn, prepared
        self._statement: tuple[str, Sequence[Any]] | None = None
        """What has been sent and not yet answered."""
        self._rows: list[Row] = []
        self._error: psycopg.Error | None = None

    def execute(self, sql: str, values: Sequence[Any]) -> None:
        """Send a statement. A text must stand where the server expects one, and any other value is sent as printed."""
        given = [value if value is None or type(value) is bytes else str(value).encode() for value in values]
        # In the other format, libpq would cut a text short at a NUL, which the server is to refuse.
        is_binary = [isinstance(value, (str, bytes)) for value in values]
        if self._prepared is None:
            self._libpq.send_query_params(sql.encode(), given, None, is_binary, pq.Format.BINARY)
        else:
            if sql not in self._prepared:
                self._prepare(sql)
                self._prepared.add(sql)
            self._libpq.send_query_prepared(_name_of(sql), given, is_binary, pq.Format.BINARY)
        self._flush()
        self._statement = sql, values

    def fetchall(self) -> list[Row]:
        """Wait until the statement has committed, and return its rows as bytes. Raises the error that it ended with."""
        self.wait()
        if self._error:
            raise self._error
        return self._rows

    def wait(self) -> None:
        """Take in the answer, if that is still to come, so that the connection is free for other statements."""
        if (statement := self._statement) is None:
            return
        try:
            try:
                result = self._receive()
            except psycopg.errors.InvalidSqlStatementName:  # A proxy has reset the session.
                if self._prepared:
                    self._prepared.clear()
                self.execute(*statement)
                result = self._receive()
            columns = range(result.nfields)
            self._rows = [[result.get_value(row, column) for column in columns] for row in range(result.ntuples)]
        except psycopg.Error as error:
            self._error = error
        self._statement = None

    def _prepare(self, sql: str) -> None:
        # After a rollback, psycopg may or may not have dropped all of the connection's statements.
        known = "SELECT FROM pg_prepared_statements WHERE name = %s"
        if not self._connection.execute(known, [_name_of(sql).decode()]).rowcount:
            self._libpq.send_prepare(_name_of(sql), sql.encode())
            self._flush()
            self._receive()

    def _flush(self) -> None:
        while self._libpq.flush():
            self._await_socket(select.POLLIN | select.POLLOUT)

    def _receive(self) -> pq.abc.PGresult:
        """Read until the server is ready again. It commits after it has made the rows, and that can still fail."""
        results = []
        while True:
            while self._libpq.is_busy():
                self._await_socket(select.POLLIN)
            if (result := self._libpq.get_result()) is None:
                break
            results.append(result)
        for result in results:
            if result.status not in _ANSWERED:
                raise _error_in(result)
        if not results:
            raise psycopg.OperationalError("The connection was closed before the answer came.")
        return results[0]

    def _await_socket(self, events: int) -> None:
        socket = select.poll()
        socket.register(self._libpq.socket, events)
        socket.poll()
        self._libpq.consume_input()


@cache
def _name_of(sql: str) -> bytes:
    return b"sayso_" + hashlib.sha256(sql.encode()).hexdigest()[:16].encode()


def _error_in(result: pq.abc.PGresult) -> psycopg.Error:
    """Return the exception that psycopg has for a failure. One that it does not know counts as an outage."""
    code = result.error_field(pq.DiagnosticField.SQLSTATE) or b""
    try:
        kind = psycopg.errors.lookup(code.decode())
    except KeyError:
        kind = psycopg.OperationalError
    return kind(result.get_error_message())
