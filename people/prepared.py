"""Queries that the ORM writes once. On a hot path, building one costs several times what running it does."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import Any, Generic, TypeVar

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.models import Expression, Field, Model, QuerySet
from django.db.models.sql import InsertQuery

from people import statements

Row = TypeVar("Row")


class _Given(Expression):
    """Stands for the value in this position, both in the query and among its parameters."""

    def __init__(self, position: int) -> None:
        super().__init__(Field())
        self.position = position

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, tuple[Any, ...]]:
        return "%s", (self,)


@dataclass(frozen=True)
class _Compiled:
    sql: str
    parameters: Sequence[Any]
    convert: Callable[[list[Any]], Any] | None
    make: Callable[[Sequence[Any]], Any]


class Prepared(Generic[Row]):
    """`build` makes the query, and each of its parameters stands for one text, number or time that is given later.

    The query gives models with any annotations but none related, or a `values_list` of tuples.
    """

    def __init__(self, build: Callable[..., QuerySet[Any, Row]]) -> None:
        self._build = build
        self._by_vendor: dict[str, _Compiled] = {}

    def all(self, *given: object) -> list[Row]:
        database = connections[DEFAULT_DB_ALIAS]
        if (query := self._by_vendor.get(database.vendor)) is None:
            query = self._by_vendor[database.vendor] = self._compile()
        values = [given[each.position] if type(each) is _Given else each for each in query.parameters]
        rows = _run(database, query.sql, values, binary=query.convert is None)  # Django's converters expect text.
        return list(map(query.make, query.convert(rows) if query.convert else rows))

    def first(self, *given: object) -> Row | None:
        return next(iter(self.all(*given)), None)

    def _compile(self) -> _Compiled:
        rows = self._build(*map(_Given, range(len(inspect.signature(self._build).parameters))))
        compiler: Any = rows.query.get_compiler(DEFAULT_DB_ALIAS)
        sql, parameters = compiler.as_sql()
        converters = compiler.get_converters([column[0] for column in compiler.select])
        convert = (lambda found: compiler.apply_converters(found, converters)) if converters else None
        if getattr(rows, "_fields", None) is not None:
            return _Compiled(sql, parameters, convert, tuple)
        names = [column.target.attname for column, _, alias in compiler.select if alias is None]
        annotations = list(rows.query.annotation_select)

        def make(row: Sequence[Any]) -> Any:
            made = rows.model.from_db(DEFAULT_DB_ALIAS, names, row[: len(names)])
            vars(made).update(zip(annotations, row[len(names) :], strict=True))
            return made

        return _Compiled(sql, parameters, convert, make)


def insert(row: Model) -> None:
    """`row.save(force_insert=True)`, for a model whose key is given and whose fields all hold plain values."""
    database = connections[DEFAULT_DB_ALIAS]
    values = [field.get_db_prep_save(getattr(row, field.attname), database) for field in row._meta.concrete_fields]
    _run(database, _insertion(type(row), database.vendor), values)
    row._state.adding, row._state.db = False, DEFAULT_DB_ALIAS


@cache
def _insertion(model: type[Model], vendor: str) -> str:
    query = InsertQuery(model)
    query.insert_values(model._meta.concrete_fields, [model()], raw=True)
    [(sql, _)] = query.get_compiler(DEFAULT_DB_ALIAS).as_sql()
    return str(sql)


def _run(database: Any, sql: str, values: list[Any], *, binary: bool = True) -> list[Any]:
    if database.vendor == "postgresql":
        return statements.run(database, sql, values, binary=binary)
    moment = database.ops.adapt_datetimefield_value
    with database.cursor() as cursor:
        cursor.execute(sql, [moment(each) if isinstance(each, datetime) else each for each in values])
        return list(cursor.fetchall())
