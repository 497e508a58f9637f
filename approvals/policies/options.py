"""A rule to and from the plain options that a file or a form holds. Every check of a single rule is here."""

import re
from collections.abc import Callable, Collection, Iterable
from decimal import Decimal
from typing import Any

from approvals.policies import durations
from approvals.policies.conditions.evaluation import check
from approvals.policies.conditions.library import BadCondition
from approvals.policies.rules import ASK_ANYONE, Escalation, Limit, OnTimeout, Rule, Then
from people.refusals import Invalid
from people.roles import group_name
from sayso.errors import suggest

Path = tuple[str | int, ...]
Reader = Callable[[Any, Path], Any]

MAX_RULES = 1000
MAX_QUORUM = 20
LARGEST_LIMIT = 10**12  # In millionths, this still fits the ledger's 64 bits.
ONLY_FOR = {
    "limit": (Then.ALLOW, Then.ASK),
    "allow_tainted": (Then.ALLOW,),
    **dict.fromkeys(
        ("approvers", "quorum", "self_approval", "editable", "bulk", "escalate", "timeout", "on_timeout"), (Then.ASK,)
    ),
}
_EMOJI_JOINERS = re.compile("(?<=[^\x00-\u2000])[\u200c\u200d\U000e0020-\U000e007f]")
_YES_NO = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class Mistake(Exception):
    """What is wrong with one option. A file turns `path` into a line, and a form into a field."""

    def __init__(self, path: Path, message: str) -> None:
        super().__init__(message)
        self.path = path


def read_rules(items: Any, groups: Collection[str] | None = None) -> tuple[Rule, ...]:
    """`groups` are those that exist, or None to accept any."""
    if not isinstance(items, list):
        raise Mistake((), "Expected a list of policies, each starting with `- name:`.")
    if len(items) > MAX_RULES:
        raise Mistake((MAX_RULES,), f"There may be at most {MAX_RULES:,} policies. Merge some with globs.")
    rules: dict[str, Rule] = {}
    for at, item in enumerate(items):
        rule = read_rule(item, groups, (at,))
        if rules.setdefault(rule.name.casefold(), rule) is not rule:
            raise Mistake((at, "name"), f"An earlier policy is also called {rule.name!r}. Rename one of them.")
    return tuple(rules.values())


def read_rule(options: Any, groups: Collection[str] | None = None, path: Path = ()) -> Rule:
    def known_groups(value: Any, path: Path) -> tuple[str, ...]:
        return tuple(dict.fromkeys(_group(name, groups, path) for name in _some_names(value, path)))

    def steps(value: Any, path: Path) -> tuple[Escalation, ...]:
        items = enumerate(value if isinstance(value, list) else [value])
        readers: dict[str, Reader] = {"after": _duration, "to": known_groups}
        return tuple(Escalation(**_mapping(item, (*path, at), readers, needs=readers)) for at, item in items)

    readers: dict[str, Reader] = {
        "name": _name, "then": _one_of(Then), "tools": _globs, "agents": _globs, "when": _condition, "limit": _limit,
        "allow_tainted": _yes_no, "approvers": known_groups, "quorum": _quorum, "self_approval": _yes_no,
        "editable": _names, "bulk": _yes_no, "escalate": steps, "timeout": _duration, "on_timeout": _one_of(OnTimeout),
    }  # fmt: skip
    given = _mapping(options, path, readers, needs=("name", "then"))
    rule = Rule(**given)
    for key in given:
        if rule.then not in ONLY_FOR.get(key, Then):
            fitting = " or ".join(ONLY_FOR[key])
            raise Mistake((*path, key), f"It has no effect with `then: {rule.then}`, only with {fitting}. Remove it.")
    for at, step in enumerate(rule.escalate):
        if not rule.approvers:
            raise Mistake((*path, "escalate"), "Any approver may decide already. Name the first groups in `approvers`.")
        if step.after >= rule.timeout:
            late = f"The approval expires after {durations.in_words(rule.timeout)}, so this step would never be taken."
            raise Mistake((*path, "escalate", at, "after"), f"{late} Make it sooner, or the timeout longer.")
        if at and step.after <= rule.escalate[at - 1].after:
            raise Mistake((*path, "escalate", at, "after"), "Each step must come later than the one before it.")
    return rule


def as_options(rule: Rule) -> dict[str, Any]:
    """What differs from the defaults, in the order in which people read it."""
    options: dict[str, Any] = {"name": rule.name}
    for key in ("tools", "agents", "when", "then", *ONLY_FOR):
        value = getattr(rule, key)
        if key == "then" or value != getattr(ASK_ANYONE, key):
            options[key] = durations.short(value) if key == "timeout" else _plain(value)
    return options


