"""Reads a policy from the options in a file or a form, as people write them, and writes it back as options."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from typing import Any

from approvals.policies.conditions.evaluation import check
from approvals.policies.conditions.library import InvalidCondition
from approvals.policies.rules import ASK_ANYONE, PASSKEY, Escalation, GrantOffer, Limit, OnTimeout, Place, Rule, Then
from people.roles import group_name
from sayso.exceptions import Invalid, suggest
from sayso.text import counted

Path = tuple[str | int, ...]
Reader = Callable[[Any, Path], Any]
MAX_RULES = 1000
MAX_MISTAKES = 100
ONLY_FOR = {
    "limit": (Then.ALLOW, Then.ASK),
    "delay": (Then.ALLOW, Then.ASK),
    "allow_tainted": (Then.ALLOW,),
    "confirm": (Then.ASK,),
    **dict.fromkeys(
        ("approvers", "quorum", "self_approval", "editable", "bulk", "escalate", "timeout", "on_timeout"), (Then.ASK,)
    ),
    "grants": (Then.ASK,),
    "decide_from": (Then.ASK,),
}


def read_rules(items: Any, groups: Collection[str] | None = None) -> tuple[Rule, ...]:
    """Validate a list of options, and return its rules. An item that is a `Rule` already is not checked again.

    `groups` are those that exist, or None to accept any.
    """
    if not isinstance(items, list):
        raise OptionError((), "Expected a list of policies, each starting with `- name:`.")
    if len(items) > MAX_RULES:
        raise OptionError((MAX_RULES,), f"There may be at most {MAX_RULES:,} policies. Merge some with globs.")
    rules: dict[str, Rule] = {}
    ids: set[str] = set()
    mistakes: list[OptionError] = []
    for at, item in enumerate(items):
        with _noted_in(mistakes):
            rule = item if isinstance(item, Rule) else read_rule(item, groups, (at,))
            if rule.id in ids:
                raise OptionError(
                    (at, "id"), f"An earlier policy also has the id {rule.id!r}. Remove it from the copy."
                )
            ids |= {rule.id} - {""}
            if rules.setdefault(rule.name.casefold(), rule) is not rule:
                raise OptionError((at, "name"), f"An earlier policy is also called {rule.name!r}. Rename one of them.")
    _raise_together(mistakes)
    return tuple(rules.values())


def read_rule(options: Any, groups: Collection[str] | None = None, path: Path = ()) -> Rule:
    """Validate one policy's options, check that they fit together, and return the rule."""

    def known_groups(value: Any, path: Path) -> tuple[str, ...]:
        return tuple(dict.fromkeys(group(name, groups, path) for name in some_names(value, path)))

    def steps(value: Any, path: Path) -> tuple[Escalation, ...]:
        items = enumerate(value if isinstance(value, list) else [value])
        readers: dict[str, Reader] = {"after": duration, "to": known_groups}
        return tuple(Escalation(**mapping(item, (*path, at), readers, needs=readers)) for at, item in items)

    readers: dict[str, Reader] = {
        "name": policy_name,
        "id": policy_name,
        "then": one_of(Then),
        "tools": globs,
        "agents": globs,
        "when": condition,
        "limit": limit,
        "delay": delay,
        "allow_tainted": yes_no,
        "approvers": known_groups,
        "quorum": quorum,
        "self_approval": yes_no,
        "confirm": confirm,
        "editable": names,
        "bulk": yes_no,
        "grants": grant_offer,
        "decide_from": places,
        "escalate": steps,
        "timeout": duration,
        "on_timeout": one_of(OnTimeout),
    }
    given = mapping(options, path, readers, needs=("name", "then"))
    rule = Rule(**given)
    for key in given:
        if rule.then not in ONLY_FOR.get(key, Then):
            fitting = " or ".join(ONLY_FOR[key])
            raise OptionError(
                (*path, key), f"It has no effect with `then: {rule.then}`, only with {fitting}. Remove it."
            )
    if rule.grants and rule.quorum > 1:
        why = f"A grant is one person's word, and each of these calls needs {rule.quorum}."
        raise OptionError((*path, "grants"), f"{why} Remove the grants, or the quorum.")
    if rule.confirm and (key := "grants" if rule.grants else "bulk" if rule.bulk else ""):
        raise OptionError((*path, key), f"Each of these calls must be signed on its own. Remove `{key}`, or `confirm`.")
    _check_escalation(rule, path)
    _check_questions(rule, path)
    return rule


