"""What each of Sayso's statements costs PostgreSQL, by its own `pg_stat_statements`. A scan shows in the pages read."""

from contextlib import contextmanager
from typing import NamedTuple

_SEEN = """
    SELECT query, calls, (shared_blks_hit + shared_blks_read)::float / calls, rows::float / calls
    FROM pg_stat_statements WHERE query ~ '(runs|approvals|people|evaluation|console)_' ORDER BY 3 DESC
"""


class Statement(NamedTuple):
    text: str
    calls: int
    pages: float
    """Those that one call reads, on average."""
    rows: float
    """Likewise, those that it returns or changes."""


def install(stand):
    """Restarts PostgreSQL, so it comes before any process."""
    stand.database.execute("ALTER SYSTEM SET shared_preload_libraries = pg_stat_statements")
    stand.database.close()
    stand.site.postgres.stop()
    stand.site.postgres.start()
    stand.connect()
    stand.database.execute("CREATE EXTENSION pg_stat_statements")


@contextmanager
def recorded(stand):
    """Yields a list that is filled at the end, with the statement that reads most first."""
    stand.database.execute("SELECT pg_stat_statements_reset()")
    yield (found := [])
    found += [Statement(*row) for row in stand.database.execute(_SEEN)]
