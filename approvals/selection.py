"""Which approvals a list holds: its tab, and the filters in its address."""

from django.db.models import QuerySet
from ninja import Field, Schema

from approvals import search
from approvals.models import Approval, ApprovalState, Kind
from approvals.reading import permitted_approvals, visible_approvals
from approvals.terms import decidable_by
from people.roles import Actor
from sayso.options import NAME

TABS = {"mine": "For me", "waiting": "All waiting", "outcomes": "Unknown outcomes", "closed": "Decided"}


class ApprovalFilter(Schema):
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
