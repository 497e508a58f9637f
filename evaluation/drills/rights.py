"""Faults of authority: while an approval waits, it expires or someone's permission is withdrawn."""

from approvals import models as approvals
from approvals.models import Approval, ApprovalState, Decision
from approvals.policies import store
from approvals.policies.options import read_rule
from evaluation.drills.fault import Fault, Kind
from evaluation.sandbox import cast
from evaluation.trials.trial import Trial
from people import accounts
from people.roles import COMMAND_LINE
from runs.history import History
from runs.models import Run


class WaitFault(Fault):
    """Strikes at the approval of an action, the `number`th for its tool."""

    says: str
    of_kind = Kind.PERMISSION

    def __init__(self, tool: str, number: int) -> None:
        super().__init__(self.of_kind, self.says.format(tool if number == 1 else f"call {number} of {tool}"))
        self._tool, self._left = tool, number
        self.approval: Approval | None = None

    def waiting(self, trial: Trial, approval: Approval) -> None:
        if approval.kind == approvals.Kind.ACTION and approval.tool == self._tool:
            self._left -= 1
        if self._left == 0 and self.approval is None:
            self.approval = approval
            self.withdraw(trial, approval)

    def withdraw(self, trial: Trial, approval: Approval) -> None:
        raise NotImplementedError

    def breaches(self, trial: Trial) -> list[str]:
        if not (self.struck and self.approval):
            return []
        step = History.of(Run.objects.get(id=self.approval.run_id)).steps[self.approval.step - 1]
        return [self._tool] if step.attempts and not self.is_restored(self.approval) else []

    def is_restored(self, approval: Approval) -> bool:
        return False


class Expires(WaitFault):
    of_kind, says = Kind.EXPIRY, "the approval of {} expires"

    def withdraw(self, trial: Trial, approval: Approval) -> None:
        assert approval.expires_at
        self.strike()
        trial.driver.wait_until(approval.expires_at)


class RequesterDisabled(WaitFault):
    says = "the requester is disabled while {} waits"

    def withdraw(self, trial: Trial, approval: Approval) -> None:
        self.strike()
        accounts.set_active(COMMAND_LINE, cast.REQUESTER, active=False)


class PolicyDenies(WaitFault):
    says = "a policy comes to deny {} while it waits"

    def withdraw(self, trial: Trial, approval: Approval) -> None:
        self.strike()
        denial = read_rule({"name": "added-by-the-drill", "tools": [approval.tool], "then": "deny"})
        cast.adopt([denial, *store.current().rules])


class ApproverDemoted(WaitFault):
    says = "the approver of {} loses the role before it runs"

    def withdraw(self, trial: Trial, approval: Approval) -> None:
        """Not yet: it is their vote that must stop counting."""

    def point(self, trial: Trial, name: str) -> None:
        if name == "before:claim" and self.approval and not self.struck:
            votes = Decision.objects.filter(approval=self.approval.id, approval__state=ApprovalState.APPROVED)
            for voter in list(votes.values_list("user__username", flat=True)):
                self.strike()
                accounts.set_user(COMMAND_LINE, voter, roles=[], groups=[])

    def is_restored(self, approval: Approval) -> bool:
        later = Approval.objects.filter(run=approval.run_id, step=approval.step, seq__gt=approval.seq)
        return later.filter(state=ApprovalState.APPROVED).exists()
