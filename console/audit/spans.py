"""The stretch of time that a search or an export covers."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta

from django.db.models import Q

from approvals.policies import durations
from people.refusals import Invalid
from runs import clock


@dataclass(frozen=True)
class Span:
    """From `since`, and up to but not including `until`. Either end may be open."""

    since: datetime | None = None
    until: datetime | None = None

    @classmethod
    def read(cls, since: str, until: str) -> "Span":
        span = cls(_moment("since", since, days_later=0), _moment("until", until, days_later=1))
        if span.since and span.until and span.since >= span.until:
            raise Invalid("The start must come before the end.", {"since": "too late"})
        return span

    def __contains__(self, moment: datetime) -> bool:
        return (self.since is None or self.since <= moment) and (self.until is None or moment < self.until)

    def overlaps(self, first: str, last: str) -> Q:
        """For rows that begin at the time in the column `first` and end at that in `last`."""
        bounds = ((f"{last}__gte", self.since), (f"{first}__lt", self.until))
        return Q(*(bound for bound in bounds if bound[1]))


def _moment(name: str, text: str, *, days_later: int) -> datetime | None:
    """A bare date stands for its whole day, in UTC. A length of time is counted back from now."""
    if not (text := text.strip()):
        return None
    with suppress(ValueError, OverflowError):
        if re.fullmatch(r"\d{4}-\d\d-\d\d|\d{8}", text):
            return datetime.combine(date.fromisoformat(text), time(), UTC) + timedelta(days=days_later)
        if re.match(r"\d{4}-\d\d-\d\d[ Tt]", text):
            moment = datetime.fromisoformat(text.upper())
            return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
        return clock.after(-durations.seconds(text, longest=100 * 365 * 86400))
    raise Invalid(
        f"`{name}` must be a date like 2031-01-31, a time like 2031-01-31T09:00+01:00, or a length of time back from "
        f"now like 7d, not {text[:60]!r}.",
        {name: "not a time"},
    )
