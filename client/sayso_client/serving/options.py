"""The options of `@tools.tool`. They are checked here as well as by Sayso, so that a mistake fails at import."""

import re
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass
from difflib import get_close_matches
from typing import Any, TypedDict, get_args

from sayso_client.calls import Effect

_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_-]{0,63}")
_MAX_PARALLEL = 64
_LARGEST = 10**9


@dataclass(frozen=True)
class Retry:
    """How many attempts a call gets. The wait starts at `delay` seconds and doubles up to `max_delay`."""

    attempts: int = 3
    delay: float = 1
    max_delay: float = 60

    def __post_init__(self) -> None:
        _check_number("Retry.attempts", self.attempts, whole=True)
        _check_number("Retry.delay", self.delay, zero=True)
        _check_number("Retry.max_delay", self.max_delay, zero=True)


@dataclass(frozen=True)
class Breaker:
    """After `failures` failed attempts in a row, on any workers, nothing is sent for `cooldown` seconds."""

    failures: int = 5
    cooldown: float = 60

    def __post_init__(self) -> None:
        _check_number("Breaker.failures", self.failures, whole=True)
        _check_number("Breaker.cooldown", self.cooldown)


class Options(TypedDict, total=False):
    effect: Effect
    timeout: float
    retry: Retry
    breaker: Breaker | None
    key: str | Sequence[str] | None
    """The argument, or the arguments, whose values are the business key."""
    dedupe_window: float
    reversible: bool
    untrusted: bool
    max_age: float | None
    polls: bool
    max_parallel: int
    secret: str | Sequence[str]
    agent: str | None


def as_listed(options: Options, arguments: Collection[str]) -> dict[str, Any]:
    """Return the options as JSON data, or raise `TypeError`."""
    listed: dict[str, Any] = {"effect": "write"}
    for option, value in options.items():
        if option not in Options.__annotations__:
            known = [*Options.__annotations__, "name", "description"]
            raise TypeError(f"it has no option {option!r}. {suggest(option, known)}")
        is_off = value is None and option in ("breaker", "key", "max_age", "agent")
        listed[option] = None if is_off else _checked(option, value, arguments)
    for option in ("polls", "max_age"):
        if listed.get(option) and listed["effect"] != "read":
            raise TypeError(f'{option} is for a tool that changes nothing. It needs effect="read".')
    return listed


def _checked(option: str, value: Any, arguments: Collection[str]) -> Any:
    match option:
        case "effect" if value not in get_args(Effect):
            raise TypeError(f"{value!r} is not an effect. {suggest(value, get_args(Effect))}")
        case "timeout" | "dedupe_window" | "max_age":
            _check_number(option, value)
        case "max_parallel" if type(value) is not int or not 1 <= value <= _MAX_PARALLEL:
            raise TypeError(f"max_parallel must be a whole number from 1 to {_MAX_PARALLEL}, not {value!r}.")
        case "reversible" | "untrusted" | "polls" if not isinstance(value, bool):
            raise TypeError(f"{option} must be True or False, not {value!r}.")
        case "agent":
            check_name("an agent", value)
        case "retry" | "breaker":
            kind = Retry if option == "retry" else Breaker
            if not isinstance(value, kind):
                raise TypeError(f"{option} must be like {kind()}, from sayso_client.serving, not {value!r}.")
            return asdict(value)
        case "key" | "secret":
            return _argument_names(option, value, arguments)
    return value


def _argument_names(option: str, value: object, arguments: Collection[str]) -> list[str]:
    names = [value] if isinstance(value, str) else value
    if not isinstance(names, list | tuple) or (option == "key" and not names):
        raise TypeError(f'{option} must name one or more arguments, as in {option}=["{next(iter(arguments), "id")}"].')
    for name in names:
        if not isinstance(name, str) or name not in arguments:
            raise TypeError(f"{option} names {name!r}, which is not an argument. {suggest(name, arguments)}")
    return list(names)


def check_name(what: str, name: object) -> None:
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise TypeError(f"{name!r} cannot be the name of {what}. Use 1 to 64 ASCII letters, digits, _ or -.")


def _check_number(what: str, value: Any, *, whole: bool = False, zero: bool = False) -> None:
    is_number = isinstance(value, int if whole else int | float) and not isinstance(value, bool)
    if not (is_number and 0 <= value <= _LARGEST and (zero or value)):
        kind = f"a {'whole ' * whole}number {'from' if zero else 'above'} 0 up to {_LARGEST:,}"
        raise TypeError(f"{what} must be {kind}, not {value!r}.")


def suggest(given: object, known: Collection[str]) -> str:
    if close := get_close_matches(str(given).lower(), known, n=1):
        return f"Did you mean {close[0]!r}?"
    return f"Choose from: {', '.join(known)}." if known else "There are none."
