"""Puts a rule into plain words, for people who do not read conditions."""

from collections.abc import Iterable
from decimal import Decimal
from typing import Any

from approvals.policies.conditions.clauses import AROUND_DOMAIN, Clause, Each, clause_in
from approvals.policies.conditions.library import InvalidCondition
from approvals.policies.conditions.syntax import Node, tree
from approvals.policies.options import describe_duration
from approvals.policies.rules import Limit, OnTimeout, Rule, Then
from sayso.builtin_tools import ASK_PERSON
from sayso.text import counted

# Each with its opposite.
_RELATIONS = {
    "_==_": ("is", "is not"),
    "_!=_": ("is not", "is"),
    "_<_": ("is less than", "is at least"),
    "_<=_": ("is at most", "is more than"),
    "_>_": ("is more than", "is at most"),
    "_>=_": ("is at least", "is less than"),
    "@in": ("is one of", "is not one of"),
    "startsWith": ("starts with", "does not start with"),
    "endsWith": ("ends with", "does not end with"),
    "contains": ("contains", "does not contain"),
    "matches": ("fits the pattern", "does not fit the pattern"),
}
COMPARISON_WORDS = {
    "under": "is less than",
    "at_most": "is at most",
    "over": "is more than",
    "at_least": "is at least",
    "is": "is",
    "is_not": "is not",
    "one_of": "is one of",
    "none_of": "is not one of",
    "starts": "starts with",
    "not_starts": "does not start with",
    "ends": "ends with",
    "not_ends": "does not end with",
    "contains": "contains",
    "not_contains": "does not contain",
    "only_at": "has only addresses at",
    "not_only_at": "has anything but addresses at",
    "some_at": "has an address at",
    "none_at": "has no address at",
    "includes": "includes",
    "excludes": "does not include",
    "runs_only": "runs only the programs",
    "runs_some": "runs any of the programs",
    "given": "is given",
    "not_given": "is not given",
}
_SUBJECTS = {
    ("agent",): "the agent",
    ("tool", "name"): "the tool",
    ("tool", "effect"): "the tool’s effect",
    ("requester", "name"): "the requester",
    ("requester", "groups"): "the requester’s groups",
    ("run", "id"): "the run",
    ("run", "flags"): "the run’s flags",
}
ORIGIN_WORDS = {
    "request": "the request",
    "context": "the run’s context",
    "person": "a member of staff",
    "result": "a trusted tool’s result",
    "untrusted": "untrusted text",
    "default": "the tool’s default",
    "nowhere": "no known source",
}


class _NoPlainWords(Exception):
    """Part of a condition has no wording. It is then quoted whole, since half a translation could mislead."""


def sentence(rule: Rule) -> str:
    """Describe a whole rule in a sentence or a few."""
    if not rule.name:
        if rule.then is Then.ALLOW:
            return "With no policy that matches, a call that only reads, or keeps to its workspace, is allowed."
        return (
            "With no policy that matches, a call that may change something or send data out needs one approval from "
            "any approver."
        )
    if rule.is_only_for_questions:
        return _questions(rule)
    tools = [each for each in rule.tools if not (rule.takes_questions and each == ASK_PERSON)]
    what = _listed(map(_glob, tools), "or") if tools else "any tool"
    what += f" by {_listed(map(_glob, rule.agents), 'or')}" if rule.agents else ""
    what += f" when {_words(rule.when, claim=True)}" if rule.when else ""
    what += f", {_limit(rule.limit)}" if rule.limit else ""
    if rule.then is Then.DENY:
        return f"Deny {what}."
    if rule.then is Then.ALLOW:
        allowed = f"Allow {what}{', even after the run has read untrusted text' if rule.allow_tainted else ''}."
        return f"{allowed} It {_waits(rule.delay)}" if rule.delay else allowed
    if rule.approvers:
        who = f"{'someone' if rule.quorum == 1 else f'{rule.quorum} people'} in {_listed(rule.approvers, 'or')}"
    else:
        who = "any approver" if rule.quorum == 1 else f"any {rule.quorum} approvers"
    return " ".join([f"Ask {who} about {what}.", *_terms(rule)])


