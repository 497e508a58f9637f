"""Writes a list of clauses as CEL, and reads such a condition back from the parser's tree.

Each comparison is one template, which is filled in to write it and matched against a tree to read it.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from typing import Any

from approvals.policies.conditions.library import InvalidCondition
from approvals.policies.conditions.syntax import Node, tree


class Each(Enum):
    """In a path, the items of a list. The value is the name of CEL's macro."""

    EVERY = "all"
    SOME = "exists"


Path = tuple[str | Each, ...]


@dataclass(frozen=True)
class Clause:
    """One test of one value, such as that `args.amount` is less than 20."""

    subject: Path
    comparison: str
    """A key of `TEMPLATES`, or `given` or `not_given`."""
    value: Any = None
    """A text, a decimal, a boolean, or a tuple of them."""
    if_missing: bool | None = None
    """Whether it holds when the subject is absent or null. With None the subject is taken to be there."""
    ignores_case: bool = False
    from_zero: bool = False
    """It does not hold for a negative number."""


@dataclass(frozen=True)
class Condition:
    clauses: tuple[Clause, ...]
    needs_all: bool = True


# S is the subject, and V is the value.
TEMPLATES = {
    "is": "S == V",
    "is_not": "S != V",
    "under": "S < V",
    "at_most": "S <= V",
    "over": "S > V",
    "at_least": "S >= V",
    "one_of": "S in V",
    "none_of": "!(S in V)",
    "starts": "S.startsWith(V)",
    "not_starts": "!S.startsWith(V)",
    "ends": "S.endsWith(V)",
    "not_ends": "!S.endsWith(V)",
    "contains": "S.contains(V)",
    "not_contains": "!S.contains(V)",
    "only_at": "S.lowerAscii().matches(V)",
    "not_only_at": "!S.lowerAscii().matches(V)",
    "some_at": "S.lowerAscii().matches(V)",
    "none_at": "!S.lowerAscii().matches(V)",
    "includes": "V in S",
    "excludes": "!(V in S)",
    "more_items": "size(S) > V",
    "at_most_items": "size(S) <= V",
    "runs_only": "commands(S).all(c, c[0] in V)",
    "runs_some": "commands(S).exists(c, c[0] in V)",
}
TAKES_LIST = ("one_of", "none_of", "runs_only", "runs_some")
UPPER_BOUNDS, LOWER_BOUNDS = ("under", "at_most"), ("over", "at_least")
DOMAIN = re.compile(r"[a-z0-9-]+(?:\.[a-z0-9-]+)+")
# What stands before and after the domain. One text may hold several addresses, so its ending proves nothing.
_ONLY_AT, _SOME_AT = (r"^(\s*[\w.+'-]+@", r"\s*([,;]|$))+$"), ("@", r"\.?($|[^\w.-])")
AROUND_DOMAIN = {"only_at": _ONLY_AT, "not_only_at": _ONLY_AT, "some_at": _SOME_AT, "none_at": _SOME_AT}
_ITEM = "item"
_RESERVED = {
    "as", "break", "const", "continue", "else", "false", "for", "function", "if", "import", "in", "let", "loop",
    "namespace", "null", "package", "return", "true", "var", "void", "while",
}  # fmt: skip


def write(condition: Condition) -> str:
    """Return a condition as CEL, or "" if it has no clauses."""
    written = [_write(clause) for clause in condition.clauses]
    if len(written) == 1:
        return written[0][0]
    return (" && " if condition.needs_all else " || ").join(f"({text})" if joiner else text for text, joiner in written)


