"""The installation's redaction patterns. They live in the admin chain, so every process has the same ones."""

import logging
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import Any

from people.chain import admin_change, latest
from people.refusals import Invalid, NotFound
from people.roles import Actor, Role
from runs.hiding.regex import LinearRegex, Regex, compile_any
from sayso import codec

MASK = "••••••"
TIMED_OUT = " [The rest is hidden, because a redaction pattern ran out of time.]"
MAX_PATTERNS = 100
BACKTRACKING_SECONDS = 2.0
_SAVED = "redaction.saved"

logger = logging.getLogger(__name__)


def patterns() -> tuple[Regex, ...]:
    """Those in force. One that was stored before RE2, and that RE2 cannot run, goes on hiding under a time limit."""
    return tuple(compile_any(each, BACKTRACKING_SECONDS) for each in latest(_SAVED).get("patterns", []))


@lru_cache(maxsize=4)
def patterns_under(authority: bytes) -> tuple[Regex, ...]:
    """The same for a worker, which knows the authority and so need not ask at every step."""
    return patterns()


def slow_patterns() -> list[str]:
    """The stored patterns that RE2 cannot run. Each can run out of time on long text, which is then hidden."""
    return [each.pattern for each in patterns() if not isinstance(each, LinearRegex)]


def add(actor: Actor, pattern: str) -> None:
    if len(pattern) > 1000:
        raise Invalid("A pattern may be at most 1,000 characters long.")
    try:
        compiled = LinearRegex(pattern)
    except ValueError as error:
        raise Invalid(f"{pattern!r} {error}.") from None
    if compiled.fullmatch(""):
        raise Invalid("A pattern must need at least one character to match.")
    _change(actor, pattern, wanted=True)


def remove(actor: Actor, pattern: str) -> None:
    _change(actor, pattern, wanted=False)


def scrub(value: Any, found: Sequence[Regex], names: Collection[str] = ()) -> Any:
    """A decoded value with every match hidden, and every item whose key is one of `names`."""
    if isinstance(value, str):
        for pattern in found:
            value = _hide_matches(pattern, value)
        return value
    if isinstance(value, dict):
        scrubbed: dict[Any, Any] = {}
        for key, item in value.items():
            shown = key if key in names else scrub(key, found)
            while shown != key and (shown in scrubbed or shown in value):  # Two hidden keys are still two.
                shown = f"{shown}•"
            scrubbed[shown] = MASK if key in names and item is not None else scrub(item, found, names)
        return scrubbed
    if isinstance(value, list | tuple):
        return type(value)(scrub(item, found, names) for item in value)
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    try:
        return MASK if is_number and any(pattern.fullmatch(codec.as_text(value)) for pattern in found) else value
    except TimeoutError:
        return MASK


def _hide_matches(pattern: Regex, text: str) -> str:
    kept, position = [], 0
    try:
        for start, end in pattern.spans(text):
            if start < end:
                kept.append(text[position:start])
                position = end
    except TimeoutError:  # What has not been searched may hold a match.
        logger.warning("A redaction pattern ran out of time, so the rest of a text was hidden. Run `sayso doctor`.")
        return MASK.join([*kept, TIMED_OUT])
    return MASK.join([*kept, text[position:]])


def _change(actor: Actor, pattern: str, *, wanted: bool) -> None:
    actor.require(Role.ADMIN, "change the redaction patterns")
    with admin_change(actor) as record:
        before = [each.pattern for each in patterns()]
        if not wanted and pattern not in before:
            raise NotFound("There is no such pattern. `sayso redact list` shows them.")
        after = [each for each in before if each != pattern] + [pattern] * wanted
        if len(after) > MAX_PATTERNS:
            raise Invalid(f"There may be at most {MAX_PATTERNS} patterns.")
        if set(after) != set(before):
            record(_SAVED, f"{len(after)} in force", patterns=after)
