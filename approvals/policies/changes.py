"""Compares two lists of policies, and merges one person's change into another's."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, fields, replace
from difflib import SequenceMatcher
from itertools import count

from approvals.policies.files import dump_rule
from approvals.policies.options import OptionError, as_options, read_rule
from approvals.policies.rules import Limit, Rule
from approvals.policies.sentences import sentence
from people.forms import merge
from sayso.text import first_of

# Identity: which policy of a new list is which of the old, so that a limit's totals follow a rename.

# From the surest sign that two policies are the same one, to the weakest. None is no sign.
_SIGNS: tuple[Callable[[Rule], Hashable], ...] = (
    lambda rule: rule.name.casefold(),
    lambda rule: replace(rule, name="", id=""),
    lambda rule: rule.limit and (rule.then, rule.tools, rule.agents, rule.limit.sum, rule.limit.per),
    lambda rule: rule.limit and (rule.then, rule.limit),
    lambda rule: rule.limit and (rule.limit.sum, rule.limit.per),
)


def identify(rules: Sequence[Rule], before: Sequence[Rule]) -> tuple[Rule, ...]:
    """Return the rules, each with the `key` and the `id` of the one in `before` that it continues, or with new ones.

    A file need not have ids. So a policy that appears while one like it disappears is taken for a rename: to carry
    totals over by mistake only makes a limit stricter for a while, and to lose them lets it be exceeded.
    """
    earlier = _predecessors(rules, before)
    keys = {rule.key for rule in earlier.values()}
    ids = {rule.id or earlier[at].public_id for at, rule in enumerate(rules) if rule.id or at in earlier}
    identified = []
    for at, rule in enumerate(rules):
        if at in earlier:
            id, key = rule.id or earlier[at].public_id, earlier[at].key
        else:
            id = rule.id or _unique_name(rule.name, ids)
            key = _unique_name(rule.key or id, keys)
        identified.append(replace(rule, id="" if id == rule.name else id, key=key))
    return tuple(identified)


def _predecessors(rules: Sequence[Rule], before: Sequence[Rule]) -> dict[int, Rule]:
    """Return the old rule that each new one continues, by the new one's position."""
    found: dict[int, Rule] = {}
    unclaimed = {rule.key: rule for rule in before}

    def pair(of_new: Callable[[Rule], Hashable], of_old: Callable[[Rule], Hashable], *, is_guess: bool) -> None:
        candidates: dict[Hashable, list[Rule]] = {}
        for old in unclaimed.values():
            candidates.setdefault(of_old(old), []).append(old)
        for at, new in enumerate(rules):
            if at not in found and (sign := of_new(new)):
                alike = (old for old in candidates.get(sign, ()) if old.key in unclaimed)
                if match := next((old for old in alike if not (is_guess and _are_distinct(new, old))), None):
                    found[at] = unclaimed.pop(match.key)

    pair(lambda new: new.key, lambda old: old.key, is_guess=False)
    pair(lambda new: new.id, lambda old: old.public_id, is_guess=False)
    for sign in _SIGNS:
        pair(sign, sign, is_guess=True)
    return found


def _are_distinct(new: Rule, old: Rule) -> bool:
    """Check whether each was given an id of its own. An id that equals the name may have been replaced with it."""
    return bool(old.id) and new.id not in ("", new.name)


def _unique_name(wanted: str, taken: set[str]) -> str:
    """Return a name that is not taken, by numbering it if need be, and add it to `taken`."""
    free = next(name for n in count(1) if (name := wanted if n == 1 else f"{wanted[:95]}-{n}") not in taken)
    taken.add(free)
    return free


# The difference between two lists.


@dataclass(frozen=True)
class RuleChange:
    name: str
    before: Rule | None
    after: Rule | None
    moved: tuple[int, int] | None = None
    """From which place to which, counted from 1, if its order among the rules that stayed has changed."""

    @property
    def verb(self) -> str:
        if self.before is None or self.after is None:
            return "Added" if self.after else "Removed"
        if self.before == self.after:
            return "Moved"
        return "Changed" if self.before.name == self.after.name else "Renamed"

    @property
    def subject(self) -> str:
        return f"{self.before.name} to {self.name}" if self.before and self.verb == "Renamed" else self.name

    @property
    def restarts_limit(self) -> bool:
        """Whether what was counted so far cannot be added to what will be."""
        old, new = (rule and rule.limit for rule in (self.before, self.after))
        return bool(old and new and (bool(old.sum), old.per) != (bool(new.sum), new.per))

    @property
    def was(self) -> str:
        return sentence(self.before) if self.before and sentence(self.before) != self.now else ""

    @property
    def now(self) -> str:
        return sentence(self.after) if self.after else ""

    @property
    def as_yaml(self) -> list[str]:
        """The rule before and after, as YAML that is not indented as an item of a list."""
        dumps = (dump_rule(rule).split("\n") if rule else [] for rule in (self.before, self.after))
        return ["\n".join(line[2:] for line in lines) for lines in dumps]


