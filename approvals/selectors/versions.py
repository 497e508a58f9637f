"""Reads values that change whenever an approval's page, or the queue, would. Nothing is decrypted for them."""

import hashlib
from typing import Any

from django.db.models import Count, F, Func, IntegerField, Max, OuterRef, Q, QuerySet, Subquery, Sum
from django.db.models.functions import Length

from approvals.evidence.warnings import LATELY
from approvals.models import Approval, ApprovalState, Decision
from approvals.selectors.access import visible_approvals
from people import admin_chain
from people.roles import Actor
from runs import clock
from runs.journal import Type
from runs.models import Event, Run

_REFRESH_SECONDS = 60
"""How soon a pending approval's page gains what time alone brings, such as a warning of stale evidence."""


def page_versions(approvals: QuerySet[Approval]) -> dict[str, tuple[Any, ...]]:
    """Return, by each approval's id, its state and the numbers that change whenever its page would.

    Every event of a run moves its `head_seq`, so each of these sums grows with whatever it watches.
    """
    args, lately = OuterRef("args_hash"), OuterRef("lately")
    turns = Run.objects.filter(conversation=OuterRef("run__conversation"), continues__isnull=False)
    asked = Approval.objects.filter(Q(args_hash=args) | Q(edited_hash=args, edited_hash__gt=""))
    started = Event.objects.filter(type=Type.INTENDED, args_hash=args, at__gt=lately)
    signs = {
        "turns": _sum(turns, "head_seq"),
        "asked": _sum(asked.exclude(closed_at__lt=lately), "run__head_seq"),
        "started": _sum(started, "run__head_seq"),
    }
    now, rows = clock.now(), approvals.annotate(lately=F("created_at") - LATELY).annotate(**signs)
    found = rows.values_list("id", "state", "expires_at", "escalates_at", "run__head_seq", *signs)
    return {
        id: (state, [moment <= now for moment in (expires_at, escalates_at) if moment], *sums)
        for id, state, expires_at, escalates_at, *sums in found
    }


def _sum(rows: QuerySet[Any], column: str) -> Subquery:
    return Subquery(rows.annotate(total=Func(column, function="SUM", output_field=IntegerField())).values("total"))


def page_version(actor: Actor, approval_id: str) -> tuple[Any, ...] | None:
    """Return one approval's version, with everyone's rights, or None if this person may not see it."""
    found = page_versions(visible_approvals(actor).filter(id=approval_id)).get(approval_id)
    return found and (*found, admin_chain.authority())


def state_token(actor: Actor, approval_id: str, seen: str = "") -> str:
    """Return a token for the page's state, which is `seen` if a page drawn with that is still current.

    Read it before the page's own data, so that whatever happens in between makes it differ from the next one.
    """
    if (version := page_version(actor, approval_id)) is None:
        return ""
    now, (last, _, drawn) = clock.now().timestamp(), seen.partition("-")
    age = now - int(drawn[:12] if drawn.isdecimal() else 0)
    is_old = version[0] == ApprovalState.PENDING and age > _REFRESH_SECONDS
    return seen if last == digest(version) and not is_old else f"{digest(version)}-{now:.0f}"


def digest(facts: object) -> str:
    return hashlib.sha256(repr(facts).encode(errors="replace")).hexdigest()[:16]


def queue_pulse() -> object:
    """Return a value that changes when any approval opens, escalates, gets a vote or closes.

    It is read from the rows' indexes and kept nowhere, so it holds whichever process changed them.
    """
    pending = Approval.objects.filter(state=ApprovalState.PENDING)
    votes = Decision.objects.filter(approval__state=ApprovalState.PENDING, approval__quorum__gt=1)
    asked = Sum(Length("groups"))  # An escalation only adds groups.
    return pending.aggregate(Count("id"), Max("id"), asked=asked), votes.aggregate(Count("id"), Max("id"))
