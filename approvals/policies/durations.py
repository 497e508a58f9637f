"""Lengths of time as people write them, in whole seconds."""

import re
from decimal import Decimal

from sayso.words import counted

LONGEST = 366 * 86400
_UNITS = {"day": 86400, "hour": 3600, "minute": 60, "second": 1}
_SPELLINGS = {
    1: "s sec secs second seconds",
    60: "m min mins minute minutes",
    3600: "h hr hrs hour hours",
    86400: "d day days",
    604800: "w wk wks week weeks",
    365 * 86400: "y yr yrs year years",
}
_SIZES = {spelling: size for size, spellings in _SPELLINGS.items() for spelling in spellings.split()}
_PART = re.compile(r"\s*(\d{1,9}(?:\.\d{1,2})?)\s*([a-z]+)(?:,|\s+and\b)?")


def seconds(text: str, longest: int = LONGEST) -> int:
    """Raises `ValueError` with a message for the person who wrote it."""
    lowered = text.strip().lower()
    parts = _PART.findall(lowered)
    if re.fullmatch(r"[\d.]{1,9}", lowered):
        raise ValueError(f"{text!r} has no unit. Write {lowered}s, {lowered}m, {lowered}h or {lowered}d.")
    if not parts or _PART.sub("", lowered) or any(unit not in _SIZES for _, unit in parts):
        raise ValueError(f"{text[:60]!r} is not a length of time. Write it like 90s, 15m, 4h or 2d.")
    total = sum(Decimal(count) * _SIZES[unit] for count, unit in parts)
    if not 1 <= total <= longest:
        raise ValueError(f"{text[:60]!r} is out of range. Choose between 1s and {short(longest)}.")
    return round(total)


def short(length: int) -> str:
    count, unit = _largest(length)
    return f"{count}{unit[0]}"


def in_words(length: int) -> str:
    return counted(*_largest(length))


def _largest(length: int) -> tuple[int, str]:
    """A single day reads as 24 hours, since a window slides and is no calendar day."""
    unit = next(unit for unit, size in _UNITS.items() if length % size == 0 and not length == size == 86400)
    return length // _UNITS[unit], unit
