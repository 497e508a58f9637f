"""Takes a live connection from the pool, without waiting out its timeout for a server that is known to be down."""

import select
import time
from typing import Any, Self

import psycopg
from django.db.backends.postgresql import base
from psycopg_pool import ConnectionPool, PoolTimeout

from console.postgresql import someone_waits

_FIRST_WAIT_SECONDS = 0.3
_TRUSTED_SECONDS = 30


class _Connection(psycopg.Connection[Any]):
    """The pool connects on threads of its own, and tells nobody when it cannot."""

    is_refused = False
    checked_at = -float("inf")

    @classmethod
    def connect(cls, *args: Any, **options: Any) -> Self:
        try:
            made = super().connect(*args, **options)
        except psycopg.OperationalError:
            cls.is_refused = True
            raise
        cls.is_refused = False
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


class DatabaseWrapper(base.DatabaseWrapper):
    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        pool: Any = self.pool
        if pool is None:
            return super().get_new_connection(conn_params)
        self.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
        pool.connection_class = _Connection
        if pool.closed:
            pool.open()
        while not (taken := _take(pool)).answers():
            taken.close()
            pool.putconn(taken)
            pool.check()  # The others are most likely dead too.
        _Connection.is_refused = False  # A server that is only full still answers on the connections that it has.
        return taken


def _take(pool: ConnectionPool[_Connection]) -> _Connection:
    try:
        return pool.getconn(_FIRST_WAIT_SECONDS)
    except PoolTimeout:
        if _Connection.is_refused and someone_waits.get():
            raise
        return pool.getconn()