def _write(clause: Clause) -> tuple[str, str]:
    """Return a clause as CEL, and the operator that joins its parts if it has several."""
    each = next((part for part in clause.subject if isinstance(part, Each)), None)
    path = clause.subject[: clause.subject.index(each)] if each else clause.subject
    subject, joiner = reference(path), ""
    if each:
        inner = replace(clause, subject=(_ITEM, *clause.subject[len(path) + 1 :]))
        test = f"{subject}.{each.value}({_ITEM}, {_write(inner)[0]})"
    elif clause.comparison not in TEMPLATES:
        return _joined(_guards(path, is_there=clause.comparison == "given"), clause.comparison == "given")
    else:
        value = clause.value
        if around := AROUND_DOMAIN.get(clause.comparison):
            value = value.replace(".", r"\.").join(around)
        filling = {"S": subject + ".lowerAscii()" * clause.ignores_case, "V": _literal(value)}
        test = re.sub(r"\b[SV]\b", lambda found: filling[found[0]], TEMPLATES[clause.comparison])
        if clause.from_zero:  # With the 0 first, it cannot be mistaken for a clause of its own.
            test, joiner = f"0 <= {subject} && {test}", "&&"
    if clause.if_missing is None:
        return test, joiner
    test = f"({test})" if joiner and clause.if_missing else test
    return _joined([*_guards(path, is_there=not clause.if_missing), test], not clause.if_missing)


def _joined(parts: list[str], needs_all: bool) -> tuple[str, str]:
    joiner = "&&" if needs_all else "||"
    return f" {joiner} ".join(parts), joiner if len(parts) > 1 else ""


def _guards(path: Path, *, is_there: bool) -> list[str]:
    """Return the tests that all hold if a value is there, or those of which one holds if it is not."""
    guards = [f"{_ITEM} {'!=' if is_there else '=='} null"] if path[0] == _ITEM else []
    for end in range(3 if path[0] == "run" else 2, len(path) + 1):
        name, whole = str(path[end - 1]), reference(path[:end])
        has = f"has({whole})" if _is_plain(name) else f"({_literal(name)} in {reference(path[: end - 1])})"
        guards += [has, f"{whole} != null"] if is_there else [f"!{has}", f"{whole} == null"]
    return guards


def reference(path: Path) -> str:
    """Return a path with no `Each` as CEL, such as `args.order["ship-to"]`."""
    first, *rest = map(str, path)
    return first + "".join(f".{name}" if _is_plain(name) else f"[{_literal(name)}]" for name in rest)


def _is_plain(name: str) -> bool:
    return name.isascii() and name.isidentifier() and name not in _RESERVED


def _literal(value: Any) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(_literal, value))}]"
    if isinstance(value, Decimal):
        return str(int(value)) if value == int(value) else f"{value:f}"
    written = json.dumps(value, ensure_ascii=False)
    return "".join(each if each.isprintable() else f"\\U{ord(each):08x}" for each in written)


@lru_cache(maxsize=4096)
def read(source: str) -> Condition | None:
    """Return the clauses of a condition, or None if it has a part that `write` could not have written."""
    if not source.strip():
        return Condition(())
    try:
        root = tree(source)
    except InvalidCondition:
        return None
    if clause := clause_in(root):
        return Condition((clause,))
    operator = "_||_" if _is_call(root, "_||_") else "_&&_"
    found = list(_clauses(root, operator))
    return Condition(tuple(filter(None, found)), operator == "_&&_") if all(found) else None


def _clauses(node: Node, operator: str) -> Iterator[Clause | None]:
    if (clause := clause_in(node)) or not _is_call(node, operator):
        yield clause
    else:
        for part in node.parts:
            yield from _clauses(part, operator)


def clause_in(node: Node) -> Clause | None:
    """Return the one clause that a tree is, if it is one."""
    if clause := _test(node):
        return clause
    if not (is_there := _is_call(node, "_&&_")) and not _is_call(node, "_||_"):
        return None
    parts = _operands(node, node.value)
    for at, part in enumerate(parts):  # The guards end with a comparison of the whole path with null.
        path = _path(part.parts[0]) if _is_call(part, "_!=_" if is_there else "_==_") else ()
        if not path or part.parts[1] != Node("literal"):
            continue
        try:
            if parts[: at + 1] != [tree(guard) for guard in _guards(path, is_there=is_there)]:
                continue
        except InvalidCondition:
            return None
        rest = parts[at + 1 :]
        if not rest:
            return Clause(path, "given" if is_there else "not_given")
        clause = _test(rest[0] if len(rest) == 1 else Node("call", node.value, tuple(rest)), not is_there)
        if clause and clause.subject[: len(path)] == path:
            beyond = clause.subject[len(path) :]
            if not beyond or isinstance(beyond[0], Each):
                return replace(clause, if_missing=not is_there)
    return None


