"""The database's clock, which every deadline and lease goes by, so that hosts need not agree on the time."""

import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from django.db import connection
from django.db.models.functions import Now

from people.models import Installation

_RESYNC_SECONDS = 30

shift = timedelta()
"""Tests, sandboxes and the demo's history move the clock with this."""
sleep: Callable[[float], None] = time.sleep
"""How the engine sits out a short wait. A sandbox moves the clock instead."""

_ahead = timedelta()
_synced = (-float("inf"), 0.0)


def now() -> datetime:
    """Return the time by the database's clock. It costs a query only now and then, or after this host's clock jumps."""
    steady, wall = time.monotonic() - _synced[0], time.time() - _synced[1]
    if steady > _RESYNC_SECONDS or abs(steady - wall) > 0.5:
        _sync()
    return reading()


def reading() -> datetime:
    """Return the time without ever asking the database, for threads that must hold no connection."""
    return datetime.now(UTC) + _ahead + shift


def after(seconds: float) -> datetime:
    """Return the time this many seconds from now."""
    return now() + timedelta(seconds=seconds)


def _sync() -> None:
    global _ahead, _synced
    if connection.vendor != "sqlite":
        connection.ensure_connection()
        before = datetime.now(UTC)
        theirs = Installation.objects.annotate(now=Now()).values_list("now", flat=True).get()
        after = datetime.now(UTC)
        # Their reading lies between ours, so move no further than that proves necessary.
        _ahead = min(max(timedelta(), theirs - after), theirs - before)
    _synced = (time.monotonic(), time.time())
