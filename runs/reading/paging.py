"""Cursor paging, the same for the API and the pages. A cursor is the last key of the page before."""

import re
from typing import Any, TypeVar

from django.db.models import Model, QuerySet
from ninja import Field, Schema

from people.refusals import Invalid
from runs import ids

Row = TypeVar("Row", bound=Model)
MAX_LIMIT = 200


class Paging(Schema):
    cursor: str | None = Field(None, description="`next` of the page before.")
    limit: int = Field(50, ge=1, le=MAX_LIMIT)

    def newest_first(self, rows: QuerySet[Row]) -> tuple[list[Row], str | None]:
        if self.cursor:
            rows = rows.filter(pk__lt=self._checked(ids.PATTERN))
        found = list(rows.order_by("-pk")[: self.limit + 1])
        return found[: self.limit], found[self.limit - 1].pk if len(found) > self.limit else None

    @property
    def after(self) -> int:
        """For lists that are numbered from 1."""
        return int(self._checked("[0-9]{1,9}")) if self.cursor else 0

    def numbered(self, items: list[Any], total: int) -> dict[str, Any]:
        last = self.after + len(items)
        return {"items": items, "next": str(last) if last < total else None}

    def _checked(self, pattern: str) -> str:
        if not re.fullmatch(pattern, self.cursor or ""):
            raise Invalid(
                "That cursor is not one that this list gave out. Pass `next` as it came.", {"cursor": "invalid"}
            )
        return self.cursor or ""
