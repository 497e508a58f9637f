"""Django's PostgreSQL backend, with a pool that fails fast and with no session state behind a pooler.

A pooler such as PgBouncer in transaction mode gives each transaction whichever server connection is free. Whatever a
session keeps (a setting, a prepared statement, a held cursor or lock) would be lost, or be found by another client.
"""

import select
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self, cast

import psycopg
from django.db.backends.postgresql import base, operations
from django.db.backends.utils import CursorWrapper
from psycopg_pool import ConnectionPool, PoolTimeout

from console.postgresql import someone_waits

_FIRST_WAIT_SECONDS = 0.3
_TRUSTED_SECONDS = 30
_IDLE_LIMIT = "idle_in_transaction_session_timeout"


class _Connection(psycopg.Connection[Any]):
    """The pool connects on threads of its own, and tells nobody when it cannot."""

    refusal: psycopg.OperationalError | None = None
    """Why the latest attempt to connect failed, if it did."""
    checked_at = -float("inf")
    is_behind_pooler: bool | None = None
    """None until its first use."""

    @classmethod
    def connect(cls, *args: Any, **options: Any) -> Self:
        try:
            made = super().connect(*args, **options)
        except psycopg.OperationalError as error:
            cls.refusal = error
            raise
        cls.refusal = None
        return made

    def answers(self) -> bool:
        """A server that ends a connection makes it readable, so the server itself need be asked only now and then."""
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
        except psycopg.errors.InvalidSqlStatementName:  # A proxy has reset the session.
            if not connection.autocommit:  # The rollback makes psycopg forget its statements.
                raise
            connection.execute("DEALLOCATE ALL", prepare=False)  # And so does this.
            return super().execute(query, params, **options)
        finally:
            connection.prepare_threshold = None


class DatabaseOperations(operations.DatabaseOperations):
    def last_executed_query(self, cursor: Any, sql: Any, params: Any) -> Any:
        """Return the text for Django's query log. psycopg does not keep that of a prepared statement."""
        return super().last_executed_query(cursor, sql, params) or sql


class DatabaseWrapper(base.DatabaseWrapper):
    ops_class = DatabaseOperations
    _skips_pool = False

    @property
    def pool(self) -> Any:
        return None if self._skips_pool else super().pool

    @contextmanager
    def without_pool(self) -> Iterator[None]:
        """This thread opens just one connection meanwhile, and hears at once why it cannot."""
        self.close()
        self._skips_pool = True
        try:
            yield
        finally:
            self.close()
            self._skips_pool = False

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        self.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
        if (pool := self.pool) is None:
            return _Connection.connect(**conn_params)
        pool.connection_class = _Connection
        if pool.closed:
            pool.open()
        while not (taken := _take(pool)).answers():
            taken.close()
            pool.putconn(taken)
            pool.check()  # The others are most likely dead too.
        _Connection.refusal = None  # A server that is only full still answers on the connections that it has.
        return taken

    def init_connection_state(self) -> None:
        link = self.connection
        if link.is_behind_pooler is None:
            with self.wrap_database_errors:
                # A pooler makes up the process id that it tells its client, since it has no one backend to name.
                [backend] = link.execute("SELECT pg_backend_pid()").fetchone()
                if backend == link.info.backend_pid:
                    self._limit_idling("SESSION")
                link.is_behind_pooler = backend != link.info.backend_pid
        super().init_connection_state()

    def set_autocommit(self, autocommit: bool, *args: Any, **options: Any) -> None:
        super().set_autocommit(autocommit, *args, **options)
        if not autocommit and self.connection.is_behind_pooler:
            try:
                with self.wrap_database_errors:
                    self._limit_idling("LOCAL")
            except BaseException:  # `atomic` has not begun, so nothing else would end the transaction.
                self.close()
                raise

    def prepared_cursor(self) -> CursorWrapper:
        """Return a cursor for a statement that is run very often. Its placeholders are `$1`, `$2` and so on."""
        self.ensure_connection()
        with self.wrap_database_errors:
            cursor = _PreparingCursor(self.connection)
        return self.make_debug_cursor(cursor) if self.queries_logged else self.make_cursor(cursor)

    def chunked_cursor(self) -> Any:
        """Outside a transaction, a server-side cursor belongs to the session."""
        self.ensure_connection()
        is_lost = self.connection.is_behind_pooler and not self.in_atomic_block
        return self.cursor() if is_lost else super().chunked_cursor()

    def _limit_idling(self, scope: str) -> None:
        """A process that freezes inside a transaction must lose its locks before its leases run out."""
        if _IDLE_LIMIT not in self.settings_dict["OPTIONS"].get("options", ""):
            self.connection.execute(f"SET {scope} {_IDLE_LIMIT} = {self.settings_dict['IDLE_MILLISECONDS']:d}")


def _take(pool: ConnectionPool[_Connection]) -> _Connection:
    try:
        try:
            return pool.getconn(_FIRST_WAIT_SECONDS)
        except PoolTimeout:
            if _Connection.refusal and someone_waits.get():
                raise
            return pool.getconn()
    except PoolTimeout as timeout:
        raise timeout from _Connection.refusal
