"""Ids for runs and approvals: opaque to callers, but in order of creation, so that lists can page by them."""

import re
import secrets
import time

from runs import clock

PATTERN = "[0-9a-z]{20}"
_DIGITS = "0123456789abcdefghjkmnpqrstvwxyz"


def new_id() -> str:
    return id_at(time.time_ns() // 1000 + round(clock.shift.total_seconds() * 1e6), secrets.randbits(45))


def id_at(microseconds: int, chance: int = 0) -> str:
    """Return an id for this time. Without `chance`, it is the first that a host can make then by its own clock."""
    number = microseconds << 45 | chance
    return "".join(_DIGITS[number >> shift & 31] for shift in range(95, -5, -5))


def is_id(text: str) -> bool:
    return re.fullmatch(PATTERN, text) is not None
