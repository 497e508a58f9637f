"""Tells which policy of a new list is which of the list before, so that a limit's totals follow it through a rename."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from itertools import count

from approvals.policies.rules import Rule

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
            id = rule.id or _take(rule.name, ids)
            key = _take(rule.key or id, keys)
        identified.append(replace(rule, id="" if id == rule.name else id, key=key))
    return tuple(identified)


def _predecessors(rules: Sequence[Rule], before: Sequence[Rule]) -> dict[int, Rule]:
    """By each rule's place in `rules`."""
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
    """Whether each was given an id of its own. An id that equals the name may have been replaced along with it."""
    return bool(old.id) and new.id not in ("", new.name)


def _take(wanted: str, taken: set[str]) -> str:
    free = next(name for n in count(1) if (name := wanted if n == 1 else f"{wanted[:95]}-{n}") not in taken)
    taken.add(free)
    return free