def _terms(rule: Rule) -> Iterable[str]:
    if not rule.self_approval:
        yield "The requester may not decide."
    if rule.confirm:
        yield "Whoever approves it must sign with a passkey."
    if rule.bulk:
        yield "It may be approved in bulk."
    if rule.decide_from:
        yield "It may be decided in Slack, so its effect, arguments and warnings are sent there."
    if rule.takes_questions:
        yield _questions(rule)
    if offer := rule.grants:
        more = f"{counted(offer.calls, 'more call')} like it in that conversation"
        yield f"Whoever approves it may also allow up to {more}, for up to {describe_duration(offer.time)}."
    if rule.editable is not None:
        yield f"Only {_listed(rule.editable, 'and')} may be edited." if rule.editable else "Nothing may be edited."
    for step in rule.escalate:
        yield f"After {describe_duration(step.after)}, {_listed(step.to, 'and')} may decide too."
    end = "the run is cancelled" if rule.on_timeout is OnTimeout.CANCEL else "it is rejected"
    yield f"With no answer in {describe_duration(rule.timeout)}, {end}."
    if rule.delay:
        yield f"Once approved, it {_waits(rule.delay)}"


def _questions(rule: Rule) -> str:
    whose = _listed(map(_glob, rule.agents), "or") if rule.agents else "any agent"
    return f"Questions from {whose} may be answered in Slack, so their words are sent there."


def _waits(delay: int) -> str:
    return f"waits {describe_duration(delay)} before it runs, and can be stopped meanwhile."


def _limit(limit: Limit) -> str:
    size = counted(limit.max, "call")
    if limit.sum:
        size = f"a total {_words(limit.sum).removeprefix('the ')} of {limit.max:,f}"
    per = f" per {_words(limit.per).removeprefix('the ').removeprefix('run’s ')}" if limit.per else ""
    return f"up to {size}{per} in {describe_duration(limit.window)}"


def _words(source: str, claim: bool = False) -> str:
    try:
        return _claim(tree(source)) if claim else _thing(tree(source))
    except (_NoPlainWords, InvalidCondition):
        return f"`{source}` holds" if claim else f"`{source}`"


def _claim(node: Node, negated: bool = False, inside: str = "") -> str:
    if not negated and (clause := clause_in(node)) and _has_parts(clause):
        return _clause(clause)
    operation = node.value if node.kind in ("call", "method") else ""
    if operation == "!_":
        return _claim(node.parts[0], not negated, inside)
    if operation in ("_&&_", "_||_"):
        word = "and" if (operation == "_&&_") != negated else "or"
        joined = f" {word} ".join(_claim(part, negated, word) for part in node.parts)
        return joined if inside in ("", word) else f"({joined})"
    if operation in ("_==_", "_!=_", "@in") and node.parts[0].path[:1] == ("origin",):
        return _origin_claim(*node.parts, negated=negated != (operation == "_!=_"))
    if operation in _RELATIONS and len(node.parts) == 2:
        return f"{_thing(node.parts[0])} {_RELATIONS[operation][negated]} {_thing(node.parts[1])}"
    if node.kind == "loop" and not negated:
        return _programs(node)
    if node.kind == "has":
        return f"{_subject(node.path)} is {'not given' if negated else 'given'}"
    if node.path == ("tool", "reversible"):
        return f"the action {'cannot' if negated else 'can'} be undone"
    return f"{_subject(node.path)} is {'false' if negated else 'true'}"


def _has_parts(clause: Clause) -> bool:
    """Check whether a clause takes several operations in CEL, which would read badly if worded one by one."""
    has_option = clause.if_missing is not None or clause.ignores_case or clause.from_zero
    is_over_list = any(isinstance(part, Each) for part in clause.subject)
    return has_option or is_over_list or clause.comparison in (*AROUND_DOMAIN, "given", "not_given")


