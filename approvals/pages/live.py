"""The parts of an approval's page that change while it is open, and the poll that keeps them true."""

import hashlib
from typing import Any
from urllib.parse import urlencode

from django.db.models import F, Func, IntegerField, OuterRef, Q, QuerySet, Subquery
from django.http import HttpRequest

from approvals.answering import comments, retracting
from approvals.asking.terms import deciders, objection
from approvals.asking.votes import void_approvers
from approvals.evidence.late_reports import correction
from approvals.evidence.warnings import LATELY, warnings_for
from approvals.models import Approval, ApprovalState, Kind
from approvals.pages import receipts
from approvals.pages.evidence import Evidence
from approvals.queue.access import visible_approvals
from approvals.queue.reading import Dossier
from approvals.queue.selection import listed
from people import chain
from people.roles import Actor
from people.signin import actor_of
from people.tailored import Tailored
from runs import clock
from runs.journal import Type
from runs.models import Event, Run
from runs.pages import timeline
from runs.pages.address import number_in
from runs.steps import Step

TRAIL_LINES, COMMENTS = 40, 10
_REFRESH_SECONDS = 60
"""How soon a pending approval's page gains what time alone brings, such as a warning of stale evidence."""
_NEXT = Tailored(lambda actor, id: listed(actor, "mine").exclude(id=id).values_list("id")[:1])


def _sum(rows: QuerySet[Any], column: str) -> Subquery:
    return Subquery(rows.annotate(total=Func(column, function="SUM", output_field=IntegerField())).values("total"))


def _signs_of_change(actor: Actor, approval_id: str) -> QuerySet[Approval, Any]:
    """Every event of a run moves its `head_seq`, so each of these sums grows with whatever it watches."""
    digest, lately = OuterRef("args_hash"), OuterRef("lately")
    turns = Run.objects.filter(conversation=OuterRef("run__conversation"), continues__isnull=False)
    asked = Approval.objects.filter(Q(args_hash=digest) | Q(edited_hash=digest, edited_hash__gt=""))
    started = Event.objects.filter(type=Type.INTENDED, args_hash=digest, at__gt=lately)
    signs = {
        "turns": _sum(turns, "head_seq"),
        "asked": _sum(asked.exclude(closed_at__lt=lately), "run__head_seq"),
        "started": _sum(started, "run__head_seq"),
    }
    row = visible_approvals(actor).filter(id=approval_id).annotate(lately=F("created_at") - LATELY).annotate(**signs)
    return row.values_list("state", "expires_at", "escalates_at", "run__head_seq", *signs)


_SIGNS = Tailored(_signs_of_change)


def pulse(actor: Actor, approval_id: str, seen: str = "") -> str:
    """Return `seen` if a page that was drawn with it is still true, or else a new text. Nothing is decrypted.

    Read it before the page's own data, so that whatever happens in between makes it differ from the next one.
    """
    if (row := _SIGNS.first(actor, approval_id)) is None:
        return ""
    (state, expires_at, escalates_at, *signs), now = row, clock.now()
    due = [moment <= now for moment in (expires_at, escalates_at) if moment]
    digest, (last, _, drawn) = _digest([signs, due, chain.authority()]), seen.partition("-")
    is_old = (
        state == ApprovalState.PENDING
        and now.timestamp() - int(drawn[:12] if drawn.isdecimal() else 0) > _REFRESH_SECONDS
    )
    return seen if last == digest and not is_old else f"{digest}-{now.timestamp():.0f}"


def live_parts(request: HttpRequest, dossier: Dossier, evidence: Evidence, seen: str) -> dict[str, Any]:
    """Return their context. In a poll, `is_unchanged` says that the page already shows all of it."""
    actor, approval, is_update = actor_of(request), dossier.approval, "seen" in request.GET
    history = evidence.fold(approval.step)
    warnings = warnings_for([dossier], actor)[approval.id] if approval.pending else []
    step = history.steps[approval.step - 1]
    events = [each for each in history.records if each.step == approval.step]
    own = list(filter(evidence.may_show, events))
    trail, said = timeline.lines(own, history), [each for each in own if each.type is Type.COMMENTED]
    # What the page had when it was opened. Nothing that came later counts as read until the person says so.
    read = request.GET.get("read", "").split() if is_update else [each.id for each in warnings]
    loaded = number_in(request, "loaded") if is_update else approval.run.head_seq
    unread, box = [each for each in warnings if each.id not in read], _box(actor, dossier, step, history.requesters)
    shown = _digest([approval.run.head_seq, box, [(each.id, each.text) for each in warnings]])
    may_hear_more = step.was_unknown and any(each.data["attempt"] not in step.answered for each in step.intents)
    poll = urlencode({"seen": seen, "shown": shown, "read": " ".join(read), "loaded": loaded})
    return box | {
        "is_update": is_update,
        "is_unchanged": request.GET.get("shown") == shown,
        "poll": poll if approval.pending or not step.settled or may_hear_more else "",
        "step": step,
        "hidden": evidence.hidden,
        "correction": correction(step, events),
        "warnings": warnings,
        "receipt": receipts.issue(approval.id, [each for each in warnings if each.id in read]),
        "unread": unread,
        "unread_receipt": receipts.issue(approval.id, unread),
        "comments": [each for each in said[-COMMENTS:] if each.seq <= loaded],
        "new_comments": [each for each in said[-COMMENTS:] if each.seq > loaded],
        "earlier_comments": len(said[:-COMMENTS]),
        "trail": trail[-TRAIL_LINES:],
        "earlier_trail": len(trail[:-TRAIL_LINES]),
        "next": next(iter(_NEXT.first(actor, approval.id) or ()), None),
    }


def _box(actor: Actor, dossier: Dossier, step: Step, requesters: list[str]) -> dict[str, Any]:
    """Who has decided, and what this person can still do."""
    approval, why_not = dossier.approval, objection(actor, dossier.approval)
    is_yet_to_start = retracting.is_yet_to_start(approval, step)
    is_open = approval.kind == Kind.ACTION and (approval.pending or is_yet_to_start)
    void = [each.actor for each in dossier.votes if each.seq in dossier.void]
    has_approved = is_open and actor.name in dossier.voters
    return {
        "voters": dossier.voters,
        "void": void_approvers(step, requesters) if is_yet_to_start else void,
        "votes_left": approval.quorum - len(dossier.voters),
        "why_not": why_not,
        "may_decide": approval.pending and not why_not and not has_approved,
        "may_change_mind": has_approved and not why_not,
        "may_comment": comments.may_comment(actor),
        "deciders": deciders(approval) if approval.pending else [],
    }


def _digest(facts: list[Any]) -> str:
    return hashlib.sha256(repr(facts).encode(errors="replace")).hexdigest()[:16]