def _plain(value: Any) -> Any:
    match value:
        case Then() | OnTimeout():
            return value.value
        case tuple() | list():
            return [_plain(item) for item in value]
        case Escalation():
            return {"after": durations.short(value.after), "to": list(value.to)}
        case Limit():
            parts = {"sum": value.sum, "max": value.max, "per": value.per, "window": durations.short(value.window)}
            return {key: part for key, part in parts.items() if part is not None}
    return value


def _mapping(value: Any, path: Path, readers: dict[str, Reader], needs: Iterable[str]) -> dict[str, Any]:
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


def _name(value: Any, path: Path) -> str:
    name = " ".join(_text(value, path).split())
    if len(name) > 100 or not _EMOJI_JOINERS.sub("", name).isprintable():
        raise Mistake(path, "A name has up to 100 characters, all of them visible. Choose another.")
    return name


def _names(value: Any, path: Path) -> tuple[str, ...]:
    items = value if isinstance(value, list) else [value]
    names = [name.strip() for item in items for name in re.split("[,;\n]", _text(item, path)) if name.strip()]
    if len(names) > 200 or any(len(name) > 200 or not name.isprintable() for name in names):
        raise Mistake(path, "Give up to 200 names of up to 200 visible characters each.")
    return tuple(dict.fromkeys(names))


def _some_names(value: Any, path: Path) -> tuple[str, ...]:
    if names := _names(value, path):
        return names
    raise Mistake(path, "The list is empty. Name at least one, or remove it to mean all.")


def _globs(value: Any, path: Path) -> tuple[str, ...]:
    globs = _some_names(value, path)
    for glob in globs:
        if not re.fullmatch(r"(?:[\w.:/*?-]|\[!?[\w.-]+\])+", glob):
            raise Mistake(path, f"{glob!r} can match no name. Separate names with commas, and use * for any ending.")
    return globs


def _group(text: str, groups: Collection[str] | None, path: Path) -> str:
    try:
        name = group_name(text)
    except Invalid as error:
        raise Mistake(path, str(error)) from None
    if groups is not None and name not in groups:
        how = "A group is made by giving it a member, with `sayso user add` or `sayso user set`."
        raise Mistake(path, f"There is no group {name!r}. {suggest(name, groups)} {how}")
    return name


def _one_of(choices: type[Then] | type[OnTimeout]) -> Reader:
    def choose(value: Any, path: Path) -> Then | OnTimeout:
        word = _text(value, path).lower()
        if word not in list(choices):
            never = "A timeout never approves. " if choices is OnTimeout and word in ("approve", "allow") else ""
            raise Mistake(path, f"It cannot be {word[:60]!r}. {never}{suggest(word, [c.value for c in choices])}")
        return choices(word)

    return choose


def _yes_no(value: Any, path: Path) -> bool:
    if (word := _text(value, path).lower()) not in _YES_NO:
        raise Mistake(path, f"It cannot be {word[:60]!r}. Write true or false.")
    return _YES_NO[word]


def _quorum(value: Any, path: Path) -> int:
    found = re.fullmatch(r"\+?(\d{1,3})(?:\.0+)?", _text(value, path))
    if not found or not 1 <= int(found[1]) <= MAX_QUORUM:
        raise Mistake(path, f"Write how many people must approve, as a whole number from 1 to {MAX_QUORUM}.")
    return int(found[1])


def _duration(value: Any, path: Path) -> int:
    try:
        return durations.seconds(_text(value, path))
    except ValueError as error:
        raise Mistake(path, str(error)) from None


def _condition(value: Any, path: Path) -> str:
    source = _text(value, path)
    try:
        check(source, yes_or_no=path[-1] == "when")
    except BadCondition as error:
        raise Mistake(path, str(error)) from None
    return source


def _limit(value: Any, path: Path) -> Limit:
    readers: dict[str, Reader] = {"sum": _condition, "max": _maximum, "per": _condition, "window": _duration}
    limit = Limit(**_mapping(value, path, readers, needs=("max", "window")))
    if not limit.sum and limit.max % 1:
        raise Mistake((*path, "max"), "With no `sum` this counts calls. Write a whole number, or say what to add up.")
    return limit


def _maximum(value: Any, path: Path) -> Decimal:
    text = _text(value, path)
    if not re.fullmatch(r"\+?\d[\d_]{0,20}(\.\d{1,6})?", text) or not 0 < Decimal(text) <= LARGEST_LIMIT:
        plain = "Write a number above 0 and up to a trillion, like 1250.50, with no currency sign or comma."
        raise Mistake(path, f"It cannot be {text[:60]!r}. {plain}")
    return Decimal(text)