def _clause(clause: Clause) -> str:
    path = tuple(part for part in clause.subject if isinstance(part, str))
    if len(path) == len(clause.subject):
        subject = _subject(("args", *path[1:]) if path[0] == "origin" else path)
    else:
        at, each = next((at, part) for at, part in enumerate(clause.subject) if isinstance(part, Each))
        if len(path) + 1 < len(clause.subject):
            raise _NoPlainWords
        subject = f"{'every' if each is Each.EVERY else 'at least one'} item in {_subject(path[:at])}"
        subject = f"{_subject(('args', *path[at:]))} of {subject}" if path[at:] else subject
    value = _as_node(clause.value)
    if path[0] == "origin" and clause.comparison in ("is", "is_not", "one_of", "none_of"):
        origin = Node("field", path[-1], (Node("name", "origin"),))
        words = _origin_claim(origin, value, negated=clause.comparison in ("is_not", "none_of"))
    elif clause.comparison in ("more_items", "at_most_items"):
        relation = COMPARISON_WORDS["over" if clause.comparison == "more_items" else "at_most"]
        words = f"the size of {subject} {relation} {_thing(value)}"
    else:
        words = f"{subject} {COMPARISON_WORDS[clause.comparison]}"
        words += "" if clause.value is None else f" {_thing(value)}"
    remarks = ["but not negative"] * clause.from_zero + ["in capitals or not"] * clause.ignores_case
    remarks += ["or is not given"] * bool(clause.if_missing)
    return f"{words} ({', '.join(remarks)})" if remarks else words


def _as_node(value: Any) -> Node:
    return Node("list", None, tuple(map(_as_node, value))) if isinstance(value, tuple) else Node("literal", value)


def _origin_claim(subject: Node, origins: Node, *, negated: bool) -> str:
    named = origins.parts if origins.kind == "list" else (origins,)
    if not named or any(each.kind != "literal" or each.value not in ORIGIN_WORDS for each in named):
        raise _NoPlainWords
    sources = _listed((ORIGIN_WORDS[each.value] for each in named), "or")
    return f"{_subject(('args', *subject.path[1:]))} {'does not come' if negated else 'comes'} from {sources}"


def _programs(loop: Node) -> str:
    """Word `commands(line).all(c, c[0] in [...])`, and the same with `exists` or `==`."""
    items, step = loop.parts[0], loop.parts[3]
    if (items.kind, items.value) != ("call", "commands") or step.value not in ("_&&_", "_||_"):
        raise _NoPlainWords
    test = step.parts[1]
    program = Node("call", "_[_]", (Node("name", loop.value[0]), Node("literal", Decimal(0))))
    if test.kind != "call" or test.value not in ("@in", "_==_") or test.parts[0] != program:
        raise _NoPlainWords
    which = "every" if step.value == "_&&_" else "some"
    return f"{which} program in {_thing(items.parts[0])} {_RELATIONS[test.value][0]} {_thing(test.parts[1])}"


def _thing(node: Node) -> str:
    match node.kind, node.value:
        case "literal", str(text):
            return f"“{text}”"
        case "literal", Decimal() as number:
            return f"{number:,f}" if 10_000 <= abs(number) < 10**15 else str(number)
        case "literal", None | True | False:
            return {None: "not set", True: "true", False: "false"}[node.value]
        case "list", _ if node.parts:
            return _listed(map(_thing, node.parts), "and")
        case "call" | "method", "size" if node.parts:
            return f"the size of {_thing(node.parts[0])}"
        case "has", _:
            raise _NoPlainWords
    return _subject(node.path)


def _subject(path: tuple[str, ...]) -> str:
    match [part.replace("_", " ") for part in path]:
        case ["args", "to" | "from" | "by" | "for" | "on" | "at" | "until" as name]:
            return f"the “{name}” field"
        case ["args", *names] if names:
            return "the " + "’s ".join(names)
        case ["run", "context", *names] if names:
            return "the run’s " + "’s ".join(names)
        case ["run", "labels", name]:
            return f"the run’s {name} label"
    if path in _SUBJECTS:
        return _SUBJECTS[path]
    raise _NoPlainWords


def _glob(glob: str) -> str:
    return f"anything named like {glob}" if set(glob) & set("*?[") else glob


def _listed(words: Iterable[str], conjunction: str) -> str:
    *first, last = words
    return f"{', '.join(first)} {conjunction} {last}" if first else last
