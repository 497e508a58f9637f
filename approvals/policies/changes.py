"""The difference between two lists of rules."""

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

from approvals.policies.files import dump_rule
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
        return "Moved" if self.before == self.after else "Changed"

    @property
    def was(self) -> str:
        return sentence(self.before) if self.before and self.before != self.after else ""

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


def changes(before: Sequence[Rule], after: Sequence[Rule]) -> list[RuleChange]:
    old, new = ({rule.name: (at, rule) for at, rule in enumerate(rules, 1)} for rules in (before, after))
    old_order, new_order = [name for name in old if name in new], [name for name in new if name in old]
    blocks = SequenceMatcher(None, old_order, new_order, autojunk=False).get_matching_blocks()
    stayed = {name for block in blocks for name in old_order[block.a : block.a + block.size]}
    found = []
    for name, (at, rule) in new.items():
        if name not in old:
            found.append(RuleChange(name, None, rule))
        elif old[name][1] != rule or name not in stayed:
            found.append(RuleChange(name, old[name][1], rule, None if name in stayed else (old[name][0], at)))
    return found + [RuleChange(name, rule, None) for name, (_, rule) in old.items() if name not in new]


def summary(before: Sequence[Rule], after: Sequence[Rule]) -> str:
    listed = first_of([f"{change.verb.lower()} {change.name}" for change in changes(before, after)], 4)
    return listed[0].upper() + listed[1:] if listed else "No changes"