def moved(before: Sequence[str], after: Sequence[str]) -> set[str]:
    """Return the few keys, of those in both lists, whose moving explains the new order."""
    shared = set(before) & set(after)
    old, new = ([key for key in keys if key in shared] for keys in (before, after))
    blocks = SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks()
    return shared - {key for block in blocks for key in old[block.a : block.a + block.size]}


def changes(before: Sequence[Rule], after: Sequence[Rule]) -> list[RuleChange]:
    """Return what was added, changed, moved or removed. `before` must be a saved version."""
    old, new = (
        {rule.key: (at, rule) for at, rule in enumerate(rules, 1)} for rules in (before, identify(after, before))
    )
    displaced, found = moved(list(old), list(new)), []
    for key, (at, rule) in new.items():
        if key not in old:
            found.append(RuleChange(rule.name, None, rule))
        elif old[key][1] != rule or key in displaced:
            found.append(RuleChange(rule.name, old[key][1], rule, (old[key][0], at) if key in displaced else None))
    return found + [RuleChange(rule.name, rule, None) for key, (_, rule) in old.items() if key not in new]


def summary(before: Sequence[Rule], after: Sequence[Rule]) -> str:
    """Describe the changes in one line."""
    listed = first_of([f"{change.verb.lower()} {change.subject}" for change in changes(before, after)], 4)
    return listed[0].upper() + listed[1:] if listed else "No changes"


# Three-way merging, for when someone else has saved a version since a change was begun.


@dataclass(frozen=True)
class MergeConflict:
    """Something that both people changed, in different ways."""

    key: str
    """Of the policy, or empty for the order of the list."""
    sentence: str


@dataclass(frozen=True)
class MergeResult:
    rules: tuple[Rule, ...]
    clashes: tuple[MergeConflict, ...]


def rebase(opened: Sequence[Rule], mine: Sequence[Rule], theirs: Sequence[Rule], *, mine_wins: bool) -> MergeResult:
    """Apply the changes from `opened` to `mine` on top of `theirs`. Every rule must have its key."""
    before, own, now = ({rule.key: rule for rule in rules} for rules in (opened, mine, theirs))
    kept: dict[str, Rule] = {}
    clashes = []
    for key in own | now:
        rule, clash = _merged_rule(before.get(key), own.get(key), now.get(key), mine_wins)
        kept |= {key: rule} if rule else {}
        clashes += [MergeConflict(key, clash)] if clash else []
    for what in ("name", "id"):
        holders: dict[str, Rule] = {}
        for rule in list(kept.values()):
            label = rule.name.casefold() if what == "name" else rule.public_id
            if (first := holders.setdefault(label, rule)) is not rule:  # The user's own rules come first.
                clashes.append(MergeConflict(first.key, f"Another policy now has the same {what} as “{first.name}”."))
                loser, side = (rule, own) if mine_wins else (first, now)
                kept.pop(loser.key, None)
                kept |= {loser.key: side[loser.key]} if loser.key in side else {}
    order, is_disputed = _merged_order(list(before), list(own), list(now), mine_wins)
    clashes += [MergeConflict("", "You both changed the order of the policies.")] if is_disputed else []
    return MergeResult(tuple(kept[key] for key in order if key in kept), tuple(clashes))


def merged_options(opened: Rule, mine: Rule, theirs: Rule) -> tuple[Rule, list[str]]:
    """Return a rule with both people's changes, which may not fit together, and the options that both changed.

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
    """Return the merged rule, or None if it is removed, and a sentence about any conflict in it."""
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
    except OptionError as mistake:
        return winner, f"Your changes to “{name}” do not fit with theirs, at `{mistake.path[0]}`."
    return rule, f"You both changed {', '.join(f'`{each}`' for each in conflicts)} in “{name}”." if conflicts else ""


def _merged_order(opened: list[str], mine: list[str], theirs: list[str], mine_wins: bool) -> tuple[list[str], bool]:
    """Return every key of either list in order, and whether the two orders contradict each other."""
    is_reordered = bool(moved(opened, mine))
    is_disputed = is_reordered and bool(moved(opened, theirs)) and bool(moved(mine, theirs))
    if is_reordered and (mine_wins or not is_disputed):
        return _with_additions(mine, theirs, after_others=False), is_disputed
    return _with_additions(theirs, mine, after_others=True), is_disputed


def _with_additions(order: list[str], other: list[str], *, after_others: bool) -> list[str]:
    """Insert what only `other` has beside its neighbour there. If both add in one place, the saved one is first."""
    order = list(order)
    at = len(order) if after_others else 0
    for key in reversed(other) if after_others else other:
        if key not in order:
            order.insert(at, key)
        at = order.index(key) + (not after_others)
    return order
