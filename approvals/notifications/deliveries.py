"""Sending what is due to one destination, and recording how it went."""

import logging
from collections.abc import Callable
from datetime import timedelta
from functools import partial

from django.conf import settings
from django.db import transaction

from approvals.models import Channel, Delivery, DeliveryState, Destination, Notice
from approvals.notifications import destinations, messages
from approvals.notifications.addresses import address_of
from approvals.notifications.audiences import Audiences
from approvals.notifications.channels import chat, mail, webhook
from approvals.notifications.channels.failures import Undelivered
from approvals.notifications.topics import Topic
from people.refusals import Refusal
from people.roles import Actor, Role
from runs import clock
from runs.connections import DATABASE_AWAY, share_connection
from runs.ids import new_id

log = logging.getLogger(__name__)

RETRY_SECONDS = (5, 30, 120, 600, 1800, 3600)
GIVE_UP_AFTER = timedelta(days=1)
LARGEST_DIGEST = 1000
_FOR_PEOPLE = {Channel.MAIL: mail, Channel.CHAT: chat}


def send_next(destination: Destination, site: str) -> bool:
    """One webhook, or one message with all that waits. The caller holds the destination. Returns whether it tried."""
    waiting = destination.deliveries.filter(due_at__isnull=False).order_by("due_at", "id")
    waiting = waiting.select_related("notice__run", "notice__approval__run")
    if destination.channel == Channel.WEBHOOK and destination.on:
        batch = list(waiting.filter(due_at__lte=clock.now())[:1])
    else:
        batch = list(waiting[:LARGEST_DIGEST])
        audiences = Audiences([each.notice for each in batch])
        over = {each.id for each in batch if not audiences.reaches(each.notice, destination)}
        Delivery.objects.filter(id__in=over).update(state=DeliveryState.DROPPED, due_at=None)
        batch = [each for each in batch if each.id not in over]
    if batch:
        _record(destination, batch, _attempt(destination, partial(_send, destination, batch, site)))
    return bool(batch)


def send_test(actor: Actor, destination_id: str, site: str) -> str:
    """Sends at once, past the outbox. Returns why it failed, or nothing."""
    destination = destinations.find(actor, destination_id)
    address = address_of(destination)
    if destination.channel == Channel.WEBHOOK:
        send = partial(webhook.send, address, new_id(), webhook.Event(type="test", url=f"{site}/"))
    else:
        send = partial(_FOR_PEOPLE[Channel(destination.channel)].send, address, messages.trial(actor.name, site))
    share_connection()
    error = _attempt(destination, send)
    _note(destination, error)
    return error


def retry(actor: Actor, destination_id: str) -> int:
    """Makes due whatever has failed for a destination, given up or not. Returns how many."""
    actor.require(Role.ADMIN, "send deliveries again")
    unsent = destinations.find(actor, destination_id).deliveries.exclude(error="")
    unsent = unsent.filter(state__in=[DeliveryState.PENDING, DeliveryState.FAILED])
    return unsent.update(state=DeliveryState.PENDING, due_at=clock.now())


def _send(destination: Destination, batch: list[Delivery], site: str) -> None:
    address = address_of(destination)
    if destination.channel == Channel.WEBHOOK:
        send = partial(webhook.send, address, batch[0].id, _event_of(batch[0].notice, site))
    else:
        with_summary = settings.SAYSO_MAIL_SUMMARY if destination.of_account else destination.with_summary
        message = messages.compose([each.notice for each in batch], site, with_summary=with_summary)
        send = partial(_FOR_PEOPLE[Channel(destination.channel)].send, address, message)
    share_connection()
    send()


def _event_of(notice: Notice, site: str) -> webhook.Event:
    url = messages.link(notice, site)
    if notice.type == Topic.SEALED:
        return webhook.Sealed(type=notice.type, url=url, seal=notice.about)
    return webhook.Event(
        type=notice.type,
        run=notice.run_id,
        approval=notice.approval_id,
        action=notice.about.split()[0] if notice.type == Topic.DECIDED else None,
        labels=notice.run.labels if notice.run else {},
        url=url,
    )


def _attempt(destination: Destination, send: Callable[[], None]) -> str:
    try:
        send()
    except (Undelivered, Refusal) as error:
        return str(error)[:200]
    except DATABASE_AWAY:
        raise
    except Exception as error:  # Any of apprise's services may raise anything. Its text could hold the address.
        log.error("Sending to %s raised %s.", destination, type(error).__name__)
        return f"Sending failed with {type(error).__name__}."
    return ""


def _record(destination: Destination, batch: list[Delivery], error: str) -> None:
    now = clock.now()
    for delivery in batch:
        delivery.attempts += 1
        delivery.error, delivery.due_at = error, None
        if not error:
            delivery.state = DeliveryState.SENT
        elif delivery.attempts > len(RETRY_SECONDS) and now - delivery.created_at > GIVE_UP_AFTER:
            delivery.state = DeliveryState.FAILED
        else:
            delivery.due_at = now + timedelta(seconds=RETRY_SECONDS[min(delivery.attempts, len(RETRY_SECONDS)) - 1])
    # A digest's deliveries mostly share their fate, so a few statements cover a thousand.
    fates: dict[tuple[object, ...], list[str]] = {}
    for delivery in batch:
        fates.setdefault((delivery.state, delivery.attempts, delivery.due_at), []).append(delivery.id)
    with transaction.atomic():
        for (state, attempts, due_at), ids in fates.items():
            Delivery.objects.filter(id__in=ids).update(state=state, attempts=attempts, due_at=due_at, error=error)
        _note(destination, error)


def _note(destination: Destination, error: str) -> None:
    if error and error != destination.error:
        log.warning("Nothing reaches %s. %s", destination, error)
    destination.error = error
    Destination.objects.filter(id=destination.id).update(error=error, **({} if error else {"sent_at": clock.now()}))
