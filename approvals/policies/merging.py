"""Carries a change to the policies over to a version that someone else has saved since it was begun."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

from approvals.policies.changes import moved
from approvals.policies.options import as_options, read_rule
from approvals.policies.read import Mistake
from approvals.policies.rules import Limit, Rule
from people.merging import merge


@dataclass(frozen=True)
class Clash:
    """Something that both people changed, in different ways."""

    key: str
    """Of the policy, or empty for the order of the list."""
    sentence: str


@dataclass(frozen=True)
class Rebased:
    rules: tuple[Rule, ...]
    clashes: tuple[Clash, ...]


def rebase(opened: Sequence[Rule], mine: Sequence[Rule], theirs: Sequence[Rule], *, mine_wins: bool) -> Rebased:
    """Apply the changes from `opened` to `mine` on top of `theirs`. Every rule must have its key."""
    before, own, now = ({rule.key: rule for rule in rules} for rules in (opened, mine, theirs))
    kept: dict[str, Rule] = {}
    clashes = []
    for key in own | now:
        rule, clash = _merged_rule(before.get(key), own.get(key), now.get(key), mine_wins)
        kept |= {key: rule} if rule else {}
        clashes += [Clash(key, clash)] if clash else []
    for what in ("name", "id"):
        holders: dict[str, Rule] = {}
        for rule in list(kept.values()):
            label = rule.name.casefold() if what == "name" else rule.public_id
            if (first := holders.setdefault(label, rule)) is not rule:  # The user's own rules come first.
                clashes.append(Clash(first.key, f"Another policy now has the same {what} as “{first.name}”."))
                loser, side = (rule, own) if mine_wins else (first, now)
                kept.pop(loser.key, None)
                kept |= {loser.key: side[loser.key]} if loser.key in side else {}
    order, is_disputed = _merged_order(list(before), list(own), list(now), mine_wins)
    clashes += [Clash("", "You both changed the order of the policies.")] if is_disputed else []
    return Rebased(tuple(kept[key] for key in order if key in kept), tuple(clashes))


def merged_options(opened: Rule, mine: Rule, theirs: Rule) -> tuple[Rule, list[str]]:
    """One rule with both people's changes, which may not fit together, and the options that both changed.

    A list is taken whole. Two people who each take one name out of it could leave it empty, which means all.
    """
    names = [field.name for field in fields(Rule) if field.name not in ("id", "key")]
    merged = merge(*({name: getattr(rule, name) for name in names} for rule in (opened, mine, theirs)))
    values, conflicts = merged.values, merged.conflicts
    if "limit" in conflicts and opened.limit and mine.limit and theirs.limit:
        parts = merge(vars(opened.limit), vars(mine.limit), vars(theirs.limit))
        values["limit"] = Limit(**parts.values)
        conflicts = [name for name in conflicts if name != "limit"] + [f"limit.{part}" for part in parts.conflicts]
    id = theirs.public_id if mine.public_id == opened.public_id else mine.public_id
    return replace(mine, **values, id="" if id == values["name"] else id), conflicts


def _merged_rule(
    opened: Rule | None, mine: Rule | None, theirs: Rule | None, mine_wins: bool
) -> tuple[Rule | None, str]:
    """The rule, or None if it is removed, and what clashes in it."""
    if mine in (opened, theirs):
        return theirs, ""
    if theirs == opened:
        return mine, ""
    winner, name = mine if mine_wins else theirs, next(rule.name for rule in (theirs, mine) if rule)
    if not opened:
        return winner, f"You both added a policy called “{name}”."
    if not mine:
        return winner, f"You removed “{name}”, and it has been changed since."
    if not theirs:
        return winner, f"You changed “{name}”, and it has been removed since."
    rule, conflicts = merged_options(opened, *((mine, theirs) if mine_wins else (theirs, mine)))
    try:
        read_rule(as_options(rule))
    except Mistake as mistake:
        return winner, f"Your changes to “{name}” do not fit with theirs, at `{mistake.path[0]}`."
    return rule, f"You both changed {', '.join(f'`{each}`' for each in conflicts)} in “{name}”." if conflicts else ""


def _merged_order(opened: list[str], mine: list[str], theirs: list[str], mine_wins: bool) -> tuple[list[str], bool]:
    """Every key of either list, and whether the two orders contradict each other."""
    is_reordered = bool(moved(opened, mine))
    is_disputed = is_reordered and bool(moved(opened, theirs)) and bool(moved(mine, theirs))
    if is_reordered and (mine_wins or not is_disputed):
        return _with_additions(mine, theirs, after_others=False), is_disputed
    return _with_additions(theirs, mine, after_others=True), is_disputed


def _with_additions(order: list[str], other: list[str], *, after_others: bool) -> list[str]:
    """Put what only `other` has beside its neighbour there. Added in one place, the saved policy stays above."""
    order = list(order)
    at = len(order) if after_others else 0
    for key in reversed(other) if after_others else other:
        if key not in order:
            order.insert(at, key)
        at = order.index(key) + (not after_others)
    return order