def _test(node: Node, if_missing: bool | None = None) -> Clause | None:
    """Read what stands after the guards. Those inside a loop must agree with the ones before it."""
    for each in Each:
        if (found := _match(f"S.{each.value}({_ITEM}, V)", node)) and (path := _path(found["S"])):
            inner = clause_in(found["V"])
            if inner and inner.subject[0] == _ITEM and inner.comparison in TEMPLATES and inner.if_missing is if_missing:
                return replace(inner, subject=(*path, each, *inner.subject[1:]))
            return None
    if found := _match("0 <= S && V", node):
        bound = _test(found["V"])
        is_bound = bound and bound.comparison in UPPER_BOUNDS and bound.subject == _path(found["S"])
        return replace(bound, from_zero=True) if bound and is_bound and not bound.from_zero else None
    for comparison, template in TEMPLATES.items():
        if (found := _match(template, node)) and (value := _value(found["V"], comparison)) is not None:
            lowered = _match("S.lowerAscii()", found["S"])
            if path := _path((lowered or found)["S"]):
                return Clause(path, comparison, value, ignores_case=bool(lowered))
    return None


def _value(node: Node, comparison: str) -> Any:
    if comparison in TAKES_LIST:
        items = tuple(_value(part, "is") for part in node.parts) if node.kind == "list" else ()
        return items if items and None not in items else None
    if node.kind != "literal" or not isinstance(node.value, str | Decimal | bool):
        return None
    if around := AROUND_DOMAIN.get(comparison):
        domain = str(node.value).removeprefix(around[0]).removesuffix(around[1]).replace(r"\.", ".")
        return domain if DOMAIN.fullmatch(domain) and domain.replace(".", r"\.").join(around) == node.value else None
    return node.value


def _match(template: str, node: Node) -> dict[str, Node] | None:
    """Return the parts of a tree that stand where a template has S and V, or None if it has another shape."""
    found: dict[str, Node] = {}

    def fits(pattern: Node, node: Node) -> bool:
        if pattern.kind == "name" and pattern.value in ("S", "V"):
            found[pattern.value] = node
            return True
        is_alike = (pattern.kind, pattern.value, len(pattern.parts)) == (node.kind, node.value, len(node.parts))
        return is_alike and type(pattern.value) is type(node.value) and all(map(fits, pattern.parts, node.parts))

    return found if fits(tree(template), node) else None


def _path(node: Node) -> tuple[str, ...]:
    return () if any(part.kind == "has" for part in node.walk()) else node.path


def _operands(node: Node, operator: str) -> list[Node]:
    return [each for part in node.parts for each in _operands(part, operator)] if _is_call(node, operator) else [node]


def _is_call(node: Node, operator: str) -> bool:
    return node.kind == "call" and node.value == operator


def implies(narrower: str | None, wider: str | None) -> bool:
    """Check whether one condition plainly holds whenever another does, as "over 100" does whenever "over 500" does."""
    given, needed = read(narrower or ""), read(wider or "")
    if not (given and needed and given.clauses):
        return False
    enough, always = all if needed.needs_all else any, any if given.needs_all else all
    return enough(always(_implies(each, other) for each in given.clauses) for other in needed.clauses)


def _implies(given: Clause, needed: Clause) -> bool:
    if replace(given, comparison=needed.comparison, value=needed.value, from_zero=needed.from_zero) != needed:
        return False
    if not (isinstance(given.value, Decimal) and isinstance(needed.value, Decimal)) or given == needed:
        return given == needed
    if {given.comparison, needed.comparison} <= set(LOWER_BOUNDS):
        return given.value > needed.value
    is_upper = {given.comparison, needed.comparison} <= set(UPPER_BOUNDS)
    return is_upper and given.value < needed.value and given.from_zero >= needed.from_zero
