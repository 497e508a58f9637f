"""Which approvals a list holds: its tab, and the filters in its address."""

from typing import Any, NamedTuple

from django.db.models import Count, Q, QuerySet
from ninja import Field, Schema
from pydantic import ConfigDict

from approvals.asking.terms import decidable_by
from approvals.models import Approval, ApprovalState, Kind
from approvals.queue import search
from approvals.queue.access import permitted_approvals, visible_approvals
from people.roles import Actor
from people.tailored import Tailored
from sayso.options import NAME

TABS = {"mine": "For me", "waiting": "All waiting", "outcomes": "Unknown outcomes", "closed": "Decided"}


class ApprovalFilter(Schema):
    model_config = ConfigDict(frozen=True)

    agent: str = ""
    tool: str = ""
    q: str = Field("", description="Whole words, all of which must be in the summary, the arguments or the names.")

    @property
    def is_set(self) -> bool:
        return bool(self.agent or self.tool or self.q.strip())

    def narrow(self, approvals: QuerySet[Approval]) -> QuerySet[Approval]:
        for column, name in (("run__agent", self.agent.strip()), ("tool", self.tool.strip())):
            if name:
                approvals = approvals.filter(**{column: name}) if NAME.fullmatch(name) else approvals.none()
        return approvals.filter(search.matching(self.q)) if self.q.strip() else approvals


def listed(actor: Actor, tab: str) -> QuerySet[Approval]:
    if tab == "closed":
        return visible_approvals(actor).filter(closed_at__isnull=False).order_by("-closed_at")
    pending = permitted_approvals(actor).filter(state=ApprovalState.PENDING).order_by("urgent_at", "id")
    if tab == "outcomes":
        return pending.filter(kind=Kind.OUTCOME)
    return pending.filter(decidable_by(actor)) if tab == "mine" else pending


class Pending(NamedTuple):
    """How many approvals each tab has."""

    waiting: int = 0
    mine: int = 0
    outcomes: int = 0


def count_pending(actor: Actor) -> Pending:
    return Pending(*_PENDING.first(actor) or ())


def count_listed(actor: Actor, tab: str, where: ApprovalFilter, after: str = "") -> int:
    """How many of the pending approvals in a tab came after the one with this id."""
    return sum(count for (count,) in _LISTED.all((actor, tab, where), after))


def _counted(pending: QuerySet[Approval], **conditions: Q | None) -> QuerySet[Approval, Any]:
    """One row, unless there are none to count: they all have the same state."""
    counts = {name: Count("id", filter=condition) for name, condition in conditions.items()}
    return pending.order_by().values("state").annotate(**counts).values_list(*counts)


_PENDING = Tailored(
    lambda actor: _counted(listed(actor, "waiting"), all=None, mine=decidable_by(actor), outcomes=Q(kind=Kind.OUTCOME))
)
_LISTED = Tailored(lambda shape, after: _counted(shape[2].narrow(listed(*shape[:2])).filter(id__gt=after), all=None))
