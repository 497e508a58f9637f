"""Failed sign-ins, tallied and then written to the admin chain at a pace that no stranger can raise."""

from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from people.chain import admin_change
from people.models import AdminEvent, FailedSignIns, User
from people.roles import Actor
from people.signin import throttle

APART = timedelta(minutes=1)
_APART_FOR_A_NAME = timedelta(minutes=15)
_MOST_ADDRESSES = 10
_FAILED = "signin.failed"
# The spaces keep any user from taking these names.
_STRANGER = Actor("not signed in", frozenset())
_UNKNOWN = "unknown name"


def note(user: User | None, reason: str, address: str) -> None:
    """It takes a user and never what was typed, which may be a password in the wrong field."""
    with transaction.atomic():
        tally, _ = FailedSignIns.objects.select_for_update().get_or_create(subject=user.username if user else _UNKNOWN)
        tally.reasons[reason] = tally.reasons.get(reason, 0) + 1
        tally.addresses = list(dict.fromkeys([*tally.addresses, address]))[:_MOST_ADDRESSES]
        tally.save()
    _record_due()


def keep_up() -> None:
    """Every process does this now and then, so that the end of a burst is recorded too."""
    _record_due()
    throttle.forget_old()


def record_for(subject: str) -> None:
    with admin_change(_STRANGER) as record:
        if tally := FailedSignIns.objects.select_for_update().filter(subject=subject).first():
            details = {"reasons": tally.reasons, "addresses": tally.addresses, "since": tally.since.isoformat()}
            record(_FAILED, subject, attempts=sum(tally.reasons.values()), **details)
            tally.delete()


def _record_due() -> None:
    if _due():
        with admin_change(_STRANGER):
            if subject := _due():  # Another process may have had its turn meanwhile.
                record_for(subject)


def _due() -> str | None:
    now = timezone.now()
    latest = AdminEvent.objects.filter(type=_FAILED).order_by("-seq").values_list("subject", "at")[:100]
    recent = [(subject, now - at) for subject, at in latest if now - at < _APART_FOR_A_NAME]
    if any(age < APART for _, age in recent):
        return None
    waiting = FailedSignIns.objects.exclude(subject__in=[subject for subject, _ in recent])
    return waiting.order_by("since").values_list("subject", flat=True).first()
