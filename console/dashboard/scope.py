"""Which runs a page's figures are about, and the address of the list that shows them."""

from dataclasses import dataclass, replace
from datetime import datetime
from functools import lru_cache, partial
from urllib.parse import quote

from django.http import HttpRequest
from django.urls import reverse

from people.signin import actor_of
from runs import clock
from runs.figures.periods import PERIODS, Period, Span
from runs.reading.listing import one_of

Where = dict[str, str | int]
# A page has hundreds of addresses, made of the same few values.
_quoted = lru_cache(maxsize=1024)(partial(quote, safe=":"))


@dataclass(frozen=True)
class Scope:
    period: Period
    list_address: str
    where: Where

    def __hash__(self) -> int:
        return hash(tuple(self.where.values()))

    @classmethod
    def of(cls, request: HttpRequest, **where: str) -> "Scope":
        actor = actor_of(request)
        period = PERIODS[one_of("period", request.GET.get("period") or "24h", list(PERIODS))]
        whole = cls(period, reverse("runs"), {"requester": "" if actor.sees_every_run else actor.name, **where})
        return whole.narrowed(since=whole._spelled(period.starts(clock.now())[0]))

    def narrowed(self, **where: str | int) -> "Scope":
        return replace(self, where=self.where | where)

    def during(self, start: datetime) -> "Scope":
        return self.narrowed(since=self._spelled(start), until=f"{start + self.period.span.length:%Y-%m-%dT%H:%M}")

    def address(self, where: Where) -> str:
        given = (f"{name}={_quoted(str(value))}" for name, value in (self.where | where).items() if value != "")
        return f"{self.list_address}?{'&'.join(given)}"

    def _spelled(self, moment: datetime) -> str:
        return f"{moment:%Y-%m-%dT%H:%M}" if self.period.span is Span.HOUR else f"{moment:%Y-%m-%d}"
