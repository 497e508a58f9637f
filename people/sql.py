"""Plain SQL for the few queries that someone waits for at every decision or step.

The ORM takes several times as long to build a query as the database takes to answer it. A `Statement` is written once,
runs on both databases, and on PostgreSQL is planned once for each connection.
"""

import json
import re
from collections.abc import Callable, Collection, Sequence
from datetime import UTC, datetime
from typing import Any, Generic, TypeVar

from django.db import DEFAULT_DB_ALIAS, connections, models

M = TypeVar("M", bound=models.Model)
Row = Sequence[Any]

_PARAMETER = re.compile(r"(IN )?(?<![:\w]):(\w+)")
_ANY_EXPRESSION = models.Expression()


class Statement:
    """A statement whose parameters are written `:name`. After `IN`, one stands for a list of texts.

    `locking` is a clause such as `FOR UPDATE`. SQLite has none and needs none, since its transactions take turns.
    """

    def __init__(self, sql: str, *, locking: str = "") -> None:
        self._in_order = [name for _, name in _PARAMETER.findall(sql)]
        self._names = list(dict.fromkeys(self._in_order))
        self._postgresql = f"{_PARAMETER.sub(self._numbered, sql)} {locking}"
        self._sqlite = _PARAMETER.sub(lambda found: "IN (SELECT value FROM json_each(%s))" if found[1] else "%s", sql)

    def _numbered(self, found: re.Match[str]) -> str:
        place = f"${self._names.index(found[2]) + 1}"
        return f"= ANY({place}::text[])" if found[1] else place

    def rows(self, **values: Any) -> list[Row]:
        """Run a query, and return its rows. Pass a time that it selects through `aware`."""
        with self._cursor() as cursor:
            cursor.execute(*self._bound(values))
            return list(cursor.fetchall())

    def first(self, **values: Any) -> Row | None:
        """Run a query, and return its first row, or None if it has none."""
        return next(iter(self.rows(**values)), None)

    def execute(self, **values: Any) -> int:
        """Run a statement that changes rows, and return how many it changed."""
        with self._cursor() as cursor:
            cursor.execute(*self._bound(values))
            return int(cursor.rowcount)

    def _cursor(self) -> Any:
        database: Any = connections[DEFAULT_DB_ALIAS]
        return database.prepared_cursor() if database.vendor == "postgresql" else database.cursor()

    def _bound(self, values: dict[str, Any]) -> tuple[str, list[Any]]:
        if connections[DEFAULT_DB_ALIAS].vendor == "postgresql":
            return self._postgresql, [values[name] for name in self._names]
        return self._sqlite, [_for_sqlite(values[name]) for name in self._in_order]


class Condition(models.Func):
    """A filter in plain SQL, for a rule that is part of many queries and that the ORM is slow to build.

    `{name}` is a field of the filtered model, and `:name` a parameter. `STRPOS` works on SQLite too.
    """

    output_field = models.BooleanField()

    def __init__(self, sql: str, **values: Any) -> None:
        self._fields = list(dict.fromkeys(re.findall(r"{(\w+)}", sql)))
        self._sql, self._values = sql, values
        super().__init__(*map(models.F, self._fields))

    def as_sql(self, compiler: Any, connection: Any, *args: Any, **options: Any) -> Any:
        columns = (compiler.compile(each)[0] for each in self.get_source_expressions())
        sql = self._sql.replace("STRPOS(", "INSTR(") if connection.vendor == "sqlite" else self._sql
        values = [self._values[name] for _, name in _PARAMETER.findall(sql)]
        return f"({_PARAMETER.sub('%s', sql).format_map(dict(zip(self._fields, columns, strict=True)))})", values


def _for_sqlite(value: Any) -> Any:
    if isinstance(value, datetime):
        return connections[DEFAULT_DB_ALIAS].ops.adapt_datetimefield_value(value)
    return json.dumps(value) if isinstance(value, list) else value


def aware(moment: datetime) -> datetime:
    """Return a time that a statement selected with its zone, which SQLite does not store."""
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


class Selected(Generic[M]):
    """A model's columns in a `SELECT`, and the instance that they make. In an f-string it gives their list."""

    def __init__(self, model: type[M], alias: str, *, only: Collection[str] = (), defer: Collection[str] = ()) -> None:
        fields = [each for each in _columns_of(model) if each.name not in defer]
        fields = [each for each in fields if each.primary_key or each.name in only or not only]
        self._model, self._names = model, [each.attname for each in fields]
        self._sql = ", ".join(f'{alias}."{each.column}"' for each in fields)
        self._converters = [(index, convert) for index, each in enumerate(fields) if (convert := _converter(each))]

    def __str__(self) -> str:
        return self._sql

    def __len__(self) -> int:
        return len(self._names)

    def read(self, row: Row, start: int = 0) -> M:
        """Return the instance whose columns begin at `start` in a row."""
        values = list(row[start : start + len(self._names)])
        for index, convert in self._converters:
            if values[index] is not None:
                values[index] = convert(values[index])
        return self._model.from_db(DEFAULT_DB_ALIAS, self._names, values)


class Insert(Generic[M]):
    """Inserts a model's instance that has a value for every column, its key included. It sends no signal."""

    def __init__(self, model: type[M]) -> None:
        fields = _columns_of(model)
        self._names = [each.attname for each in fields]
        self._json = [each.attname for each in fields if isinstance(each, models.JSONField)]
        columns, places = ", ".join(f'"{each.column}"' for each in fields), ", :".join(self._names)
        self._statement = Statement(f"INSERT INTO {model._meta.db_table} ({columns}) VALUES (:{places})")

    def __call__(self, instance: M) -> None:
        values = {name: getattr(instance, name) for name in self._names}
        self._statement.execute(**values | {name: json.dumps(values[name]) for name in self._json})
        instance._state.adding, instance._state.db = False, DEFAULT_DB_ALIAS


def _columns_of(model: type[models.Model]) -> "list[models.Field[Any, Any]]":
    fields = model._meta.get_fields()
    return [each for each in fields if isinstance(each, models.Field) and each.column and not each.many_to_many]


def _converter(field: "models.Field[Any, Any]") -> Callable[[Any], Any] | None:
    if isinstance(field, models.DateTimeField):
        return aware
    if isinstance(field, models.JSONField):
        return lambda value: field.from_db_value(value, _ANY_EXPRESSION, connections[DEFAULT_DB_ALIAS])
    return None