def _check_questions(rule: Rule, path: Path) -> None:
    """Refuse what would seem to apply to questions, and could not."""
    if rule.takes_questions and rule.when:
        raise OptionError((*path, "when"), "No condition applies to a question. Give ask_person a policy of its own.")
    if rule.is_only_for_questions:
        for key in as_options(rule).keys() & ONLY_FOR.keys() - {"decide_from"}:
            why = "It has no effect on a question, whose own code says who is asked and for how long."
            raise OptionError((*path, key), f"{why} Remove it.")


def _check_escalation(rule: Rule, path: Path) -> None:
    for at, step in enumerate(rule.escalate):
        if not rule.approvers:
            raise OptionError(
                (*path, "escalate"), "Any approver may decide already. Name the first groups in `approvers`."
            )
        if step.after >= rule.timeout:
            late = f"The approval expires after {describe_duration(rule.timeout)}, so this step would never be taken."
            raise OptionError((*path, "escalate", at, "after"), f"{late} Make it sooner, or the timeout longer.")
        if at and step.after <= rule.escalate[at - 1].after:
            raise OptionError((*path, "escalate", at, "after"), "Each step must come later than the one before it.")


def as_options(rule: Rule) -> dict[str, Any]:
    """Return the options that differ from the defaults, in the order in which people read them."""
    options: dict[str, Any] = {"name": rule.name}
    for key in ("id", "tools", "agents", "when", "then", *ONLY_FOR):
        value = getattr(rule, key)
        if key == "then" or value != getattr(ASK_ANYONE, key):
            options[key] = format_duration(value) if key in ("timeout", "delay") else _plain(value)
    return options


def _plain(value: Any) -> Any:
    match value:
        case Then() | OnTimeout() | Place():
            return value.value
        case tuple() | list():
            return [_plain(item) for item in value]
        case Escalation():
            return {"after": format_duration(value.after), "to": list(value.to)}
        case GrantOffer():
            return {"calls": value.calls, "time": format_duration(value.time)}
        case Limit():
            parts = {"sum": value.sum, "max": value.max, "per": value.per, "window": format_duration(value.window)}
            return {key: part for key, part in parts.items() if part is not None}
    return value


# Durations, in whole seconds.

LONGEST = 366 * 86400
LONGEST_DELAY = 30 * 86400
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


def parse_duration(text: str, longest: int = LONGEST) -> int:
    """Parse a duration such as `15m` into seconds. Raise `ValueError` with a message for the person who wrote it."""
    lowered = text.strip().lower()
    parts = _PART.findall(lowered)
    if re.fullmatch(r"[\d.]{1,9}", lowered):
        raise ValueError(f"{text!r} has no unit. Write {lowered}s, {lowered}m, {lowered}h or {lowered}d.")
    if not parts or _PART.sub("", lowered) or any(unit not in _SIZES for _, unit in parts):
        raise ValueError(f"{text[:60]!r} is not a length of time. Write it like 90s, 15m, 4h or 2d.")
    total = sum(Decimal(count) * _SIZES[unit] for count, unit in parts)
    if not 1 <= total <= longest:
        raise ValueError(f"{text[:60]!r} is out of range. Choose between 1s and {format_duration(longest)}.")
    return round(total)


def format_duration(length: int) -> str:
    """Format seconds as a policy file has them, such as `15m`."""
    count, unit = _in_largest_unit(length)
    return f"{count}{unit[0]}"


def describe_duration(length: int) -> str:
    """Format seconds for a sentence, such as `15 minutes`."""
    return counted(*_in_largest_unit(length))


def _in_largest_unit(length: int) -> tuple[int, str]:
    """Return the count in the largest unit that fits. One day is 24 hours, since a window is no calendar day."""
    unit = next(unit for unit, size in _UNITS.items() if length % size == 0 and not length == size == 86400)
    return length // _UNITS[unit], unit


