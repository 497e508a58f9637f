"""Prepared queries whose conditions depend on who asks, or on what a list is narrowed to."""

from collections.abc import Callable, Hashable
from functools import lru_cache, partial
from typing import Any, Generic, TypeVar

from django.core.exceptions import EmptyResultSet
from django.db.models import QuerySet

from people.prepared import Prepared

Row = TypeVar("Row")


class Tailored(Generic[Row]):
    """A `Prepared` for each value of the first parameter of `build`. Only queries are kept, and never their rows."""

    def __init__(self, build: Callable[..., QuerySet[Any, Row]]) -> None:
        self._for = lru_cache(maxsize=512)(lambda shape: Prepared(partial(build, shape)))

    def all(self, shape: Hashable, *given: object) -> list[Row]:
        try:
            return self._for(shape).all(*given)
        except EmptyResultSet:  # The ORM writes no query that it knows to match nothing.
            return []

    def first(self, shape: Hashable, *given: object) -> Row | None:
        return next(iter(self.all(shape, *given)), None)
