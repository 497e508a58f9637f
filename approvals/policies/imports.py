"""What importing a file would do to the policies in force, given the version that the file was exported from."""

from dataclasses import dataclass

from approvals.policies import store
from approvals.policies.files import PolicyFile
from approvals.policies.identity import identify
from approvals.policies.merging import Rebased, rebase
from approvals.policies.rules import Rule


@dataclass(frozen=True)
class Import:
    opened: store.PolicySet
    """What the file's author started from. For a file that does not say, it is what is in force."""
    today: store.PolicySet
    rules: tuple[Rule, ...]
    """The file's own."""
    merged: Rebased
    """The file's changes on top of today's version, which wins where they clash."""

    @property
    def undoes_others(self) -> bool:
        """Whether saving the file as it is would undo a change that its author had not seen."""
        return self.merged.rules != self.rules


def plan(file: PolicyFile, source: str = "") -> Import:
    """`source` names a file that may have been imported before. Its author has seen what that import saved."""
    today = store.current()
    opened = (file.based_on and (store.imported_from(source) or store.stamped(file.based_on))) or today
    rules = identify(file.rules, opened.rules)
    return Import(opened, today, rules, rebase(opened.rules, rules, today.rules, mine_wins=False))
