r"""Stores the installation's redaction patterns, and hides what they match.

The patterns live in the admin chain, so every process has the same ones. They run on RE2, so a search takes time in
proportion to the text. Users write Python's syntax and expect its meaning, in which `\w`, `\d`, `\s` and `\b` know
every alphabet. RE2's know only ASCII, and would leave half of `josé@example.com` showing, so each pattern is
translated first.
"""

import logging
import re
import sys
from array import array
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Any, Protocol

import re2
import regex

from people.admin_chain import admin_change, latest
from people.models import AdminEvent
from people.roles import Actor, Role
from sayso import codec
from sayso.exceptions import Invalid, NotFound
from sayso.files import FileReference

_TOKEN = re.compile(
    r"""(?P<syntax> \(\?P<\w+> | \(\?[a-zA-Z-]*[:)] | \(\?. | [()|*+?^$] | \{\d+\} | \{\d*,\d*\} | \\[bBAZz]
                  | \\(?![0-7]{3})[1-9] )
      | (?P<set> \[\^?+\]?+(?:\\.|[^]\\])*\] | \\(?:x.{2}|u.{4}|U.{8}|N\{.*?\}|[0-7]{1,3}|[a-zA-Z]) )
      | \\?(?P<character>.)""",
    re.VERBOSE | re.DOTALL,
)
_SURROGATE = re.compile("[\ud800-\udfff]")
_OPTIONS = re2.Options()
_OPTIONS.log_errors, _OPTIONS.never_capture, _OPTIONS.max_mem = False, True, 64 << 20


class Regex(Protocol):
    @property
    def pattern(self) -> str: ...

    def spans(self, text: str, position: int = 0) -> Iterator[tuple[int, int]]:
        """Yield the start and end of each match from `position` on. May raise `TimeoutError` after some of them."""

    def undecided_from(self, text: str, position: int) -> int:
        """Return the first place from `position` on where more text could make, change or undo a match."""

    def fullmatch(self, text: str) -> bool: ...


class LinearRegex:
    """Runs a pattern on RE2. Raises `ValueError` for what is no regular expression, or one that RE2 cannot run."""

    def __init__(self, pattern: str) -> None:
        self.pattern = _checked(pattern)
        self._plain = _compile(_translate(pattern, "{}"))
        has_boundaries = any(token[0] in (r"\b", r"\B") for token in _TOKEN.finditer(pattern))
        self._padded = _compile(_translate(pattern, r"(?:[A<\n]{}[Z>\n])")) if has_boundaries else None

    def spans(self, text: str, position: int = 0) -> Iterator[tuple[int, int]]:
        compiled, width = self._plain, 1
        if not text.isascii():
            text = _SURROGATE.sub("\ufffd", text)  # RE2 reads UTF-8, which has no halves of surrogate pairs.
            if self._padded:
                compiled, width, text = self._padded, 3, text.translate({ord(each): _pad(each) for each in set(text)})
        for match in compiled.finditer(text, position * width):
            yield match.start() // width, match.end() // width

    def undecided_from(self, text: str, position: int) -> int:
        found = self._beginnings and self._beginnings.search(_SURROGATE.sub("\ufffd", text), position)
        return found.start() if found else position

    @cached_property
    def _beginnings(self) -> Any:
        """Matches the end of a text if a match could begin that way. None if that is too large for RE2.

        Each character may instead be the text's end, and every assertion is taken to hold.
        """
        loose = {"$": r"(?:\n?)"} | dict.fromkeys(("^", r"\A", r"\Z", r"\z", r"\b", r"\B"), "(?:)")
        with suppress(ValueError):
            return _compile("(?:" + _translate(self.pattern, r"(?:{}|\z)", loose) + r")\z")
        return None

    def fullmatch(self, text: str) -> bool:
        return self._plain.fullmatch(text) is not None


class BacktrackingRegex:
    """Takes any pattern, and can take very long over some. Unlike `re`, it lets other threads run meanwhile.

    `seconds` is the processor time that a search may take, and as much again for each 500,000 characters of its text.
    """

    def __init__(self, pattern: str, seconds: float | None = None) -> None:
        self.pattern, self._seconds = _checked(pattern), seconds
        self._compiled = regex.compile(pattern)

    def spans(self, text: str, position: int = 0) -> Iterator[tuple[int, int]]:
        matches = self._compiled.finditer(text, position, concurrent=True, timeout=self._timeout(text))
        return (match.span() for match in matches)

    def undecided_from(self, text: str, position: int) -> int:
        return position  # It can look any distance ahead.

    def fullmatch(self, text: str) -> bool:
        return self._compiled.fullmatch(text, concurrent=True, timeout=self._timeout(text)) is not None

    def _timeout(self, text: str) -> float | None:
        return self._seconds and self._seconds * (1 + len(text) / 500_000)


