"""Django's PostgreSQL backend, with a pool that fails fast and with no session state behind a pooler.

A pooler such as PgBouncer in transaction mode gives each transaction whichever server connection is free. Whatever a
session keeps (a setting, a prepared statement, a held cursor or lock) would be lost, or be found by another client.

Subclassing a backend is documented, but the methods that are overridden here may change with any feature release of
Django. That is one reason why pyproject.toml allows only one such release.
"""

import select
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import Any, Self, cast

import psycopg
from django.db.backends.postgresql import base, operations
from django.db.backends.utils import CursorWrapper
from psycopg_pool import ConnectionPool, PoolTimeout

from console.postgresql import someone_waits
from console.postgresql.sending import SendingCursor

_FIRST_WAIT_SECONDS = 0.3
_TRUSTED_SECONDS = 30
_IDLE_TIMEOUT = "idle_in_transaction_session_timeout"


class _Connection(psycopg.Connection[Any]):
    """A connection that remembers why connecting failed. The pool connects on its own threads, and tells nobody."""

    last_error: psycopg.OperationalError | None = None
    """Why the latest attempt to connect failed, if it did."""
    checked_at = -float("inf")
    is_behind_pooler: bool | None = None
    """None until its first use."""

    @cached_property
    def sent_statements(self) -> set[str]:
        """The statements that a `SendingCursor` has prepared here."""
        return set()

    def rollback(self) -> None:
        self.sent_statements.clear()
        super().rollback()

    @classmethod
    def connect(cls, *args: Any, **options: Any) -> Self:
        try:
            made = super().connect(*args, **options)
        except psycopg.OperationalError as error:
            cls.last_error = error
            raise
        cls.last_error = None
        return made

    def reaches_pooler(self) -> bool:
        """Check for a pooler. It makes up the process id that it tells its client, having no one backend to name."""
        return self.execute("SELECT pg_backend_pid()").fetchone() != (self.info.backend_pid,)

    def is_alive(self) -> bool:
        """Check whether the connection still works.

        A server that ends a connection makes its socket readable, so the server itself need be asked only now and then.
        """
        unread = select.poll()
        unread.register(self.fileno(), select.POLLIN)
        if time.monotonic() - self.checked_at > _TRUSTED_SECONDS or unread.poll(0):
            try:
                ConnectionPool.check_connection(self)
            except psycopg.Error:
                return False
            self.checked_at = time.monotonic()
        return True


class _PreparingCursor(psycopg.RawCursor[Any]):
    """A cursor that has the server prepare each statement once for each connection, unless there is a pooler."""

    def execute(self, query: Any, params: Any = None, **options: Any) -> Self:
        connection = cast(_Connection, self.connection)
        # Django leaves preparing off. While it is on, psycopg keeps the text of every query, values and all.
        connection.prepare_threshold = None if connection.is_behind_pooler else 0
        try:
            return super().execute(query, params, **options)
        except (psycopg.errors.InvalidSqlStatementName, psycopg.errors.FeatureNotSupported):
            # A proxy has reset the session, or a migration has changed the type of a column that the statement returns.
            if not connection.autocommit:  # The rollback makes psycopg forget its statements.
                raise
            connection.execute("DEALLOCATE ALL", prepare=False)  # And so does this.
            return super().execute(query, params, **options)
        finally:
            connection.prepare_threshold = None


class DatabaseOperations(operations.DatabaseOperations):
    def last_executed_query(self, cursor: Any, sql: Any, params: Any) -> Any:
        """Return the text for Django's query log. psycopg does not keep that of a prepared statement."""
        return sql if isinstance(cursor, SendingCursor) else super().last_executed_query(cursor, sql, params) or sql


