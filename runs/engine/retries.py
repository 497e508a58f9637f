"""When a call is tried again: backoff between attempts, and circuit breakers."""

import math
import random
import time
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from django.db import transaction
from django.db.models import F, Q

from people.sql import Selected, Statement
from runs import clock
from runs.journal import Change
from runs.models import Circuit
from sayso import Breaker, Retry

LONGEST_SECONDS = 24 * 3600


def delay(retry: Retry, tries: int, at_least: float | None = None) -> float:
    """Return the seconds to wait before the next attempt, which double with each try.

    The upper half is random, so that runs that failed together do not return together.
    """
    ceiling = min(retry.max_delay, retry.delay * 2.0 ** min(tries - 1, 64))
    return max(random.uniform(ceiling / 2, ceiling), min(at_least or 0, LONGEST_SECONDS))


def retry_after(error: BaseException) -> float | None:
    """Return the wait that an error asks for: `Retryable.after`, or the Retry-After header of its response."""
    try:
        asked = getattr(error, "after", None) or getattr(error, "retry_after", None)
        if asked is None:
            asked = getattr(error, "response", error).headers["Retry-After"]  # type: ignore[union-attr]
        if isinstance(asked, str) and ":" in asked:
            return (parsedate_to_datetime(asked) - datetime.now(UTC)).total_seconds()
        return None if math.isnan(float(asked)) else float(asked)
    except Exception:  # The exception is anyone's, and so is what its attributes do.
        return None


_FRESH_SECONDS = 0.25
_CIRCUIT = Selected(Circuit, "circuit")
_CIRCUITS = Statement(f"SELECT {_CIRCUIT} FROM runs_breaker circuit")


class Breakers:
    """One run's view of the circuit breakers, which are kept in the database so that all workers share them.

    Healthy tools have no row, so this takes one small query now and then, and not one for each step.
    """

    def __init__(self, *, known_healthy: bool = False) -> None:
        self._rows: dict[str, Circuit] = {}
        self._read_at = time.monotonic() if known_healthy else -float("inf")
        self._trials: dict[str, datetime] = {}
        """Trials that this run has won and not yet made, as when its intent lost a race and is decided again."""
        self._failed_at: dict[str, float] = {}
        """When this run last counted a failure, by `time.monotonic`."""

    def has_opened(self, name: str) -> bool:
        """Check whether a breaker is open, or has yet to be closed by a trial."""
        return bool((row := self._row(name)) and row.open_until)

    def open_until(self, name: str) -> datetime | None:
        """Return until when a breaker is open, or None if this run may call through it."""
        row = self._row(name)
        until = row.open_until if row else None
        return until if until and until > clock.now() and until != self._trials.get(name) else None

    def admit(self, name: str, timeout: float) -> bool:
        """Check whether an attempt may start. After the cooldown, one caller wins the trial for `timeout` seconds."""
        row = self._row(name)
        if row is None or row.open_until is None:
            return True
        self._read_at = -float("inf")
        now, until = clock.now(), clock.after(timeout)
        is_free = Q(open_until__lte=now) | Q(open_until=self._trials.pop(name, now))
        if Circuit.objects.filter(is_free, name=name).update(open_until=until):
            self._trials[name] = until
        return name in self._trials or self._row(name) is None

    def count_attempt(self, name: str, breaker: Breaker | None, *, healthy: bool, began: float = math.inf) -> Change:
        """Return the change that counts an attempt for or against its breaker, to commit with its event.

        Attempts that were under way together fail as one, or a moment's outage would open the breaker. `began` is by
        `time.monotonic`.
        """
        self._trials.pop(name, None)
        if breaker is None or (healthy and name not in self._rows and name not in self._failed_at):
            return Change()
        if not healthy and began < self._failed_at.get(name, -math.inf):
            return Change()
        self._read_at = -float("inf")
        if healthy:
            self._failed_at.pop(name, None)
            return Change.writing(lambda _: Circuit.objects.filter(name=name).delete())
        self._failed_at[name] = time.monotonic()
        return Change.writing(lambda _: _count_failure(name, breaker))

    def _row(self, name: str) -> Circuit | None:
        if time.monotonic() - self._read_at > _FRESH_SECONDS:
            rows = map(_CIRCUIT.read, _CIRCUITS.rows())
            self._rows, self._read_at = {row.name: row for row in rows}, time.monotonic()
        return self._rows.get(name)


@transaction.atomic(savepoint=False)
def _count_failure(name: str, breaker: Breaker) -> None:
    Circuit.objects.bulk_create([Circuit(name=name)], ignore_conflicts=True)
    circuit = Circuit.objects.filter(name=name)
    circuit.update(failures=F("failures") + 1)
    circuit.filter(failures__gte=breaker.failures).update(open_until=clock.after(breaker.cooldown))
