"""Figures in few characters, and round numbers for the top of an axis."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import count

_SECOND, _MINUTE, _HOUR, _DAY = 1000, 60_000, 3_600_000, 86_400_000
_TIMES = (("d", _DAY), ("h", _HOUR), ("min", _MINUTE), ("s", _SECOND), ("ms", 1))
_COUNTS = (("B", 10**9), ("M", 10**6), ("k", 10**3))


def _short(number: float) -> str:
    return f"{number:,.0f}" if number >= 99.95 else f"{number:.1f}".removesuffix(".0")


def amount(number: int) -> str:
    if number < 10_000:
        return f"{number:,}"
    suffix, size = next(each for each in _COUNTS if number >= each[1] * 0.9995)
    return _short(number / size) + suffix


def duration(ms: int) -> str:
    unit, size = next((each for each in _TIMES if ms >= each[1]), _TIMES[-1])
    return f"{_short(ms / size)} {unit}"


def dollars(micros: int) -> str:
    if 0 < micros < 10_000:
        return f"${micros / 1e6:.{6 if micros < 1000 else 4}f}".rstrip("0")
    return f"${micros / 1e6:,.2f}" if micros < 10**9 else f"${amount(round(micros / 1e6))}"


def _round_up(number: int) -> int:
    """To a round number whose half is round too."""
    tops = (int(step * 10**power // 10) for power in count() for step in (12, 16, 20, 30, 40, 60, 80, 100))
    return next(top for top in tops if top >= number and top > 1 and top % 2 == 0)


def _round_up_time(ms: int) -> int:
    size = next((size for _, size in _TIMES if ms >= size), 1)
    return _round_up(-(-ms // size)) * size


@dataclass(frozen=True)
class Unit:
    spell: Callable[[int], str]
    top: Callable[[int], int] = _round_up


AMOUNT, DOLLARS, DURATION = Unit(amount), Unit(dollars), Unit(duration, _round_up_time)
