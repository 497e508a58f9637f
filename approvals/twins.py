"""Other calls of the same tool with the same arguments, in any run. They are found by `args_hash`."""

from datetime import datetime

from django.db.models import Exists, OuterRef, Q

from approvals.models import Approval, ApprovalState, Kind
from runs.journal import Type
from runs.models import Event
from runs.states import State

_MOST = 1000
_ENDINGS = (Type.SUCCEEDED, Type.CALL_FAILED, Type.REFUSED)


class Twins:
    def __init__(self, hashes: set[str], since: datetime) -> None:
        later = Event.objects.filter(run=OuterRef("run"), seq__gt=OuterRef("seq"), step=OuterRef("step"))
        intents = Event.objects.filter(type=Type.INTENDED, args_hash__in=hashes, at__gt=since).annotate(
            ran=Exists(later.filter(type=Type.SUCCEEDED)),
            over=Exists(later.filter(type__in=[*_ENDINGS, Type.NOT_HAPPENED])),
        )
        self._intents = list(intents.order_by("-at").values("args_hash", "run", "step", "at", "ran", "over")[:_MOST])
        unstarted = ~Q(Exists(later.filter(type__in=[*_ENDINGS, Type.INTENDED]))) & ~Q(run__state=State.CANCELLED)
        relevant = Q(state=ApprovalState.PENDING) | Q(state=ApprovalState.REJECTED, closed_at__gt=since)
        relevant |= Q(state=ApprovalState.APPROVED, closed_at__gt=since) & unstarted
        approvals = Approval.objects.filter(relevant, args_hash__in=hashes, kind=Kind.ACTION)
        self._approvals = list(approvals.only("args_hash", "state", "closed_at").order_by("-id")[:_MOST])

    def done(self, approval: Approval) -> datetime | None:
        return next(
            (each["at"] for each in self._intents if each["args_hash"] == approval.args_hash and each["ran"]), None
        )

    def is_in_doubt(self, approval: Approval) -> bool:
        others = [each for each in self._intents if (each["run"], each["step"]) != (approval.run_id, approval.step)]
        return any(each["args_hash"] == approval.args_hash and not each["over"] for each in others)

    def waiting(self, approval: Approval) -> Approval | None:
        return self._other(approval, ApprovalState.PENDING, ApprovalState.APPROVED)

    def rejected(self, approval: Approval) -> Approval | None:
        return self._other(approval, ApprovalState.REJECTED)

    def _other(self, approval: Approval, *states: ApprovalState) -> Approval | None:
        alike = (each for each in self._approvals if each.args_hash == approval.args_hash and each.id != approval.id)
        return next((each for each in alike if each.state in states), None)