class DatabaseWrapper(base.DatabaseWrapper):
    ops_class = DatabaseOperations
    _skips_pool = False
    _sending: SendingCursor | None = None

    def __init__(self, settings_dict: dict[str, Any], *args: Any, **options: Any) -> None:
        if pool_options := settings_dict["OPTIONS"].get("pool"):
            pool_options["connection_class"] = _Connection
        super().__init__(settings_dict, *args, **options)

    @property
    def pool(self) -> Any:
        return None if self._skips_pool else super().pool

    @contextmanager
    def without_pool(self) -> Iterator[None]:
        """Have this thread use a single direct connection, so that it learns at once why it cannot connect."""
        self.close()
        self._skips_pool = True
        try:
            yield
        finally:
            self.close()
            self._skips_pool = False

    def open_session(self) -> _Connection | None:
        """Open a connection outside the pool, for the caller to keep. Return None if it only reaches a pooler."""
        with self.wrap_database_errors, ExitStack() as unless_kept:
            session = _Connection.connect(**self.get_connection_params(), autocommit=True)
            unless_kept.callback(session.close)
            if session.reaches_pooler():
                return None
            unless_kept.pop_all()
            return session

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        self.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
        if (pool := self.pool) is None:
            return _Connection.connect(**conn_params)
        if pool.closed:
            pool.open()
        while not (connection := _get_connection(pool)).is_alive():
            connection.close()
            pool.putconn(connection)
            pool.check()  # The others are most likely dead too.
        _Connection.last_error = None  # A server that is only full still answers on the connections that it has.
        return connection

    def init_connection_state(self) -> None:
        connection = self.connection
        if connection.is_behind_pooler is None:
            with self.wrap_database_errors:
                if not (is_behind_pooler := connection.reaches_pooler()):
                    self._set_idle_timeout("SESSION")
                    # The planner charges the rules of access to every row, and would compile a query that is quick.
                    connection.execute("SET jit = off")
                connection.is_behind_pooler = is_behind_pooler
        super().init_connection_state()

    def set_autocommit(self, autocommit: bool, *args: Any, **options: Any) -> None:
        super().set_autocommit(autocommit, *args, **options)
        if not autocommit and self.connection.is_behind_pooler:
            try:
                with self.wrap_database_errors:
                    self._set_idle_timeout("LOCAL")
            except BaseException:  # `atomic` has not begun, so nothing else would end the transaction.
                self.close()
                raise

    def prepared_cursor(self) -> CursorWrapper:
        """Return a cursor for a statement that is run very often. Its placeholders are `$1`, `$2` and so on."""
        self.ensure_connection()
        with self.wrap_database_errors:
            cursor: Any = _PreparingCursor(self.connection)
        return self.make_debug_cursor(cursor) if self.queries_logged else self.make_cursor(cursor)

    def sending_cursor(self) -> CursorWrapper:
        """Return a cursor like `prepared_cursor`'s that does not wait until it is fetched. Not for a transaction."""
        self.ensure_connection()
        connection = self.connection
        cursor: Any = SendingCursor(connection, None if connection.is_behind_pooler else connection.sent_statements)
        self._sending = cursor
        return self.make_debug_cursor(cursor) if self.queries_logged else self.make_cursor(cursor)

    def ensure_connection(self) -> None:
        """Every use of the connection begins here, so it waits here for a statement that is still under way."""
        self._await_sent()
        super().ensure_connection()

    def close(self) -> None:
        self._await_sent()
        super().close()

    def _await_sent(self) -> None:
        if self._sending:
            self._sending.wait()
            self._sending = None

    def chunked_cursor(self) -> Any:
        """Return a server-side cursor, unless it would belong to a session that the pooler may swap."""
        self.ensure_connection()
        is_lost = self.connection.is_behind_pooler and not self.in_atomic_block
        return self.cursor() if is_lost else super().chunked_cursor()

    def _set_idle_timeout(self, scope: str) -> None:
        """Limit idling in a transaction, so that a frozen process loses its locks before its leases run out."""
        if _IDLE_TIMEOUT not in self.settings_dict["OPTIONS"].get("options", ""):
            self.connection.execute(f"SET {scope} {_IDLE_TIMEOUT} = {self.settings_dict['IDLE_MILLISECONDS']:d}")


def _get_connection(pool: ConnectionPool[_Connection]) -> _Connection:
    """Take a connection from the pool. While a request waits and the server is down, give up almost at once."""
    try:
        try:
            return pool.getconn(_FIRST_WAIT_SECONDS)
        except PoolTimeout:
            if _Connection.last_error and someone_waits.get():
                raise
            return pool.getconn()
    except PoolTimeout as timeout:
        raise timeout from _Connection.last_error
