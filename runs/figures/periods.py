"""The stretches of time that sums are kept for and shown over. All are in UTC, and a week starts on Monday."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from enum import StrEnum

EPOCH = datetime(2001, 1, 1, tzinfo=UTC)  # A Monday.
HOURS_KEPT = timedelta(days=2)


class Span(StrEnum):
    HOUR = "hour"
    DAY = "day"
    WEEK = "week"
    EVER = "ever"  # Its sums only grow, as a counter's must.

    @property
    def length(self) -> timedelta:
        return _LENGTHS[self]

    def start(self, moment: datetime) -> datetime:
        return moment - (moment - EPOCH) % self.length


_LENGTHS = {
    Span.HOUR: timedelta(hours=1),
    Span.DAY: timedelta(days=1),
    Span.WEEK: timedelta(weeks=1),
    Span.EVER: timedelta.max,
}


@dataclass(frozen=True)
class Period:
    name: str
    span: Span
    count: int

    def __str__(self) -> str:
        return f"{self.count} {self.span}s"

    def starts(self, now: datetime) -> list[datetime]:
        """The last is that of the span which is under way."""
        return [self.span.start(now) - self.span.length * back for back in reversed(range(self.count))]


PERIODS = {
    period.name: period
    for period in (
        Period("24h", Span.HOUR, 24),
        Period("7d", Span.DAY, 7),
        Period("30d", Span.DAY, 30),
        Period("26w", Span.WEEK, 26),
    )
}
