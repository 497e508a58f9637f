"""Other calls of the same tool with the same arguments, in any run. They are found by `args_hash`."""

from collections import defaultdict
from datetime import datetime
from typing import Literal

from django.db.models import Exists, OuterRef, Q

from approvals.models import Approval, ApprovalState, Choice, Decision, Kind
from runs.journal import Type
from runs.models import Event
from runs.states import State

_MOST = 1000
_ENDINGS = (Type.SUCCEEDED, Type.CALL_FAILED, Type.REFUSED)


class Twins:
    def __init__(self, hashes: set[str], since: datetime) -> None:
        later = Event.objects.filter(run=OuterRef("run"), seq__gt=OuterRef("seq"), step=OuterRef("step"))
        intents = Event.objects.filter(type=Type.INTENDED, args_hash__in=hashes, at__gt=since, run__erased_at=None)
        intents = intents.annotate(
            ran=Exists(later.filter(type=Type.SUCCEEDED)),
            over=Exists(later.filter(type__in=[*_ENDINGS, Type.NOT_HAPPENED])),
        )
        self._intents = list(intents.order_by("-at").values("args_hash", "run", "step", "at", "ran", "over")[:_MOST])
        unstarted = ~Q(Exists(later.filter(type__in=[*_ENDINGS, Type.INTENDED]))) & ~Q(run__state=State.CANCELLED)
        closed = Q(state=ApprovalState.REJECTED) | Q(edited=True) | (Q(state=ApprovalState.APPROVED) & unstarted)
        approvals = (
            Approval.objects.filter(args_hash__in=hashes, kind=Kind.ACTION)
            .annotate(edited=Exists(Decision.objects.filter(approval=OuterRef("id"), choice=Choice.EDIT)))
            .filter(Q(state=ApprovalState.PENDING) | (Q(closed_at__gt=since) & closed))
        )
        self._approvals: dict[tuple[str, str], list[Approval]] = defaultdict(list)
        for each in approvals.only("args_hash", "state", "closed_at").order_by("-id")[:_MOST]:
            fate = "edited" if each.edited else "rejected" if each.state == ApprovalState.REJECTED else "waiting"
            self._approvals[each.args_hash, fate].append(each)

    def done(self, approval: Approval) -> datetime | None:
        return next(
            (each["at"] for each in self._intents if each["args_hash"] == approval.args_hash and each["ran"]), None
        )

    def is_in_doubt(self, approval: Approval) -> bool:
        others = [each for each in self._intents if (each["run"], each["step"]) != (approval.run_id, approval.step)]
        return any(each["args_hash"] == approval.args_hash and not each["over"] for each in others)

    def other(self, approval: Approval, fate: Literal["waiting", "edited", "rejected"]) -> Approval | None:
        """The latest other approval of the same action. One is waiting until it has started."""
        return next((each for each in self._approvals[approval.args_hash, fate] if each.id != approval.id), None)
