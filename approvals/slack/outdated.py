"""Finds the messages in Slack that may have become untrue, and puts their rewrites in the outbox.

Nothing that closes an approval has to know of Slack. Each message notes the state that it was written from, and is
outdated for as long as that differs from the present, so no change can be missed.
"""

from datetime import timedelta

from django.db.models import Exists, F, OuterRef, Q, QuerySet

from approvals.models import (
    Approval,
    ApprovalState,
    Channel,
    Delivery,
    DeliveryState,
    Notice,
    SlackAccount,
    SlackMessage,
)
from approvals.notifications.destinations import create_slack_destinations, slack_destination_id
from people import admin_chain
from people.keys import keyring
from people.models import Absence
from runs import clock
from runs.ids import new_id

CHANGED = "approval.changed"
"""The type of notice whose delivery is a rewrite. That delivery is made due again for each one."""
LINKED = "account.linked"
_AT_ONCE = 100
_NEW_FOR = timedelta(days=1)


def rights_now() -> bytes:
    """Return a hash that changes with the authority, and also when an absence begins or ends by the clock."""
    absences = Absence.objects.in_force(clock.now()).order_by("id").values_list("id", flat=True)
    return keyring().mac("slack rights", admin_chain.authority().hex(), *absences)


def write_again(found: QuerySet[SlackMessage], note: str) -> None:
    """Have these messages rewritten with this note, even one that is being written just now."""
    found.update(watched=True, seen_seq=0, revision=F("revision") + 1, note=note)


def queue_rewrites(rights: bytes) -> None:
    """Queue the messages whose run, batch or rights have changed, and for which no delivery is due already."""
    in_batch = Approval.objects.filter(state=ApprovalState.PENDING, batch=OuterRef("approval__batch"), batch__gt="")
    has_moved = Q(for_batch=False) & ~Q(seen_seq=F("approval__run__head_seq"))
    has_ended = Q(for_batch=True) & ~Exists(in_batch)
    under_way = Delivery.objects.filter(
        destination=OuterRef("destination"), due_at__isnull=False, notice__approval=OuterRef("approval")
    )
    has_changed = Q(seen_seq=0) | ~Q(seen_authority=rights) | has_moved | has_ended
    found = SlackMessage.objects.filter(has_changed, ~Exists(under_way), watched=True)
    for message in found.select_related("approval").defer("approval__words")[:_AT_ONCE]:
        queue(message.destination_id, CHANGED, message.approval)


def queue(destination_id: str, type: str, approval: Approval) -> None:
    """Make a delivery about an approval due, unless it is already."""
    now, notice = clock.now(), _notice(type, approval.id, approval)
    place = {"destination_id": destination_id, "occasion": f"{type} {approval.id}"}
    afresh = {"state": DeliveryState.PENDING, "attempts": 0, "error": "", "created_at": now, "due_at": now}
    if not Delivery.objects.filter(**place, due_at=None).update(**afresh):
        Delivery.objects.bulk_create([Delivery(id=new_id(), notice=notice, **place, **afresh)], ignore_conflicts=True)


def welcome_new_accounts() -> None:
    """Have each newly linked account sent what already waits for its person, once."""
    now = clock.now()
    for account in SlackAccount.objects.filter(linked_at__gt=now - _NEW_FOR):
        about = f"{account.id} {account.linked_at.timestamp()}"
        place = {"destination_id": slack_destination_id(account.user_id), "occasion": f"{LINKED} {about}"}
        if not Delivery.objects.filter(**place).exists():
            create_slack_destinations()
            delivery = Delivery(id=new_id(), notice=_notice(LINKED, about), created_at=now, due_at=now, **place)
            Delivery.objects.bulk_create([delivery], ignore_conflicts=True)


def _notice(type: str, about: str, approval: Approval | None = None) -> Notice:
    """Return a notice that is never routed, since its deliveries are made here."""
    rest = {"approval": approval, "run_id": approval and approval.run_id, "created_at": clock.now(), "due_at": None}
    return Notice.objects.get_or_create(type=type, about=about, audience=Channel.SLACK, defaults=rest)[0]
