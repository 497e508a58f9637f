"""Asks in one cheap statement whether a sweep has anything to do, which nearly always it has not.

Sweeps run several times a second in every process, and the ORM takes far longer to build their queries than the
database takes to find nothing. A probe may report work where there is none. It must never miss any.
"""

from collections.abc import Iterable

from people.sql import Statement
from runs import clock


class Probe:
    """Named conditions in plain SQL. Each must be answered by an index, whatever the size of its table."""

    def __init__(self, **conditions: str) -> None:
        self._names = list(conditions)
        self._statement = Statement(f"SELECT {', '.join(conditions.values())}")

    def found(self) -> set[str]:
        """Return the names of the conditions that hold now."""
        [row] = self._statement.rows(now=clock.now())
        return {name for name, holds in zip(self._names, row, strict=True) if holds}


def exists(table: str, where: str = "true", *, by: str = "id") -> str:
    """Return the condition that a table has such a row. `by` is the column by which an index lists such rows.

    For a plain `EXISTS`, PostgreSQL reads the table itself whenever it guesses that it will soon come upon one.
    """
    return f"(SELECT 1 FROM {table} WHERE {where} ORDER BY {by} LIMIT 1) IS NOT NULL"


def has_come(table: str, column: str, where: str = "true") -> str:
    """Return the condition that such a row's time has come."""
    return exists(table, f"{where} AND {column} <= :now", by=column)


def any_of(conditions: Iterable[str]) -> str:
    """Return the condition that at least one of these holds."""
    return " OR ".join(conditions)