@lru_cache(maxsize=256)
def compile_any(pattern: str, seconds: float | None = None) -> Regex:
    """Compile a pattern for RE2 if that can run it, and else for backtracking. Raises `ValueError` if it is invalid."""
    try:
        return LinearRegex(pattern)
    except ValueError:
        return BacktrackingRegex(pattern, seconds)


def _checked(pattern: str) -> str:
    try:
        return re.compile(pattern).pattern
    except (re.error, RecursionError, OverflowError) as error:
        raise ValueError(f"is not a regular expression: {error}") from None


def _compile(translated: str) -> Any:
    try:
        return re2.compile(translated, _OPTIONS)
    except re2.error as error:
        raise ValueError(
            f"cannot be run by RE2 ({error.args[0].decode()[:60]}). Write it without look-around, back-references, "
            "possessive repeats, flags other than i, m and s, and counts above 1,000"
        ) from None


def _pad(character: str) -> str:
    """Put a character between two ASCII ones of its own kind, so that RE2 sees the word boundaries that Python does."""
    return (
        "\n\n\n"
        if character == "\n"
        else f"A{character}Z"
        if character.isalnum() or character == "_"
        else f"<{character}>"
    )


def _translate(pattern: str, around: str, assertions: dict[str, str] | None = None) -> str:
    """Return the pattern in RE2's syntax. Each part that matches one character is put into the template `around`.

    `assertions` gives what to write in place of some, such as `^`.
    """

    def translate(token: re.Match[str]) -> str:
        if token["syntax"]:
            # Python's `$` also matches before a final line break.
            ends = {"$": "(?:(?:" + around.format(r"\n") + ")??$)", r"\Z": r"\z"} | (assertions or {})
            return "(" if token[0].startswith("(?P<") else ends.get(token[0], token[0].replace("{,", "{0,"))
        if token["set"]:
            return around.format(_as_ranges(token[0]))
        return around.format("." if token[0] == "." else rf"\x{{{ord(token['character']):x}}}")

    return _TOKEN.sub(translate, pattern)


@lru_cache(maxsize=256)
def _as_ranges(characters: str) -> str:
    """Return a class or an escape, spelled as the ranges of code points that Python takes it to mean."""
    negated = characters.startswith("[^") and not characters.startswith("[^^")
    positive = "[" + characters[2:] if negated else characters
    everything = array("I", range(sys.maxunicode + 1)).tobytes().decode(f"utf-32-{sys.byteorder[0]}e", "surrogatepass")
    runs = re.finditer(f"{positive}+", everything)
    ranges = "".join(rf"\x{{{run.start():x}}}-\x{{{run.end() - 1:x}}}" for run in runs)
    return f"[{'^' * negated}{ranges}]"


# The installation's patterns

MASK = "••••••"
TIMED_OUT = " [The rest is hidden, because a redaction pattern ran out of time.]"
MAX_PATTERNS = 100
BACKTRACKING_SECONDS = 2.0
SAVED = "redaction.saved"

logger = logging.getLogger(__name__)


def patterns() -> tuple[Regex, ...]:
    """Return the patterns in force. An old one that RE2 cannot run goes on hiding, under a time limit."""
    return tuple(compile_any(each, BACKTRACKING_SECONDS) for each in latest(SAVED).get("patterns", []))


def version() -> int:
    """Return a number that grows whenever the patterns change. It is 0 if there have never been any."""
    return AdminEvent.objects.filter(type=SAVED).order_by("-seq").values_list("seq", flat=True).first() or 0


@lru_cache(maxsize=4)
def patterns_under(authority: bytes) -> tuple[Regex, ...]:
    """Return the patterns in force, cached by the authority, so that a worker need not ask at every step."""
    return patterns()


def slow_patterns() -> list[str]:
    """Return the stored patterns that RE2 cannot run. Each can run out of time on long text, which is then hidden."""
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
    """Return a decoded value with every match hidden, and every item whose key is one of `names`."""
    if isinstance(value, str):
        for pattern in found:
            value = _hide_matches(pattern, value)
        return value
    if isinstance(value, FileReference):  # Its hash must stay whole, whatever a pattern makes of the digits.
        return FileReference(value | {"name": scrub(value["name"], found)}, value.file)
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
            record(SAVED, f"{len(after)} in force", patterns=after)
