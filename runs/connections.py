"""How a thread shares its database connection, and how it knows that the database is away."""

from django.db import InterfaceError, InternalError, OperationalError, connection

# PostgreSQL ends a transaction that idled too long with an InternalError.
DATABASE_AWAY = (OperationalError, InterfaceError, InternalError)


def share_connection() -> None:
    """Hand this thread's connection back to PostgreSQL's pool, which is smaller than the number of threads."""
    if connection.vendor != "sqlite":
        connection.close()
