"""The difference between two lists of rules."""

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

from approvals.policies.files import dump_rule
from approvals.policies.identity import identify
from approvals.policies.rules import Rule
from approvals.policies.sentences import sentence
from sayso.words import first_of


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
    def lines(self) -> list[tuple[str, str]]:
        """The rule as YAML, each line marked with a minus, a plus or a space."""
        old, new = (dump_rule(rule).split("\n") if rule else [] for rule in (self.before, self.after))
        return [(mark, line[2:]) for mark, line in marked_lines(old, new)]


def marked_lines(old: Sequence[str], new: Sequence[str]) -> list[tuple[str, str]]:
    marked = []
    for tag, a, b, c, d in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        marked += [(" " if tag == "equal" else "-", line) for line in old[a:b]]
        marked += [("+", line) for line in new[c:d] if tag != "equal"]
    return marked


def moved(before: Sequence[str], after: Sequence[str]) -> set[str]:
    """Of the keys in both lists, the few whose moving explains the new order."""
    shared = set(before) & set(after)
    old, new = ([key for key in keys if key in shared] for keys in (before, after))
    blocks = SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks()
    return shared - {key for block in blocks for key in old[block.a : block.a + block.size]}


def changes(before: Sequence[Rule], after: Sequence[Rule]) -> list[RuleChange]:
    """`before` is a saved version."""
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
    listed = first_of([f"{change.verb.lower()} {change.subject}" for change in changes(before, after)], 4)
    return listed[0].upper() + listed[1:] if listed else "No changes"
