"""How people have answered each policy: how much it asks, how fast they decide, and how often they object."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum

from django.db.models import Exists, OuterRef

from approvals.models import Approval, ApprovalState, Choice, Decision, Kind

LEAST_EVIDENCE = 10
QUICK_SECONDS = 30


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
        return self.endings[ending] / self.endings.total() if self.endings else None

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

    def add(self, state: str, edited: bool, seconds: float) -> None:
        self.asked += 1
        if state == ApprovalState.PENDING:
            self.waiting += 1
        elif state == ApprovalState.EXPIRED:
            self.endings[Ending.EXPIRED] += 1
        elif state != ApprovalState.WITHDRAWN:
            # One that is superseded without an edit was approved, and then the facts changed.
            agreed = Ending.EDITED if edited else Ending.APPROVED
            self.endings[Ending.REJECTED if state == ApprovalState.REJECTED else agreed] += 1
            self.seconds.append(seconds)

    def _within(self, share: float) -> float | None:
        self.seconds.sort()
        return self.seconds[math.ceil(share * len(self.seconds)) - 1] if self.seconds else None


def measure(since: datetime, asking: Iterable[str]) -> tuple[Health, list[Health]]:
    """All together, and each policy with the busiest first. Those in `asking` are listed even if they never asked."""
    edits = Decision.objects.filter(approval=OuterRef("id"), choice=Choice.EDIT)
    approvals = Approval.objects.filter(kind=Kind.ACTION, created_at__gte=since).annotate(edited=Exists(edits))
    overall, policies = Health(""), {name: Health(name) for name in asking}
    rows = approvals.values_list("policy", "state", "edited", "created_at", "closed_at")
    for name, state, edited, opened, closed in rows.iterator(5000):
        if name not in policies:
            policies[name] = Health(name)
        for health in (overall, policies[name]):
            health.add(state, edited, ((closed or opened) - opened).total_seconds())
    return overall, sorted(policies.values(), key=lambda each: -each.asked)
