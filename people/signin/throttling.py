"""Limits on guessing passwords and codes, and the record of failed sign-ins.

Attempts are counted in the database, so that every web process shares the counts and no flood evicts them.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from ipaddress import ip_network

from django.db import transaction
from django.db.models import F
from django.utils import timezone

from people.admin_chain import admin_change
from people.keys import keyring
from people.models import AdminEvent, Attempts, FailedSignIns, User
from people.roles import Actor
from sayso.exceptions import Throttled
from sayso.text import counted


@dataclass(frozen=True)
class AttemptLimit:
    """How many attempts are allowed within some minutes. `scope` says what is counted, such as one name's passwords."""

    scope: tuple[object, ...]
    max_attempts: int
    minutes: int

    @property
    def key(self) -> str:
        return keyring().keyed_hash("attempts", *self.scope)


def network(address: str) -> str:
    """Return what to count an address under. One IPv6 subscriber has a whole /64 to send from."""
    return str(ip_network(f"{address}/64", strict=False)) if ":" in address else address


def count_attempt(*limits: AttemptLimit, of: str) -> None:
    """Count one attempt against every limit. If one is used up, count nothing and raise `Throttled`."""
    now, by_key = timezone.now(), {limit.key: limit for limit in limits}

    def check(row: Attempts) -> None:
        if row.until > now and row.count >= by_key[row.key].max_attempts:
            wait = math.ceil((row.until - now).total_seconds() / 60)
            raise Throttled(f"Too many {of}. Try again in {counted(wait, 'minute')}.")

    for row in Attempts.objects.filter(key__in=by_key).order_by("-until"):  # So that a flood takes no lock.
        check(row)
    with transaction.atomic():
        for key in sorted(by_key):
            row, _ = Attempts.objects.select_for_update().get_or_create(key=key, defaults={"until": now})
            check(row)
            if row.until <= now:
                row.count, row.until = 0, now + timedelta(minutes=by_key[key].minutes)
            row.count += 1
            row.save()


@contextmanager
def limit_guesses(*limits: AttemptLimit) -> Iterator[None]:
    """Count an attempt, and take it back if the block raises nothing.

    Counting first means that guesses which are sent together cannot pass the limit.
    """
    count_attempt(*limits, of="failed attempts")
    yield
    for limit in limits:
        Attempts.objects.filter(key=limit.key, count__gt=0).update(count=F("count") - 1)


def reset(*limits: AttemptLimit) -> None:
    for limit in limits:
        Attempts.objects.filter(key=limit.key).delete()


def _delete_expired() -> None:
    old = Attempts.objects.filter(until__lt=timezone.now() - timedelta(minutes=1))
    if keys := list(old.values_list("key", flat=True)[:10_000]):
        old.filter(key__in=keys).delete()


# Failed sign-ins, tallied and then written to the admin chain at a pace that no stranger can raise.

RECORD_INTERVAL = timedelta(minutes=1)
_RECORD_INTERVAL_PER_NAME = timedelta(minutes=15)
_MAX_ADDRESSES = 10
_FAILED = "signin.failed"
# The spaces keep any user from taking these names.
_ANONYMOUS = Actor("not signed in", frozenset())
_UNKNOWN = "unknown name"


def count_failure(user: User | None, reason: str, address: str) -> None:
    """Add a failed sign-in to its tally.

    This takes a user and never the name that was typed, which may be a password in the wrong field.
    """
    with transaction.atomic():
        tally, _ = FailedSignIns.objects.select_for_update().get_or_create(subject=user.username if user else _UNKNOWN)
        tally.reasons[reason] = tally.reasons.get(reason, 0) + 1
        tally.addresses = list(dict.fromkeys([*tally.addresses, address]))[:_MAX_ADDRESSES]
        tally.save()
    _record_due()


def record_failures() -> None:
    """Record a tally that is due, and delete expired counts.

    Every process does this now and then, so that the end of a burst is recorded too.
    """
    _record_due()
    _delete_expired()


def record_failures_of(subject: str) -> None:
    """Move the tally of one name into the admin chain now."""
    with admin_change(_ANONYMOUS) as record:
        if tally := FailedSignIns.objects.select_for_update().filter(subject=subject).first():
            details = {"reasons": tally.reasons, "addresses": tally.addresses, "since": tally.since.isoformat()}
            record(_FAILED, subject, attempts=sum(tally.reasons.values()), **details)
            tally.delete()


def _record_due() -> None:
    if _next_subject():
        with admin_change(_ANONYMOUS):
            if subject := _next_subject():  # Another process may have had its turn meanwhile.
                record_failures_of(subject)


def _next_subject() -> str | None:
    """Return the name whose tally may be recorded next, or None if it is too soon."""
    now = timezone.now()
    latest = AdminEvent.objects.filter(type=_FAILED).order_by("-seq").values_list("subject", "at")[:100]
    recent = [(subject, now - at) for subject, at in latest if now - at < _RECORD_INTERVAL_PER_NAME]
    if any(age < RECORD_INTERVAL for _, age in recent):
        return None
    waiting = FailedSignIns.objects.exclude(subject__in=[subject for subject, _ in recent])
    return waiting.order_by("since").values_list("subject", flat=True).first()
