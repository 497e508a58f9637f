"""Warns about policies that are valid but probably do not do what their author means."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from fnmatch import fnmatchcase
from typing import Any

from django.conf import settings

from approvals.policies.catalogue import Catalogue, KnownTool
from approvals.policies.conditions.clauses import implies
from approvals.policies.conditions.library import InvalidCondition
from approvals.policies.conditions.syntax import ORDERINGS, Node, explain_slip, tree
from approvals.policies.conditions.values import alternatives, types
from approvals.policies.rules import Rule, Then
from approvals.policies.shell_cautions import shell_cautions
from people.signin.relying_party import unsuitable_address
from sayso.builtin_tools import ASK_PERSON
from sayso.exceptions import suggest
from sayso.text import counted, first_of
from sayso.tools import NOT_WRITES

_COMPARISONS = ("_==_", "_!=_", "_<_", "_<=_", "_>_", "_>=_", "@in")
_LITERALS = {Decimal: "number", str: "text", bool: "true or false"}


def cautions(rule: Rule, earlier: Sequence[Rule], known: Catalogue | None) -> list[str]:
    """Return the warnings about one rule, given the rules above it and what exists, if there is a database to say."""
    tools = known.tools_for(rule.tools) if known else []
    found = [] if rule.is_only_for_questions else list(shadowed(rule, earlier))
    if known:
        found += [*_unmatched(rule, known), *_arguments(rule, tools), *_people(rule, known), *_signers(rule, known)]
    if known and rule.decide_from and not settings.SAYSO_SLACK_BOT_TOKEN:
        found.append("Slack is not set up here, so nothing is sent there until it is.")
    found += [*_slips(rule), *_origins(rule), *_negatives(rule, earlier, tools)]
    if rule.then is Then.ALLOW:
        found += [caution for root in _roots(rule.when) for caution in shell_cautions(root)]
    unchecked = rule.then is Then.ALLOW and rule.when in (None, "true") and not rule.limit
    if unchecked and (final := [tool.name for tool in tools if tool.irreversible]):
        found.append(f"It lets {first_of(final, 5)} run with no condition or limit, and that cannot be undone.")
    elif unchecked and not known and (not rule.tools or "*" in rule.tools):
        found.append("It lets every tool run with no condition or limit.")
    return list(dict.fromkeys(found))


def all_cautions(rules: Sequence[Rule], known: Catalogue | None) -> list[tuple[Rule, str]]:
    return [(rule, caution) for at, rule in enumerate(rules) for caution in cautions(rule, rules[:at], known)]


def shadowed(rule: Rule, earlier: Sequence[Rule]) -> Iterator[str]:
    """Yield a warning if an earlier rule takes every call that this one would."""
    for other in earlier:
        is_wider = not other.limit and _includes(other.tools, rule.tools) and _includes(other.agents, rule.agents)
        if is_wider and (other.when in (None, "true", rule.when) or implies(rule.when, other.when)):
            reached_if_tainted = other.then is Then.ALLOW and not other.allow_tainted
            if reached_if_tainted and rule.allow_tainted:
                continue
            how = "reached only in runs that have read untrusted text" if reached_if_tainted else "never reached"
            yield f"It is {how}: “{other.name}” comes first and takes the same calls. Change their order."
            return


def _includes(wider: tuple[str, ...], narrower: tuple[str, ...]) -> bool:
    """Check whether `wider` matches all that `narrower` does.

    A glob whose only wildcard is * includes any glob whose own text it matches.
    """
    return not wider or all(
        any(
            glob == other or (fnmatchcase(glob, other) and not (set(other) & set("?[") and set(glob) & set("*?[")))
            for other in wider
        )
        for glob in narrower or ("*",)
    )


def _unmatched(rule: Rule, known: Catalogue) -> Iterator[str]:
    """Yield a warning for each glob that matches no name. There is none until a worker has published something."""
    for what, globs, names in (
        (
            "tool",
            [each for each in rule.tools if not (rule.takes_questions and each == ASK_PERSON)],
            [t.name for t in known.tools],
        ),
        ("agent", rule.agents, known.agents),
    ):
        for glob in globs:
            if names and not any(fnmatchcase(name, glob) for name in names):
                yield f"No {what} matches {glob!r}. {suggest(glob, names)}"


def _arguments(rule: Rule, tools: list[KnownTool]) -> Iterator[str]:
    nodes = _nodes(rule.when, *((rule.limit.sum, rule.limit.per) if rule.limit else ()))
    read = [(node.kind == "has", node.path[1]) for node in nodes if node.path[:-1] in (("args",), ("origin",))]
    tested = [node.parts for node in nodes if node.kind == "call" and node.value == "@in"]
    read += [
        (True, key.value)
        for key, holder in tested
        if holder.path == ("args",) and isinstance(key.value, str) and key.kind == "literal"
    ]
    optional = {name for guarded, name in read if guarded} | set(rule.editable or ())
    for name in dict.fromkeys([name for _, name in read] + list(rule.editable or ())):
        lacking = [tool.name for tool in tools if tool.lacks(name)]
        missing = f"There is no argument {name!r} in {first_of(lacking, 5)}."
        if lacking and len(lacking) == len(tools):
            others = {other for tool in tools for other in tool.arguments}
            yield f"{missing} {suggest(name, others)}" if others else missing
        elif lacking and name not in optional:
            yield f"{missing} Name fewer tools, or test has(args.{name}) first."
    for node in nodes:
        if node.kind == "call" and node.value in _COMPARISONS:
            yield from _mismatches(node.parts[0], node.parts[1], tools)
            if node.value != "@in":
                yield from _mismatches(node.parts[1], node.parts[0], tools)


def _mismatches(subject: Node, other: Node, tools: list[KnownTool]) -> Iterator[str]:
    if len(subject.path) != 2 or subject.path[0] != "args" or subject.kind == "has":
        return
    for literal in other.parts if other.kind == "list" else (other,):
        written = _LITERALS.get(type(literal.value)) if literal.kind == "literal" else None
        for argument in (tool.arguments.get(subject.path[1]) for tool in tools):
            if written and argument and argument.kind in _LITERALS.values() and argument.kind != written:
                kinds = f"{argument.reference} ({argument.kind}) with {literal.value!s} ({written})"
                yield f"It compares {kinds}, which can never be evaluated."


def _slips(rule: Rule) -> Iterator[str]:
    """Warn of a slip in a condition. It can no longer be saved, but one that an earlier release saved is in force."""
    if rule.when and _nodes(rule.when) and (slip := explain_slip(rule.when)):
        yield f"Its condition does not mean what it seems to. {slip}"


def _origins(rule: Rule) -> Iterator[str]:
    nodes = _nodes(rule.when)
    if not any(node.path[:1] == ("origin",) for node in nodes):
        return
    if rule.then is Then.ALLOW and not rule.allow_tainted:
        yield (
            "It is skipped once the run has read untrusted text, wherever the values came from. If its condition is "
            "enough even then, set allow_tainted, which in the editor is the box “Allow changes even after…”."
        )
    named = {node.value for node in nodes if node.kind == "literal"}
    if "untrusted" in named and "nowhere" not in named:
        yield (
            "An outsider can have the agent respell a value, which then comes from “nowhere” and is not “untrusted”. "
            "List the origins that you trust instead."
        )


def _negatives(rule: Rule, earlier: Sequence[Rule], tools: list[KnownTool]) -> Iterator[str]:
    changing = [tool for tool in tools if tool.effect not in NOT_WRITES]
    if rule.then is not Then.ALLOW or (tools and not changing):
        return
    stopping = [
        other.when
        for other in earlier
        if other.then is not Then.ALLOW and _includes(other.tools, rule.tools) and _includes(other.agents, rule.agents)
    ]
    summed = _roots(rule.limit.sum if rule.limit else None)  # A limit refuses a negative amount by itself.
    for path in unbounded_below(next(iter(_roots(rule.when)), None), _roots(*stopping), changing):
        if path not in [node.path for node in summed]:
            name = ".".join(path)
            yield f"It also allows a negative {name}, of any size. Add {name} > 0 to its condition."


def _roots(*sources: str | None) -> list[Node]:
    return [nodes[0] for source in sources if (nodes := _nodes(source))]


def _nodes(*sources: str | None) -> list[Node]:
    try:
        return [node for source in sources if source for node in tree(source).walk()]
    except InvalidCondition:
        return []


def _people(rule: Rule, known: Catalogue) -> Iterator[str]:
    able = sum(1 for person in known.approvers if not rule.approvers or person.groups & set(rule.approvers))
    if rule.then is Then.ASK and able < rule.quorum:
        who = "nobody" if not able else f"only {counted(able, 'person', 'people')}"
        where = f" in {' or '.join(rule.approvers)}" if rule.approvers else ""
        yield f"It needs {rule.quorum} to approve, and {who}{where} may. Add approvers on the People page."


def _signers(rule: Rule, known: Catalogue) -> Iterator[str]:
    if not rule.confirm:
        return
    asked = {person.name for person in known.approvers if not rule.approvers or person.groups & set(rule.approvers)}
    if problem := unsuitable_address():
        yield f"Nobody can sign its approvals. {problem} Change SAYSO_PUBLIC_URL."
    elif (able := len(asked & known.signers)) < rule.quorum:
        who = f"only {able} of those who may approve" if able else "nobody who may approve"
        yield f"It needs {rule.quorum} to sign, and {who} has a passkey. People add one under My account."
    if rule.decide_from:
        yield "It must be signed with a passkey, so it cannot be approved in Slack. The message there links to it."


# Amounts that an `allow` bounds from above only, so that it also lets negative ones through.

Path = tuple[str, ...]
_ITEM = "[]"
"""In a path, any item of a list."""


def unbounded_below(allowing: Node | None, stopping: Sequence[Node], tools: Sequence[KnownTool]) -> Iterator[Path]:
    """Yield the path of each amount that is allowed however negative it is.

    The conditions are worked out with the amount far below zero and then far above it, and all else unknown.
    `stopping` are the conditions of earlier rules that take calls away.
    """
    conditions = [*stopping, *([allowing] if allowing else [])]
    for written, whole in dict.fromkeys(found for each in conditions for found in _compared(each, {})):
        passes = [
            not any(_holds(each, written, is_high) for each in stopping)
            and (allowing is None or _holds(allowing, written, is_high) is not False)
            for is_high in (False, True)
        ]
        if passes == [True, False] and (not tools or any(_may_be_negative(whole, tool.schema) for tool in tools)):
            yield written


def _compared(node: Node, items: dict[str, Path]) -> Iterator[tuple[Path, Path]]:
    """Yield each argument that is compared by size, as it is written and as a path from `args`."""

    def from_args(path: Path) -> Path:
        return (*items[path[0]], *path[1:]) if path and path[0] in items else path

    if node.kind == "loop":
        items = items | {node.value[0]: (*from_args(node.parts[0].path), _ITEM)}
    if node.kind == "call" and node.value in ORDERINGS and not any(map(_is_text, node.parts)):
        yield from ((part.path, whole) for part in node.parts if (whole := from_args(part.path))[:1] == ("args",))
    for part in node.parts:
        yield from _compared(part, items)


def _is_text(node: Node) -> bool:
    return node.kind == "literal" and not isinstance(node.value, Decimal)


def _holds(node: Node, amount: Path, is_high: bool) -> bool | None:
    """Return whether a condition holds for a very high or very low amount, or None if it depends on something else."""
    if node.kind == "loop":
        return _holds(node.parts[3], amount, is_high)
    if node.kind == "has" and node.path == amount[: len(node.path)]:
        return True
    if node.kind != "call":
        return None
    if node.value in ("_&&_", "_||_"):
        results, settles = [_holds(part, amount, is_high) for part in node.parts], node.value == "_||_"
        return settles if settles in results else None if None in results else not settles
    if node.value == "!_":
        return None if (inner := _holds(node.parts[0], amount, is_high)) is None else not inner
    sides = [part.path == amount for part in node.parts]
    if node.value in ORDERINGS and any(sides):
        return (">" in node.value) == (is_high == sides[0])
    return {"_==_": False, "@in": False, "_!=_": True}.get(node.value) if any(sides) else None


def _may_be_negative(path: Path, schema: dict[str, Any]) -> bool:
    options = alternatives([schema], schema)
    for name in path[1:]:
        parts = [each.get("items") if name == _ITEM else each.get("properties", {}).get(name) for each in options]
        options = alternatives(parts, schema)
    lowest = [each[key] for each in options for key in ("minimum", "exclusiveMinimum") if key in each]
    return bool(types(options) & {"number", "integer"}) and not any(bound >= 0 for bound in lowest)
