"""Warnings about rules that are valid but probably do not do what their author means."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from fnmatch import fnmatchcase

from approvals.policies.bounds import open_below
from approvals.policies.catalogue import Catalogue, KnownTool
from approvals.policies.conditions.library import BadCondition
from approvals.policies.conditions.slips import slip_in
from approvals.policies.conditions.syntax import Node, tree
from approvals.policies.rules import Rule, Then
from sayso.errors import suggest
from sayso.words import counted, first_of

_COMPARISONS = ("_==_", "_!=_", "_<_", "_<=_", "_>_", "_>=_", "@in")
_LITERALS = {Decimal: "number", str: "text", bool: "true or false"}


def cautions(rule: Rule, earlier: Sequence[Rule], known: Catalogue) -> list[str]:
    tools = known.tools_for(rule.tools)
    found = [*shadowed(rule, earlier), *_unmatched(rule, known), *_arguments(rule, tools), *_people(rule, known)]
    found += [*_slips(rule), *_negatives(rule, earlier, tools)]
    unchecked = rule.then is Then.ALLOW and rule.when in (None, "true") and not rule.limit
    if unchecked and (final := [tool.name for tool in tools if tool.irreversible]):
        found.append(f"It lets {first_of(final, 5)} run with no condition or limit, and that cannot be undone.")
    return list(dict.fromkeys(found))


def all_cautions(rules: Sequence[Rule], known: Catalogue) -> list[tuple[Rule, str]]:
    return [(rule, caution) for at, rule in enumerate(rules) for caution in cautions(rule, rules[:at], known)]


def shadowed(rule: Rule, earlier: Sequence[Rule]) -> Iterator[str]:
    for other in earlier:
        takes_all = not other.limit and other.when in (None, "true", rule.when)
        if takes_all and _includes(other.tools, rule.tools) and _includes(other.agents, rule.agents):
            reached_if_tainted = other.then is Then.ALLOW and not other.allow_tainted
            if reached_if_tainted and rule.allow_tainted:
                continue
            how = "reached only in runs that have read untrusted text" if reached_if_tainted else "never reached"
            yield f"It is {how}: “{other.name}” comes first and takes the same calls. Change their order."
            return


def _includes(wider: tuple[str, ...], narrower: tuple[str, ...]) -> bool:
    """A glob whose only wildcard is * includes any glob whose own text it matches."""
    return not wider or all(
        any(
            glob == other or (fnmatchcase(glob, other) and not (set(other) & set("?[") and set(glob) & set("*?[")))
            for other in wider
        )
        for glob in narrower or ("*",)
    )


def _unmatched(rule: Rule, known: Catalogue) -> Iterator[str]:
    """Until a worker has published something, nothing can be said."""
    for what, globs, names in (
        ("tool", rule.tools, [t.name for t in known.tools]),
        ("agent", rule.agents, known.agents),
    ):
        for glob in globs:
            if names and not any(fnmatchcase(name, glob) for name in names):
                yield f"No {what} matches {glob!r}. {suggest(glob, names)}"


def _arguments(rule: Rule, tools: list[KnownTool]) -> Iterator[str]:
    nodes = _nodes(rule.when, *((rule.limit.sum, rule.limit.per) if rule.limit else ()))
    read = [(node.kind == "has", node.path[1]) for node in nodes if len(node.path) == 2 and node.path[0] == "args"]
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
    """Such a condition can no longer be saved, but one that an earlier release saved stays in force."""
    if rule.when and _nodes(rule.when) and (slip := slip_in(rule.when)):
        yield f"Its condition does not mean what it seems to. {slip}"


def _negatives(rule: Rule, earlier: Sequence[Rule], tools: list[KnownTool]) -> Iterator[str]:
    changing = [tool for tool in tools if tool.effect != "read"]
    if rule.then is not Then.ALLOW or (tools and not changing):
        return
    stopping = [
        other.when
        for other in earlier
        if other.then is not Then.ALLOW and _includes(other.tools, rule.tools) and _includes(other.agents, rule.agents)
    ]
    summed = _roots(rule.limit.sum if rule.limit else None)  # A limit refuses a negative amount by itself.
    for path in open_below(next(iter(_roots(rule.when)), None), _roots(*stopping), changing):
        if path not in [node.path for node in summed]:
            name = ".".join(path)
            yield f"It also allows a negative {name}, of any size. Add {name} > 0 to its condition."


def _roots(*sources: str | None) -> list[Node]:
    return [nodes[0] for source in sources if (nodes := _nodes(source))]


def _nodes(*sources: str | None) -> list[Node]:
    try:
        return [node for source in sources if source for node in tree(source).walk()]
    except BadCondition:
        return []


def _people(rule: Rule, known: Catalogue) -> Iterator[str]:
    able = sum(1 for person in known.approvers if not rule.approvers or person.groups & set(rule.approvers))
    if rule.then is Then.ASK and able < rule.quorum:
        who = "nobody" if not able else f"only {counted(able, 'person', 'people')}"
        where = f" in {' or '.join(rule.approvers)}" if rule.approvers else ""
        yield f"It needs {rule.quorum} to approve, and {who}{where} may. Add approvers with `sayso user`."
