"""Limits on guessing, counted in the database so that every web process shares them and no flood evicts them."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from ipaddress import ip_network

from django.db import transaction
from django.db.models import F
from django.utils import timezone

from people.keys import keyring
from people.models import Attempts
from people.refusals import Throttled
from sayso.words import counted


@dataclass(frozen=True)
class Limit:
    about: tuple[object, ...]
    most: int
    minutes: int

    @property
    def key(self) -> str:
        return keyring().keyed_hash("attempts", *self.about)


def network(address: str) -> str:
    """One IPv6 subscriber has a whole /64 to send from."""
    return str(ip_network(f"{address}/64", strict=False)) if ":" in address else address


def spend(*limits: Limit, of: str) -> None:
    """Counts one attempt against every limit, or against none if one is used up."""
    now, by_key = timezone.now(), {limit.key: limit for limit in limits}

    def check(row: Attempts) -> None:
        if row.until > now and row.count >= by_key[row.key].most:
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
def guess(*limits: Limit) -> Iterator[None]:
    """Counts first, so that guesses sent together cannot pass the limit, and takes it back if nothing is raised."""
    spend(*limits, of="failed attempts")
    yield
    for limit in limits:
        Attempts.objects.filter(key=limit.key, count__gt=0).update(count=F("count") - 1)


def forget(*limits: Limit) -> None:
    for limit in limits:
        Attempts.objects.filter(key=limit.key).delete()


def forget_old() -> None:
    old = Attempts.objects.filter(until__lt=timezone.now() - timedelta(minutes=1))
    if keys := list(old.values_list("key", flat=True)[:10_000]):
        old.filter(key__in=keys).delete()
