"""Queries that the ORM writes once. On a hot path, building one costs several times what running it does."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.models import QuerySet

Row = TypeVar("Row")
_GIVEN = "the value that is given later"


class Prepared(Generic[Row]):
    """`build` makes the query from one text. It gives whole models with none related, or a `values_list` of tuples."""

    def __init__(self, build: Callable[[str], QuerySet[Any, Row]]) -> None:
        self._build = build
        self._by_vendor: dict[str, tuple[str, tuple[Any, ...], Callable[[list[Any]], list[Row]]]] = {}

    def all(self, given: str = "") -> list[Row]:
        connection = connections[DEFAULT_DB_ALIAS]
        if connection.vendor not in self._by_vendor:
            self._by_vendor[connection.vendor] = self._compile()
        sql, parameters, read = self._by_vendor[connection.vendor]
        values = [given if each == _GIVEN else each for each in parameters]
        if connection.vendor == "postgresql":  # Django's own cursor would have the server plan it each time.
            connection.ensure_connection()
            with connection.wrap_database_errors, connection.Database.Cursor(connection.connection) as planned:  # type: ignore[attr-defined]
                return read(planned.execute(sql, values, prepare=True).fetchall())
        with connection.cursor() as cursor:
            cursor.execute(sql, values)
            return read(cursor.fetchall())

    def first(self, given: str = "") -> Row | None:
        return next(iter(self.all(given)), None)

    def _compile(self) -> tuple[str, tuple[Any, ...], Callable[[list[Any]], list[Row]]]:
        rows = self._build(_GIVEN)
        compiler: Any = rows.query.get_compiler(DEFAULT_DB_ALIAS)
        sql, parameters = compiler.as_sql()
        converters = compiler.get_converters([column[0] for column in compiler.select])
        names = [] if rows.query.values_select else [column[0].target.attname for column in compiler.select]

        def read(found: list[Any]) -> list[Row]:
            converted = compiler.apply_converters(found, converters)
            made: Any = [rows.model.from_db(DEFAULT_DB_ALIAS, names, row) if names else tuple(row) for row in converted]
            return list(made)

        return sql, parameters, read
