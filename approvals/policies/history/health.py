"""How people have answered each policy: how much it asks, how fast they decide, and how often they object."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum

from django.db.models import Count, F, Q

from approvals.models import Approval, ApprovalState, Choice, Decision, Kind

LEAST_EVIDENCE = 10
QUICK_SECONDS = 30
_UNDECIDED = (ApprovalState.PENDING, ApprovalState.EXPIRED, ApprovalState.WITHDRAWN)


class Ending(StrEnum):
    APPROVED = "approved"  # Unchanged.
    EDITED = "edited"
    REJECTED = "rejected"
    EXPIRED = "expired"


class Symptom(StrEnum):
    RUBBER_STAMPED = "rubber_stamped"  # Never edited or rejected, and nine in ten were decided within seconds.
    UNANSWERED = "unanswered"  # A quarter or more expired.
    OPPOSED = "opposed"  # Half or more were edited or rejected.


@dataclass
class Health:
    policy: str
    """Empty for the calls that no policy matched."""
    asked: int = 0
    waiting: int = 0
    endings: Counter[Ending] = field(default_factory=Counter)
    """A withdrawn approval has none: it says nothing about its approvers."""
    seconds: list[float] = field(default_factory=list)
    """From opening to the last vote, for each that people decided."""

    @property
    def median(self) -> float | None:
        return self._within(0.5)

    @property
    def nine_in_ten(self) -> float | None:
        return self._within(0.9)

    def share(self, ending: Ending) -> float | None:
        return self.endings[ending] / self.endings.total() if self.endings.total() else None

    @property
    def symptom(self) -> Symptom | None:
        ended, objected = self.endings.total(), self.endings[Ending.EDITED] + self.endings[Ending.REJECTED]
        if len(self.seconds) >= LEAST_EVIDENCE and not objected and (self.nine_in_ten or 0) <= QUICK_SECONDS:
            return Symptom.RUBBER_STAMPED
        if ended < LEAST_EVIDENCE:
            return None
        if self.endings[Ending.EXPIRED] >= ended / 4:
            return Symptom.UNANSWERED
        return Symptom.OPPOSED if objected >= ended / 2 else None

    def add(self, state: str, edited: bool, count: int) -> None:
        self.asked += count
        if state == ApprovalState.PENDING:
            self.waiting += count
        elif state == ApprovalState.EXPIRED:
            self.endings[Ending.EXPIRED] += count
        elif state != ApprovalState.WITHDRAWN:
            # One that is superseded without an edit was approved, and then the facts changed.
            agreed = Ending.EDITED if edited else Ending.APPROVED
            self.endings[Ending.REJECTED if state == ApprovalState.REJECTED else agreed] += count

    def _within(self, share: float) -> float | None:
        self.seconds.sort()
        return self.seconds[math.ceil(share * len(self.seconds)) - 1] if self.seconds else None


def measure(since: datetime, asking: Iterable[str]) -> tuple[Health, list[Health]]:
    """All together, and each policy with the busiest first. Those in `asking` are listed even if they never asked."""
    approvals = Approval.objects.filter(kind=Kind.ACTION, created_at__gte=since)
    edits = Q(id__in=Decision.objects.filter(choice=Choice.EDIT).values("approval"))
    overall, policies = Health(""), {name: Health(name) for name in asking}
    counted = approvals.values_list("policy", "state").annotate(all=Count("id"), edited=Count("id", filter=edits))
    for name, state, count, edited in counted:
        for health in (overall, policies.setdefault(name, Health(name))):
            health.add(state, False, count - edited)
            health.add(state, True, edited)
    decided = approvals.filter(policy__in=list(policies)).exclude(state__in=_UNDECIDED)
    for name, took in decided.values_list("policy", F("closed_at") - F("created_at")):
        policies[name].seconds.append(took.total_seconds())
    overall.seconds = [seconds for each in policies.values() for seconds in each.seconds]
    return overall, sorted(policies.values(), key=lambda each: -each.asked)
