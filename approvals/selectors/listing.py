"""Filters, searches and counts the list of approvals."""

import re
from typing import NamedTuple

from django.db.models import Count, Max, Q, QuerySet
from django.http import HttpRequest
from ninja import Field, Schema
from pydantic import ConfigDict

from approvals.models import Approval, ApprovalState, Kind
from approvals.selectors.access import permitted_approvals, visible_approvals
from approvals.terms import decidable_by
from people.roles import Actor
from runs import ids
from runs.search.queries import Search
from sayso.options import TOOL_NAME

TABS = {"mine": "For me", "waiting": "All waiting", "outcomes": "Unknown outcomes", "closed": "Decided"}


class ApprovalFilter(Schema):
    model_config = ConfigDict(frozen=True)

    agent: str = ""
    tool: str = ""
    batch: str = Field("", description="The `batch` of an approval, to list those that were proposed with it.")
    q: str = Field("", description="Whole words, all in the preview, the arguments or the names. Or an id.")

    @property
    def is_set(self) -> bool:
        return bool(self.agent or self.tool or self.batch or self.q.strip())

    def narrow(self, approvals: QuerySet[Approval]) -> QuerySet[Approval]:
        for column, name in (("run__agent", self.agent.strip()), ("tool", self.tool.strip())):
            if name:
                approvals = approvals.filter(**{column: name}) if TOOL_NAME.fullmatch(name) else approvals.none()
        if self.batch:
            approvals = approvals.filter(in_batch(self.batch.strip()))
        return approvals.filter(matching(Search(self.q))) if self.q.strip() else approvals


def matching(search: Search) -> Q:
    """Return a filter for the approvals that have every word of a search, or whose id or run's id it is."""
    if not search.id:
        return search.approvals()
    named = Approval.objects.filter(Q(id=search.id) | Q(run=search.id))
    return Q(id__in=Approval.objects.filter(search.approvals()).values("id").union(named.values("id")))


def is_batch_id(text: str) -> bool:
    return re.fullmatch(rf"{ids.PATTERN}-[0-9]{{1,10}}", text) is not None


def in_batch(batch: str) -> Q:
    """Return a filter for the approvals of a batch. It spells out what the database needs to use the batches' index."""
    if not is_batch_id(batch):
        return Q(id__in=[])
    return Q(state__in=list(ApprovalState), batch=batch, batch__gt="")


def listed(actor: Actor, tab: str) -> QuerySet[Approval]:
    """Return the approvals in one of `TABS`, in the order of the page."""
    if tab == "closed":
        return visible_approvals(actor).filter(closed_at__isnull=False).order_by("-closed_at")
    pending = permitted_approvals(actor).filter(state=ApprovalState.PENDING).order_by("urgent_at", "id")
    if tab == "outcomes":
        return pending.filter(kind=Kind.OUTCOME)
    return pending.filter(decidable_by(actor)) if tab == "mine" else pending


class PendingCounts(NamedTuple):
    """How many approvals each tab has, and the id of the newest that waits."""

    waiting: int = 0
    mine: int = 0
    outcomes: int = 0
    newest: str = ""


def count_pending(actor: Actor) -> PendingCounts:
    mine, outcomes = Count("id", filter=decidable_by(actor)), Count("id", filter=Q(kind=Kind.OUTCOME))
    counts = listed(actor, "waiting").aggregate(all=Count("id"), mine=mine, outcomes=outcomes, newest=Max("id"))
    return PendingCounts(counts["all"], counts["mine"], counts["outcomes"], counts["newest"] or "")


def counts_for(request: HttpRequest, actor: Actor) -> PendingCounts:
    """Return `count_pending`, counted once however many parts of a request's page show it."""
    counted: dict[Actor, PendingCounts] = vars(request).setdefault("pending_counts", {})
    if actor not in counted:
        counted[actor] = count_pending(actor)
    return counted[actor]