# A reader for each kind of option. It returns the value, or raises `OptionError`.


MAX_QUORUM = 20
MAX_GRANTED_CALLS = 1000
LARGEST_LIMIT = 10**12  # In millionths, this still fits the ledger's 64 bits.
_EMOJI_JOINERS = re.compile("(?<=[^\x00-\u2000])[\u200c\u200d\U000e0020-\U000e007f]")
_YES_NO = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class OptionError(Exception):
    """An option is invalid. A file turns `path` into a line, and a form turns it into a field."""

    def __init__(self, path: Path, message: str) -> None:
        super().__init__(message)
        self.path = path
        self.others: list[OptionError] = []
        """The mistakes that were found after this one."""


@contextmanager
def _noted_in(mistakes: list[OptionError]) -> Iterator[None]:
    """Add any mistake to the list and go on, so that one reading finds them all."""
    try:
        yield
    except OptionError as mistake:
        mistakes += [mistake, *mistake.others]
        if len(mistakes) >= MAX_MISTAKES:
            _raise_together(mistakes)


def _raise_together(mistakes: list[OptionError]) -> None:
    if mistakes:
        mistakes[0].others = mistakes[1:MAX_MISTAKES]
        raise mistakes[0]


def mapping(value: Any, path: Path, readers: dict[str, Reader], needs: Iterable[str]) -> dict[str, Any]:
    """Read a mapping with a reader for each key. Refuse a key that is unknown, missing or empty."""
    if not isinstance(value, dict):
        raise OptionError(path, f"Expected keys and values here, such as {' and '.join(f'`{key}:`' for key in needs)}.")
    unknown = [key for key in value if key not in readers][:MAX_MISTAKES]
    mistakes = [OptionError((*path, key), f"There is no such key. {suggest(key, readers)}") for key in unknown]
    mistakes += [OptionError((*path, key), "It is missing. Add it.") for key in needs if key not in value]
    found = {}
    for key, item in ((key, item) for key, item in value.items() if key in readers):
        with _noted_in(mistakes):
            # An empty `when` or `tools` would otherwise mean "every call".
            if item is None or (isinstance(item, str) and not item.strip()):
                advice = "Give it a value" + ("." if key in needs else ", or remove it.")
                raise OptionError((*path, key), f"It is empty. {advice}")
            found[key] = readers[key](item, (*path, key))
    _raise_together(mistakes)
    return found


def _text(value: Any, path: Path) -> str:
    if isinstance(value, list | dict) or value is None:
        raise OptionError(path, "Expected one value here. If it starts with [ or { or holds a colon, put it in quotes.")
    return f"{value:f}" if isinstance(value, Decimal) else str(value).strip()


def policy_name(value: Any, path: Path) -> str:
    name = " ".join(_text(value, path).split())
    if len(name) > 100 or not _EMOJI_JOINERS.sub("", name).isprintable():
        raise OptionError(path, "A name has up to 100 characters, all of them visible. Choose another.")
    return name


def names(value: Any, path: Path) -> tuple[str, ...]:
    items = value if isinstance(value, list) else [value]
    found = [name.strip() for item in items for name in re.split("[,;\n]", _text(item, path)) if name.strip()]
    if len(found) > 200 or any(len(name) > 200 or not name.isprintable() for name in found):
        raise OptionError(path, "Give up to 200 names of up to 200 visible characters each.")
    return tuple(dict.fromkeys(found))


def some_names(value: Any, path: Path) -> tuple[str, ...]:
    if found := names(value, path):
        return found
    raise OptionError(path, "The list is empty. Name at least one, or remove it to mean all.")


def globs(value: Any, path: Path) -> tuple[str, ...]:
    found = some_names(value, path)
    for glob in found:
        if not re.fullmatch(r"(?:[\w.:/*?-]|\[!?[\w.-]+\])+", glob):
            raise OptionError(
                path, f"{glob!r} can match no name. Separate names with commas, and use * for any ending."
            )
    return found


