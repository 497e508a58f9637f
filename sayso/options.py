"""The limits that a tool or an agent can be given, and the checks on options and names."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, fields

from sayso.exceptions import DefinitionError, suggest

_GROUP_NAME = re.compile(r"\w[\w .-]{0,63}")
GROUP_NAME_RULE = "Use up to 64 letters, digits, spaces, dots, _ or -."


def canonical_group_name(text: str) -> str | None:
    """Return a group's name in its canonical spelling, or None if no group can be called that."""
    name = " ".join(text.split()).lower()
    return name if _GROUP_NAME.fullmatch(name) else None


# What every model provider accepts as the name of a tool.
NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_-]{0,63}")
UNDO_SUFFIX = ".undo"
TOOL_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_-]{0,63}|[A-Za-z0-9_][A-Za-z0-9_-]{0,58}\.undo")
"""A `NAME`, or that of a tool's undo. No user can give a tool such a name."""
LARGEST = 10**9


def check_name(what: str, name: object) -> str:
    if not isinstance(name, str) or not NAME.fullmatch(name):
        raise DefinitionError(f"{name!r} cannot be the name of {what}. Use 1 to 64 ASCII letters, digits, _ or -.")
    return name


def check_group(what: str, given: object) -> str:
    if isinstance(given, str) and (name := canonical_group_name(given)):
        return name
    raise DefinitionError(f"{what} must name a group, not {given!r}. {GROUP_NAME_RULE}")


def check_number(what: str, value: object, *, whole: bool = False, zero: bool = False) -> None:
    kind = "a whole number" if whole else "a number"
    if isinstance(value, bool) or not isinstance(value, int if whole else int | float):
        raise DefinitionError(f"{what} must be {kind}, not {value!r}.")
    assert isinstance(value, int | float)
    if value > LARGEST or value < 0 or math.isnan(value) or (value == 0 and not zero):
        raise DefinitionError(f"{what} must be {kind} {'from' if zero else 'above'} 0 up to {LARGEST:,}, not {value}.")


def check_type(what: str, value: object, kind: type, example: str) -> None:
    if not isinstance(value, kind):
        raise DefinitionError(f"{what} must be {example}, not {value!r}.")


def refuse_unknown(owner: str, unknown: Iterable[str], known: Iterable[str]) -> None:
    for option in unknown:
        raise DefinitionError(f"{owner} has no option {option!r}. {suggest(option, known)}")


@dataclass(frozen=True)
class Retry:
    """How many attempts a call gets. The wait starts at `delay` seconds and doubles up to `max_delay`."""

    attempts: int = 3
    delay: float = 1
    max_delay: float = 60

    def __post_init__(self) -> None:
        check_number("Retry.attempts", self.attempts, whole=True)
        check_number("Retry.delay", self.delay, zero=True)
        check_number("Retry.max_delay", self.max_delay, zero=True)


@dataclass(frozen=True)
class Breaker:
    """After `failures` failed attempts in a row, on any workers, nothing is sent for `cooldown` seconds."""

    failures: int = 5
    cooldown: float = 60

    def __post_init__(self) -> None:
        check_number("Breaker.failures", self.failures, whole=True)
        check_number("Breaker.cooldown", self.cooldown)


@dataclass(frozen=True, kw_only=True)
class Budget:
    """What one run may spend before it pauses. `None` is no limit; every run has one on `steps`."""

    steps: int = 100
    tool_calls: int | None = None
    tokens: int | None = None
    cost: float | None = None
    active_seconds: float | None = None
    deadline_seconds: float | None = None

    def __post_init__(self) -> None:
        for name in (field.name for field in fields(self)):
            value = getattr(self, name)
            if value is not None or name == "steps":
                whole = name in ("steps", "tool_calls", "tokens")
                check_number(f"The budget's {name}", value, whole=whole, zero=name == "tool_calls")
