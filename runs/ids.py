"""Ids for runs and approvals: opaque to callers, but in order of creation, so that lists can page by them."""

import re
import secrets
import time

PATTERN = "[0-9a-z]{20}"
_DIGITS = "0123456789abcdefghjkmnpqrstvwxyz"


def new_id() -> str:
    number = (time.time_ns() // 1000) << 45 | secrets.randbits(45)
    return "".join(_DIGITS[number >> shift & 31] for shift in range(95, -5, -5))


def is_id(text: str) -> bool:
    return re.fullmatch(PATTERN, text) is not None
