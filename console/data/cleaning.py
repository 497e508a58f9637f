"""Deletes the rows that have outlived their use, a batch at a time, so that no writer is kept waiting."""

from datetime import timedelta
from typing import Any

from django.contrib.sessions.models import Session
from django.db.models import Exists, F, OuterRef, Q, QuerySet

from approvals.models import Approval, ApprovalState, Delivery, LimitUse, Notice
from approvals.policies import durations, store
from console.data.erasing import UNLINKED
from console.forms import submissions
from runs import clock
from runs.models import BusinessKey
from runs.states import State

BATCH = 500
KEEP_NOTICES = timedelta(days=30)


def clean() -> dict[str, int]:
    """How many rows of each kind went."""
    submissions.forget_old()
    return {
        "sign-in sessions": _delete(Session.objects.filter(expire_date__lt=clock.now())),
        "outbox rows": _delete(_old_notices()),
        "business keys": _delete(_expired_keys(), unless_changed="run_id"),
        "uses of limits": _delete(_spent_uses(), unless_changed="at"),
    }


def _old_notices() -> QuerySet[Notice]:
    """One about something that is still open stays, since it is what keeps anyone from being told twice."""
    old = Notice.objects.filter(created_at__lt=clock.now() - KEEP_NOTICES, due_at=None)
    over = old.filter(Q(run=None) | Q(run__ended_at__isnull=False)).exclude(approval__state=ApprovalState.PENDING)
    return over.filter(~Exists(Delivery.objects.filter(notice=OuterRef("id"))))


def _expired_keys() -> QuerySet[BusinessKey]:
    """A failed run can be resumed, and a cancelled one may have a write in doubt. Both keep their keys."""
    asking = Approval.objects.filter(run=OuterRef("run"), state=ApprovalState.PENDING)
    over = Q(run__state__in=[State.COMPLETED, State.CANCELLED], run__due_at=None) & ~Exists(asking)
    keys = BusinessKey.objects.alias(expires_at=F("run__updated_at") + F("window"))
    return keys.filter(over | Q(run__erased_at__isnull=False), expires_at__lt=clock.now())


def _spent_uses() -> QuerySet[LimitUse]:
    """An erased run's go once no present limit counts them, and the others once no limit could."""
    longest = max((rule.limit.window for rule in store.current().rules if rule.limit), default=0)
    erased = Q(operation__startswith=UNLINKED, at__lt=clock.after(-longest))
    return LimitUse.objects.filter(erased | Q(at__lt=clock.after(-durations.LONGEST)))


def _delete(rows: QuerySet[Any], unless_changed: str = "pk") -> int:
    """`unless_changed` is a column by which a row that was put to new use since it was chosen is told and spared."""
    count, rest = 0, rows
    while batch := list(rest.order_by("pk").values_list("pk", unless_changed)[:BATCH]):
        keys, marks = zip(*batch, strict=True)
        count += rows.model.objects.filter(pk__in=keys).filter(**{f"{unless_changed}__in": set(marks)}).delete()[0]
        rest = rows.filter(pk__gt=keys[-1])
    return count
