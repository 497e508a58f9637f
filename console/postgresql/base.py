"""Takes a connection from the pool without waiting out its timeout for a server that is known to be down."""

from typing import Any, Self

import psycopg
from django.db.backends.postgresql import base
from psycopg_pool import PoolTimeout

from console.postgresql import someone_waits

_FIRST_WAIT_SECONDS = 0.3


class _Connection(psycopg.Connection[Any]):
    """The pool connects on threads of its own, and tells nobody when it cannot."""

    is_refused = False

    @classmethod
    def connect(cls, *args: Any, **options: Any) -> Self:
        try:
            made = super().connect(*args, **options)
        except psycopg.OperationalError:
            cls.is_refused = True
            raise
        cls.is_refused = False
        return made


class DatabaseWrapper(base.DatabaseWrapper):
    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        pool: Any = self.pool
        if pool is None:
            return super().get_new_connection(conn_params)
        self.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
        pool.connection_class = _Connection
        pool.open()
        try:
            taken = pool.getconn(_FIRST_WAIT_SECONDS)
        except PoolTimeout:
            pool.check()  # Drops every dead connection. `getconn` sleeps ever longer between one and the next.
            if _Connection.is_refused and someone_waits.get():
                raise
            taken = pool.getconn()
        _Connection.is_refused = False  # A server that is only full still answers on the connections that it has.
        return taken