def group(text: str, groups: Collection[str] | None, path: Path) -> str:
    try:
        name = group_name(text)
    except Invalid as error:
        raise OptionError(path, str(error)) from None
    if groups is not None and name not in groups:
        how = f"Add it under People › Groups, or give it a member with `sayso user add NAME --group {name}`."
        raise OptionError(path, f"There is no group {name!r}. {suggest(name, groups)} {how}")
    return name


def one_of(choices: type[Then] | type[OnTimeout]) -> Reader:
    def choose(value: Any, path: Path) -> Then | OnTimeout:
        word = _text(value, path).lower()
        if word not in list(choices):
            never = "A timeout never approves. " if choices is OnTimeout and word in ("approve", "allow") else ""
            raise OptionError(path, f"It cannot be {word[:60]!r}. {never}{suggest(word, [c.value for c in choices])}")
        return choices(word)

    return choose


def places(value: Any, path: Path) -> tuple[Place, ...]:
    words = list(dict.fromkeys(name.lower() for name in names(value, path)))
    for word in (word for word in words if word not in list(Place)):
        always = "The console and the API are always open. " if word in ("console", "api") else ""
        raise OptionError(path, f"It cannot be {word[:60]!r}. {always}{suggest(word, [each.value for each in Place])}")
    return tuple(map(Place, words))


def yes_no(value: Any, path: Path) -> bool:
    if (word := _text(value, path).lower()) not in _YES_NO:
        raise OptionError(path, f"It cannot be {word[:60]!r}. Write true or false.")
    return _YES_NO[word]


def confirm(value: Any, path: Path) -> str:
    if (word := _text(value, path).lower()) != PASSKEY:
        raise OptionError(path, f"It cannot be {word[:60]!r}. Write {PASSKEY}, or remove it.")
    return word


def quorum(value: Any, path: Path) -> int:
    found = re.fullmatch(r"\+?(\d{1,3})(?:\.0+)?", _text(value, path))
    if not found or not 1 <= int(found[1]) <= MAX_QUORUM:
        raise OptionError(path, f"Write how many people must approve, as a whole number from 1 to {MAX_QUORUM}.")
    return int(found[1])


def grant_offer(value: Any, path: Path) -> GrantOffer:
    return GrantOffer(**mapping(value, path, {"calls": _granted_calls, "time": duration}, needs=("calls",)))


def _granted_calls(value: Any, path: Path) -> int:
    found = re.fullmatch(r"\+?(\d{1,4})(?:\.0+)?", _text(value, path))
    if not found or not 1 <= int(found[1]) <= MAX_GRANTED_CALLS:
        raise OptionError(path, f"Write how many calls a grant may cover, from 1 to {MAX_GRANTED_CALLS}.")
    return int(found[1])


def duration(value: Any, path: Path) -> int:
    try:
        return parse_duration(_text(value, path))
    except ValueError as error:
        raise OptionError(path, str(error)) from None


def delay(value: Any, path: Path) -> int:
    try:
        return parse_duration(_text(value, path), LONGEST_DELAY)
    except ValueError as error:
        raise OptionError(path, str(error)) from None


def condition(value: Any, path: Path) -> str:
    source = _text(value, path)
    try:
        check(source, yes_or_no=path[-1] == "when")
    except InvalidCondition as error:
        raise OptionError(path, str(error)) from None
    return source


def limit(value: Any, path: Path) -> Limit:
    readers: dict[str, Reader] = {"sum": condition, "max": _maximum, "per": condition, "window": duration}
    found = Limit(**mapping(value, path, readers, needs=("max", "window")))
    if not found.sum and found.max % 1:
        raise OptionError(
            (*path, "max"), "With no `sum` this counts calls. Write a whole number, or say what to add up."
        )
    return found


def _maximum(value: Any, path: Path) -> Decimal:
    text = _text(value, path)
    if not re.fullmatch(r"\+?\d[\d_]{0,20}(\.\d{1,6})?", text) or not 0 < Decimal(text) <= LARGEST_LIMIT:
        plain = "Write a number above 0 and up to a trillion, like 1250.50, with no currency sign or comma."
        raise OptionError(path, f"It cannot be {text[:60]!r}. {plain}")
    return Decimal(text)
