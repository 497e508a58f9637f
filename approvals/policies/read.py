"""Reads the value of one option of a policy, as people write it, or says what is wrong with it."""

import re
from collections.abc import Callable, Collection, Iterable
from decimal import Decimal
from typing import Any

from approvals.policies import durations
from approvals.policies.conditions.evaluation import check
from approvals.policies.conditions.library import BadCondition
from approvals.policies.rules import Limit, OnTimeout, Then
from people.refusals import Invalid
from people.roles import group_name
from sayso.errors import suggest

Path = tuple[str | int, ...]
Reader = Callable[[Any, Path], Any]

MAX_QUORUM = 20
LARGEST_LIMIT = 10**12  # In millionths, this still fits the ledger's 64 bits.
_EMOJI_JOINERS = re.compile("(?<=[^\x00-\u2000])[\u200c\u200d\U000e0020-\U000e007f]")
_YES_NO = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class Mistake(Exception):
    """What is wrong with one option. A file turns `path` into a line, and a form into a field."""

    def __init__(self, path: Path, message: str) -> None:
        super().__init__(message)
        self.path = path


def mapping(value: Any, path: Path, readers: dict[str, Reader], needs: Iterable[str]) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise Mistake(path, f"Expected keys and values here, such as {' and '.join(f'`{key}:`' for key in needs)}.")
    for key in value:
        if key not in readers:
            raise Mistake((*path, key), f"There is no such key. {suggest(key, readers)}")
    for key in needs:
        if key not in value:
            raise Mistake((*path, key), "It is missing. Add it.")
    for key, item in value.items():
        # An empty `when` or `tools` would otherwise mean "every call".
        if item is None or (isinstance(item, str) and not item.strip()):
            raise Mistake((*path, key), "It is empty. Give it a value" + ("." if key in needs else ", or remove it."))
    return {key: readers[key](item, (*path, key)) for key, item in value.items()}


def _text(value: Any, path: Path) -> str:
    if isinstance(value, list | dict) or value is None:
        raise Mistake(path, "Expected one value here. If it starts with [ or { or holds a colon, put it in quotes.")
    return f"{value:f}" if isinstance(value, Decimal) else str(value).strip()


def policy_name(value: Any, path: Path) -> str:
    name = " ".join(_text(value, path).split())
    if len(name) > 100 or not _EMOJI_JOINERS.sub("", name).isprintable():
        raise Mistake(path, "A name has up to 100 characters, all of them visible. Choose another.")
    return name


def names(value: Any, path: Path) -> tuple[str, ...]:
    items = value if isinstance(value, list) else [value]
    found = [name.strip() for item in items for name in re.split("[,;\n]", _text(item, path)) if name.strip()]
    if len(found) > 200 or any(len(name) > 200 or not name.isprintable() for name in found):
        raise Mistake(path, "Give up to 200 names of up to 200 visible characters each.")
    return tuple(dict.fromkeys(found))


def some_names(value: Any, path: Path) -> tuple[str, ...]:
    if found := names(value, path):
        return found
    raise Mistake(path, "The list is empty. Name at least one, or remove it to mean all.")


def globs(value: Any, path: Path) -> tuple[str, ...]:
    found = some_names(value, path)
    for glob in found:
        if not re.fullmatch(r"(?:[\w.:/*?-]|\[!?[\w.-]+\])+", glob):
            raise Mistake(path, f"{glob!r} can match no name. Separate names with commas, and use * for any ending.")
    return found


def group(text: str, groups: Collection[str] | None, path: Path) -> str:
    try:
        name = group_name(text)
    except Invalid as error:
        raise Mistake(path, str(error)) from None
    if groups is not None and name not in groups:
        how = f"Add it under People › Groups, or give it a member with `sayso user add NAME --group {name}`."
        raise Mistake(path, f"There is no group {name!r}. {suggest(name, groups)} {how}")
    return name


def one_of(choices: type[Then] | type[OnTimeout]) -> Reader:
    def choose(value: Any, path: Path) -> Then | OnTimeout:
        word = _text(value, path).lower()
        if word not in list(choices):
            never = "A timeout never approves. " if choices is OnTimeout and word in ("approve", "allow") else ""
            raise Mistake(path, f"It cannot be {word[:60]!r}. {never}{suggest(word, [c.value for c in choices])}")
        return choices(word)

    return choose


def yes_no(value: Any, path: Path) -> bool:
    if (word := _text(value, path).lower()) not in _YES_NO:
        raise Mistake(path, f"It cannot be {word[:60]!r}. Write true or false.")
    return _YES_NO[word]


def quorum(value: Any, path: Path) -> int:
    found = re.fullmatch(r"\+?(\d{1,3})(?:\.0+)?", _text(value, path))
    if not found or not 1 <= int(found[1]) <= MAX_QUORUM:
        raise Mistake(path, f"Write how many people must approve, as a whole number from 1 to {MAX_QUORUM}.")
    return int(found[1])


def duration(value: Any, path: Path) -> int:
    try:
        return durations.seconds(_text(value, path))
    except ValueError as error:
        raise Mistake(path, str(error)) from None


def condition(value: Any, path: Path) -> str:
    source = _text(value, path)
    try:
        check(source, yes_or_no=path[-1] == "when")
    except BadCondition as error:
        raise Mistake(path, str(error)) from None
    return source


def limit(value: Any, path: Path) -> Limit:
    readers: dict[str, Reader] = {"sum": condition, "max": _maximum, "per": condition, "window": duration}
    found = Limit(**mapping(value, path, readers, needs=("max", "window")))
    if not found.sum and found.max % 1:
        raise Mistake((*path, "max"), "With no `sum` this counts calls. Write a whole number, or say what to add up.")
    return found


def _maximum(value: Any, path: Path) -> Decimal:
    text = _text(value, path)
    if not re.fullmatch(r"\+?\d[\d_]{0,20}(\.\d{1,6})?", text) or not 0 < Decimal(text) <= LARGEST_LIMIT:
        plain = "Write a number above 0 and up to a trillion, like 1250.50, with no currency sign or comma."
        raise Mistake(path, f"It cannot be {text[:60]!r}. {plain}")
    return Decimal(text)
