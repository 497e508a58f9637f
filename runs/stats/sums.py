"""Counts and distributions that can be added together, and the periods that they are kept for.

All periods are in UTC, and a week starts on Monday.
"""

import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from functools import cache

EPOCH = datetime(2001, 1, 1, tzinfo=UTC)  # A Monday.
HOURS_KEPT = timedelta(days=2)


class Granularity(StrEnum):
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
    Granularity.HOUR: timedelta(hours=1),
    Granularity.DAY: timedelta(days=1),
    Granularity.WEEK: timedelta(weeks=1),
    Granularity.EVER: timedelta.max,
}


@dataclass(frozen=True)
class Period:
    """The latest few hours, days or weeks, as the dashboard shows them."""

    name: str
    span: Granularity
    count: int

    def __str__(self) -> str:
        return f"{self.count} {self.span}s"

    def starts(self, now: datetime) -> list[datetime]:
        """Return the start of each of its spans. The last is that of the span which is under way."""
        return [self.span.start(now) - self.span.length * back for back in reversed(range(self.count))]


PERIODS = {
    period.name: period
    for period in (
        Period("24h", Granularity.HOUR, 24),
        Period("7d", Granularity.DAY, 7),
        Period("30d", Granularity.DAY, 30),
        Period("26w", Granularity.WEEK, 26),
    )
}


# Counts and distributions.

# A time is kept to within 6%: this many buckets lie between any time and its double.
_PER_DOUBLING = 6


class Measure(StrEnum):
    """A thing that is counted. Beside these, each of the `OUTCOMES` of a run is a measure."""

    CALLS = "calls"  # That an agent asked for, whatever became of them.
    RAN = "ran"  # Calls that ran and succeeded.
    ERRORS = "errors"  # Failed attempts at a tool, and calls of it that were not valid.
    RETRIES = "retries"  # The errors after which another attempt was planned.
    REFUSED = "refused"
    MODEL_CALLS = "model_calls"
    MODEL_ERRORS = "model_errors"
    INPUT_TOKENS = "input_tokens"
    CACHED_TOKENS = "cached_tokens"  # The input tokens that were read from the provider's cache.
    OUTPUT_TOKENS = "output_tokens"
    COST = "cost_micros"
    UNPRICED = "unpriced"  # Model calls whose price is not known.
    EXECUTED = "executed"  # Steps that were settled for the first time.
    SERVED = "served"  # Steps that were already settled when a worker took their run up.
    SAVED_TOKENS = "saved_tokens"
    SAVED_COST = "saved_micros"
    RECOVERIES = "recoveries"  # Claims of a run whose worker was lost.
    DECIDING_MS = "deciding_ms"


class Distribution(StrEnum):
    """A thing whose distribution is kept, as a histogram."""

    WORKING = "work"  # Of an ended run, the time that a worker had it.
    WAITING = "wait"  # The rest of its life.
    LATENCY = "call"  # Of an attempt at a tool.
    STEPS = "steps"  # Of an ended run, exactly, as its budget counts them.
    DECIDING = "decide"  # Of an approval, by `DECIDING_BOUNDS`.


DECIDING_BOUNDS = (10, 60, 300, 900, 3600, 4 * 3600, 86400, 3 * 86400)
"""In seconds."""


@dataclass(frozen=True)
class Percentile:
    ms: int
    least_ms: int
    """The lower edge of its bucket. The times that reach this are the ones at or past the percentile."""


class Sums(dict[str, int]):
    """Counts by measure, and for a distribution by `name:bucket`."""

    def __missing__(self, key: str) -> int:
        return 0

    def add(self, more: Mapping[str, int]) -> None:
        get = self.get
        for key, count in more.items():
            self[key] = get(key, 0) + count

    def observe(self, spread: Distribution, bucket: int, count: int = 1) -> None:
        self[f"{spread}:{bucket}"] += count

    def time(self, spread: Distribution, ms: int, count: int = 1) -> None:
        self.observe(spread, 1 + math.floor(math.log2(ms) * _PER_DOUBLING) if ms > 0 else 0, count)

    def buckets(self, spread: Distribution) -> list[tuple[int, int]]:
        """Return each bucket that is not empty with its count, in order."""
        prefix = f"{spread}:"
        return sorted(
            (int(key[len(prefix) :]), count) for key, count in self.items() if count and key.startswith(prefix)
        )

    def percentiles(self, spread: Distribution) -> tuple[Percentile, Percentile] | None:
        """Return p50 and p95 of a distribution of times, or None if it is empty."""
        buckets = self.buckets(spread)
        return (_time_of(percentile_bucket(buckets, 50)), _time_of(percentile_bucket(buckets, 95))) if buckets else None


class FinalSums(Sums):
    """The total of some stored sums. Nothing is added to it, so what follows from it can be worked out once."""

    def __init__(self, texts: Iterable[str]) -> None:
        for text in texts:
            self.add(json.loads(text))
        self._hash, self._percentiles = hash(frozenset(self.items())), cache(super().percentiles)

    def __hash__(self) -> int:  # type: ignore[override]
        return self._hash

    def percentiles(self, spread: Distribution) -> tuple[Percentile, Percentile] | None:
        return self._percentiles(spread)


def percentile_bucket(buckets: list[tuple[int, int]], percent: int) -> int:
    """Return the bucket that holds a percentile, by nearest rank."""
    left = math.ceil(sum(count for _, count in buckets) * percent / 100)
    return next(bucket for bucket, count in buckets if (left := left - count) <= 0)


def _time_of(bucket: int) -> Percentile:
    if bucket == 0:
        return Percentile(0, 0)
    return Percentile(round(2 ** ((bucket - 0.5) / _PER_DOUBLING)), math.ceil(2 ** ((bucket - 1) / _PER_DOUBLING)))
