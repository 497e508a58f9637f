"""Lists what a clause can be about: the arguments in the tools' schemas, their origins, the requester and the run."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import islice
from typing import Any

from approvals.policies.catalogue import KnownTool
from approvals.policies.conditions.clauses import Each, Path
from approvals.policies.conditions.shell import names_a_line
from approvals.policies.conditions.values import alternatives, types
from approvals.policies.sentences import ORIGIN_WORDS
from sayso.text import label

MAX_DEPTH = 4
MAX_SUBJECTS = 300
"""The most arguments, and parts of arguments, that are offered. Any other can be given by its name."""
_KINDS = {"string": "text", "number": "number", "integer": "number", "boolean": "boolean", "array": "list"}


@dataclass(frozen=True)
class Subject:
    path: Path
    label: str
    kind: str
    """text, shell, number, boolean, choice, list, object, origin, groups, name, or "" if it is not known."""
    heading: str = "Arguments"
    choices: tuple[tuple[Any, str], ...] = ()
    """Each value that it can have, with its words."""
    may_be_missing: bool = False
    """It may be absent or null."""
    may_be_absent: bool = False
    """It may be absent, and then has no origin. A null has one, such as the tool's default."""
    may_be_negative: bool = True
    is_whole: bool = False
    description: str = ""
    is_named: bool = False
    """The person types its name, which completes the path."""

    @property
    def key(self) -> str:
        """Its value in a form. It does not depend on the other subjects, which change with the tools."""
        return json.dumps([[part.value] if isinstance(part, Each) else part for part in self.path])

    def named(self, name: str) -> "Subject":
        names = name.split(".") if self.path in (("args",), ("run", "context")) else [name]
        return replace(self, path=(*self.path, *map(str.strip, names)))


def subjects_for(tools: Sequence[KnownTool], groups: Sequence[str]) -> list[Subject]:
    """Return the subjects for a policy that covers these tools, in the order in which they are offered."""
    found: dict[Path, list[Subject]] = defaultdict(list)
    for tool in tools:
        for subject in islice(_within(("args",), [tool.schema], tool.schema, False), MAX_SUBJECTS):
            found[subject.path].append(subject)
    arguments = [_merged(each, len(tools)) for each in islice(found.values(), MAX_SUBJECTS)]
    origin = Subject(
        ("origin",),
        "Where another argument came from…",
        "origin",
        "Where an argument came from",
        tuple((name, words[0].upper() + words[1:]) for name, words in ORIGIN_WORDS.items()),
    )
    origins = [
        replace(
            origin,
            path=("origin", each.path[1]),
            label=f"Where “{each.label}” came from",
            may_be_missing=each.may_be_absent,
        )
        for each in arguments
        if len(each.path) == 2
    ]
    named = Subject(("args",), "Another argument…", "", may_be_missing=True, is_named=True)
    return [
        *(each for each in arguments if each.kind != "object" or each.may_be_missing),
        named,
        *origins,
        replace(origin, may_be_missing=True, is_named=True),
        Subject(("requester", "groups"), "The requester’s groups", "groups", "The run", tuple((g, g) for g in groups)),
        Subject(("requester", "name"), "The requester’s username", "name", "The run"),
        Subject(("tool", "reversible"), "The action can be undone", "boolean", "The run", _YES_NO),
        replace(named, path=("run", "context"), label="A value in the run’s context…", heading="The run"),
        replace(named, path=("run", "labels"), label="A label of the run…", kind="text", heading="The run"),
    ]


_YES_NO = ((True, "Yes"), (False, "No"))


def _within(path: Path, parts: list[Any], root: dict[str, Any], may_be_missing: bool) -> Iterator[Subject]:
    """Yield a subject for each property of an object, and then for whatever is inside those."""
    shapes = [each for each in alternatives(parts, root) if isinstance(each.get("properties"), dict)]
    inside = []
    for name in dict.fromkeys(name for shape in shapes for name in shape["properties"]):
        declared = [shape["properties"].get(name) for shape in shapes]
        has_default = all(isinstance(each, dict) and each.get("default") is not None for each in declared)
        is_sure = has_default or all(name in shape.get("required", ()) for shape in shapes)
        subject = _subject((*path, name), alternatives(declared, root), may_be_missing or not is_sure)
        gets_null = all(isinstance(each, dict) and "default" in each for each in declared)
        gets_null = gets_null and "null" in types(alternatives(declared, root))
        subject = replace(subject, may_be_absent=not (is_sure or gets_null))
        inside.append((subject, declared))
        yield subject
    for subject, declared in inside if len(path) < MAX_DEPTH else ():
        yield from _within(subject.path, declared, root, subject.may_be_missing)
        if subject.kind == "list" and not any(isinstance(part, Each) for part in path):
            items = [option.get("items") for option in alternatives(declared, root)]
            for each in Each:
                item = _subject((*subject.path, each), alternatives(items, root), subject.may_be_missing)
                yield from [item] if item.kind != "object" else _within(item.path, items, root, item.may_be_missing)


def _subject(path: Path, options: list[dict[str, Any]], may_be_missing: bool) -> Subject:
    named = types(options)
    kinds = {_KINDS.get(each, each) for each in named - {"null"}}
    listed = [value for each in options for value in each.get("enum", [each["const"]] if "const" in each else [])]
    is_closed = all("enum" in each or "const" in each or each.get("type", "null") == "null" for each in options)
    choices: tuple[tuple[Any, str], ...] = tuple(
        (value if isinstance(value, str) else Decimal(str(value)), str(value))
        for value in listed
        if isinstance(value, str | int | float) and not isinstance(value, bool) and value != ""
    )
    kind = "number" if kinds == {"number", "text"} else next(iter(kinds)) if len(kinds) == 1 else ""
    if kind == "boolean":
        choices = _YES_NO
    elif choices and is_closed and kind != "number":
        kind = "choice"
    else:
        kind, choices = "shell" if kind == "text" and names_a_line(str(path[-1])) else kind, ()
    lowest = [each[key] for each in options for key in ("minimum", "exclusiveMinimum") if key in each]
    return Subject(
        path,
        " › ".join(_WORDS[part] if isinstance(part, Each) else label(part) for part in path[1:]),
        kind,
        choices=tuple(dict.fromkeys(choices)),
        may_be_missing=may_be_missing or "null" in named or None in listed or not (named or listed),
        may_be_negative=not any(bound >= 0 for bound in lowest),
        is_whole=named - {"null"} == {"integer"},
        description=next((str(each["description"]) for each in options if "description" in each), ""),
    )


_WORDS = {Each.EVERY: "every item", Each.SOME: "at least one item"}


def _merged(alike: list[Subject], tools: int) -> Subject:
    """Return one subject for an argument that several tools have. It is missing in a call to any of the others."""
    kinds = {each.kind for each in alike}
    kind = alike[0].kind if len(kinds) == 1 else "text" if kinds == {"text", "choice"} else ""
    return replace(
        alike[0],
        kind=kind,
        choices=tuple(dict.fromkeys(choice for each in alike for choice in each.choices if len(kinds) == 1)),
        may_be_missing=len(alike) < tools or any(each.may_be_missing for each in alike),
        may_be_absent=len(alike) < tools or any(each.may_be_absent for each in alike),
        may_be_negative=any(each.may_be_negative for each in alike),
        is_whole=all(each.is_whole for each in alike),
    )
