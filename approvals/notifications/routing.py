"""Turns due notices into deliveries, one for each destination that should hear."""

from datetime import timedelta

from approvals.models import Delivery, Destination, Notice
from approvals.notifications.audiences import DECIDERS, Audiences
from approvals.notifications.channels import mail
from approvals.notifications.destinations import listening, open_account_mailboxes
from approvals.notifications.topics import Topic
from runs import clock
from runs.ids import new_id

BATCH = 500
_EARLIEST_REMINDER = timedelta(days=1)


def route() -> int:
    """Returns how many notices it took. Every step can be repeated, so processes may race here or die midway."""
    due = Notice.objects.filter(due_at__lte=clock.now()).select_related("run", "approval__run")
    if not (notices := list(due.order_by("due_at")[:BATCH])):
        return 0
    Notice.objects.bulk_create(_reminders(notices), ignore_conflicts=True)
    if mail.is_set_up():
        open_account_mailboxes()
    if destinations := list(listening()):
        Delivery.objects.bulk_create(_deliveries(notices, destinations), batch_size=500, ignore_conflicts=True)
    Notice.objects.filter(id__in=[notice.id for notice in notices]).update(due_at=None)
    return len(notices)


def _deliveries(notices: list[Notice], destinations: list[Destination]) -> list[Delivery]:
    audiences, now = Audiences(notices), clock.now()
    deliveries = [
        Delivery(id=new_id(), destination=to, notice=notice, occasion=_occasion(notice), created_at=now, due_at=now)
        for notice in notices
        for to in destinations
        if audiences.reaches(notice, to)
    ]
    # Racing processes insert in the same order, and so cannot deadlock.
    return sorted(deliveries, key=lambda each: (each.destination_id, each.occasion))


def _occasion(notice: Notice) -> str:
    """One approval can escalate several times. The notices of each time were written at the same moment."""
    moment = notice.created_at.isoformat() if notice.type == Topic.ESCALATED else ""
    return f"{notice.type} {notice.about} {moment}".strip()


def _reminders(notices: list[Notice]) -> list[Notice]:
    """One for each new approval, due when a quarter of its time is left."""
    now, reminders = clock.now(), []
    for notice in notices:
        if notice.type == Topic.OPENED and (approval := notice.approval) and approval.pending and approval.expires_at:
            due_at = approval.expires_at - min((approval.expires_at - approval.created_at) / 4, _EARLIEST_REMINDER)
            if due_at > now:
                about = {"about": approval.id, "approval": approval, "run_id": approval.run_id}
                reminders.append(Notice(type=Topic.REMINDER, audience=DECIDERS, created_at=now, due_at=due_at, **about))
    return sorted(reminders, key=lambda each: each.about)
