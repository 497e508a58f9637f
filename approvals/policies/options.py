"""A rule to and from the plain options that a file or a form holds. It checks that they fit together."""

from collections.abc import Collection
from typing import Any

from approvals.policies import durations, read
from approvals.policies.read import Mistake, Path, Reader
from approvals.policies.rules import ASK_ANYONE, Escalation, Limit, OnTimeout, Rule, Then

MAX_RULES = 1000
ONLY_FOR = {
    "limit": (Then.ALLOW, Then.ASK),
    "allow_tainted": (Then.ALLOW,),
    **dict.fromkeys(
        ("approvers", "quorum", "self_approval", "editable", "bulk", "escalate", "timeout", "on_timeout"), (Then.ASK,)
    ),
}


def read_rules(items: Any, groups: Collection[str] | None = None) -> tuple[Rule, ...]:
    """`groups` are those that exist, or None to accept any. An item that is a rule already is not checked again."""
    if not isinstance(items, list):
        raise Mistake((), "Expected a list of policies, each starting with `- name:`.")
    if len(items) > MAX_RULES:
        raise Mistake((MAX_RULES,), f"There may be at most {MAX_RULES:,} policies. Merge some with globs.")
    rules: dict[str, Rule] = {}
    ids: set[str] = set()
    for at, item in enumerate(items):
        rule = item if isinstance(item, Rule) else read_rule(item, groups, (at,))
        if rule.id in ids:
            raise Mistake((at, "id"), f"An earlier policy also has the id {rule.id!r}. Remove it from the copy.")
        ids |= {rule.id} - {""}
        if rules.setdefault(rule.name.casefold(), rule) is not rule:
            raise Mistake((at, "name"), f"An earlier policy is also called {rule.name!r}. Rename one of them.")
    return tuple(rules.values())


def read_rule(options: Any, groups: Collection[str] | None = None, path: Path = ()) -> Rule:
    def known_groups(value: Any, path: Path) -> tuple[str, ...]:
        return tuple(dict.fromkeys(read.group(name, groups, path) for name in read.some_names(value, path)))

    def steps(value: Any, path: Path) -> tuple[Escalation, ...]:
        items = enumerate(value if isinstance(value, list) else [value])
        readers: dict[str, Reader] = {"after": read.duration, "to": known_groups}
        return tuple(Escalation(**read.mapping(item, (*path, at), readers, needs=readers)) for at, item in items)

    readers: dict[str, Reader] = {
        "name": read.policy_name,
        "id": read.policy_name,
        "then": read.one_of(Then),
        "tools": read.globs,
        "agents": read.globs,
        "when": read.condition,
        "limit": read.limit,
        "allow_tainted": read.yes_no,
        "approvers": known_groups,
        "quorum": read.quorum,
        "self_approval": read.yes_no,
        "editable": read.names,
        "bulk": read.yes_no,
        "escalate": steps,
        "timeout": read.duration,
        "on_timeout": read.one_of(OnTimeout),
    }
    given = read.mapping(options, path, readers, needs=("name", "then"))
    rule = Rule(**given)
    for key in given:
        if rule.then not in ONLY_FOR.get(key, Then):
            fitting = " or ".join(ONLY_FOR[key])
            raise Mistake((*path, key), f"It has no effect with `then: {rule.then}`, only with {fitting}. Remove it.")
    _check_escalation(rule, path)
    return rule


def _check_escalation(rule: Rule, path: Path) -> None:
    for at, step in enumerate(rule.escalate):
        if not rule.approvers:
            raise Mistake((*path, "escalate"), "Any approver may decide already. Name the first groups in `approvers`.")
        if step.after >= rule.timeout:
            late = f"The approval expires after {durations.in_words(rule.timeout)}, so this step would never be taken."
            raise Mistake((*path, "escalate", at, "after"), f"{late} Make it sooner, or the timeout longer.")
        if at and step.after <= rule.escalate[at - 1].after:
            raise Mistake((*path, "escalate", at, "after"), "Each step must come later than the one before it.")


def as_options(rule: Rule) -> dict[str, Any]:
    """What differs from the defaults, in the order in which people read it."""
    options: dict[str, Any] = {"name": rule.name}
    for key in ("id", "tools", "agents", "when", "then", *ONLY_FOR):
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
