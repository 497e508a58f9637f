"""Says who is away, and for whom a stand-in decides, on the pages of accounts and approvals."""

from collections.abc import Mapping
from typing import Any

from django import template

from approvals.absences import changing
from approvals.selectors.details import ApprovalDetail
from people.models import Absence, User
from people.roles import Actor
from runs.journal import events

register = template.Library()


@register.filter
def decided_for(detail: ApprovalDetail, actor: Actor) -> str:
    """Return the name of the person for whom they would decide a waiting approval, or an empty string."""
    cover = detail.cover_for(actor) if detail.approval.pending else None
    return cover.absent.name if cover and not detail.why_seat_is_taken(actor) else ""


@register.filter
def signatories(data: Mapping[str, Any]) -> list[str]:
    return events.signatories(data)


@register.simple_tag
def absence_of(person: User) -> Absence | None:
    return changing.unended().filter(user=person).first()


@register.simple_tag
def covered_by(person: User) -> list[Absence]:
    return list(changing.unended().filter(stand_in=person).order_by("since", "id"))


@register.filter
def is_approver(person: User) -> bool:
    return changing.is_approver(person)


@register.filter
def caution(absence: Absence) -> str:
    """Return why an absence will not work as its owner may think, or an empty string."""
    absent, stand_in = absence.user.username, absence.stand_in.username
    if not changing.is_approver(absence.user):
        return f"{absent} is no longer an enabled approver, so there is nothing to cover."
    if not changing.is_approver(absence.stand_in):
        return f"{stand_in} is no longer an enabled approver, so nobody covers. Choose someone else."
    if changing.unended().filter(user=absence.stand_in, since__lt=absence.until, until__gt=absence.since).exists():
        return f"{stand_in} is away for some of that time too, and their own stand-in does not cover {absent}."
    return ""
