"""Sends the deliveries that are due, and records how each went."""

import logging
import threading
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial

from django.conf import settings
from django.db import connection, transaction
from django.db.models import Exists, OuterRef, Q, QuerySet

from approvals.models import ApprovalState, Channel, Choice, Decision, Delivery, DeliveryState, Destination, Notice
from approvals.notifications import destinations, messages, routing
from approvals.notifications.channels import chat, mail, slack, webhook
from approvals.notifications.channels.common import Undelivered, address_of
from approvals.notifications.outbox import Topic
from approvals.notifications.routing import Audiences
from people.roles import Actor, Role
from runs import clock, faults
from runs.database import DATABASE_AWAY, outage_of, share_connection
from runs.ids import new_id
from runs.probes import Probe, exists, has_come
from sayso.exceptions import Refusal

log = logging.getLogger(__name__)


RETRY_SECONDS = (5, 30, 120, 600, 1800, 3600)
GIVE_UP_AFTER = timedelta(days=1)
LARGEST_DIGEST = 1000
BATCH_NEWS_LASTS = timedelta(hours=1)
_FOR_PEOPLE = {Channel.MAIL: mail, Channel.CHAT: chat, Channel.SLACK: slack}


class Courier(ABC):
    """Delivers for a channel whose messages are rewritten as things change, and so are no digests."""

    @abstractmethod
    def prepare(self) -> None:
        """Add whatever rewrites are needed to the outbox."""

    @abstractmethod
    def deliver(self, destination: Destination, notice: Notice, site: str) -> bool:
        """Act on a notice, or raise `Undelivered`. Return False if there was nothing to send."""


def send_next(destination: Destination, site: str) -> bool:
    """Send one webhook, or one message with all that waits, and return whether there was any.

    The caller holds the destination's lease.
    """
    waiting = destination.deliveries.filter(due_at__isnull=False).order_by("due_at", "id")
    waiting = waiting.select_related("notice__run", "notice__approval__run")
    if destination.channel == Channel.WEBHOOK and destination.on:
        batch = list(waiting.filter(due_at__lte=clock.now())[:1])
        if batch and not Audiences([batch[0].notice]).may_hear(batch[0].notice, destination):
            Delivery.objects.filter(id=batch[0].id).update(state=DeliveryState.DROPPED, due_at=None)
            return True
    else:
        batch = list(waiting[:LARGEST_DIGEST])
        audiences = Audiences([each.notice for each in batch])
        over = {each.id for each in batch if not audiences.reaches(each.notice, destination)}
        over |= _told_already(destination, batch)
        Delivery.objects.filter(id__in=over).update(state=DeliveryState.DROPPED, due_at=None)
        batch = [each for each in batch if each.id not in over]
    if batch:
        _record(destination, batch, _attempt(destination, partial(_send, destination, batch, site)))
    return bool(batch)


def _told_already(destination: Destination, waiting: list[Delivery]) -> set[str]:
    """Return the ids of the deliveries that would only repeat recent news of a batch.

    A batch's approvals open one by one. While nobody has answered one that a message was sent for, that message leads
    to the later ones too.
    """
    news = {each.id: about for each in waiting if (about := messages.batch_news(each.notice))}
    sent = destination.deliveries.filter(
        state=DeliveryState.SENT,
        created_at__gt=clock.now() - BATCH_NEWS_LASTS,
        notice__approval__batch__in={batch for _, batch in news.values()},
        notice__approval__state=ApprovalState.PENDING,
        notice__approval__decisions=None,
    )
    told = set(sent.values_list("notice__type", "notice__approval__batch").distinct())
    return {delivery_id for delivery_id, about in news.items() if about in told}


def send_test(actor: Actor, destination_id: str, site: str) -> str:
    """Send a test at once, bypassing the outbox. Return why it failed, or an empty string."""
    destination = destinations.find(actor, destination_id)
    address = address_of(destination)
    if destination.channel == Channel.WEBHOOK:
        send = partial(webhook.send, address, new_id(), webhook.WebhookEvent(type="test", url=f"{site}/"))
    else:
        send = partial(_FOR_PEOPLE[Channel(destination.channel)].send, address, messages.compose_test(actor.name, site))
    share_connection()
    error = _attempt(destination, send)
    _update_status(destination, error)
    return error


def retry(actor: Actor, destination_id: str) -> int:
    """Make a destination's failed deliveries due again, given up or not, and return how many there are."""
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


def _was_interrupted(notice: Notice) -> bool:
    """Return whether the notice tells of an interruption. What that closes, it closes as it ends the run."""
    if not (notice.run and notice.run.interrupted):
        return False
    if notice.type == Topic.CLOSED and notice.approval:
        return notice.about.endswith(ApprovalState.WITHDRAWN) and notice.approval.closed_at == notice.run.ended_at
    return notice.type == Topic.ENDED


def _asks_for_changes(notice: Notice) -> bool:
    is_rejection = notice.type == Topic.CLOSED and notice.about.endswith(ApprovalState.REJECTED)
    return is_rejection and Decision.objects.filter(approval=notice.approval, choice=Choice.REVISE).exists()


def _event_of(notice: Notice, site: str) -> webhook.WebhookEvent:
    url = messages.link(notice, site)
    if notice.type == Topic.SEALED:
        return webhook.Sealed(type=notice.type, url=url, seal=notice.about)
    kind: Callable[..., webhook.WebhookEvent] = webhook.WebhookEvent
    if notice.type == Topic.DELAYED:
        kind = partial(webhook.Delayed, step=int(notice.about.split()[1]))
    elif notice.type == Topic.ENDED and notice.run and notice.run.undoes_id:
        kind = partial(webhook.UndoEnded, undoes=notice.run.undoes_id)
    elif _was_interrupted(notice):
        kind = webhook.Interrupted
    elif _asks_for_changes(notice):
        kind = webhook.SentBack
    return kind(
        type=notice.type,
        run=notice.run_id,
        approval=notice.approval_id,
        action=notice.about.split()[0] if notice.type == Topic.DECIDED else None,
        labels=notice.run.labels if notice.run else {},
        url=url,
    )


def _attempt(destination: Destination, send: Callable[[], None]) -> str:
    """Call `send`, and return why it failed or an empty string."""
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
    """Record an attempt on each delivery, and schedule its retry or give it up."""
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
        _update_status(destination, error)


def _update_status(destination: Destination, error: str) -> None:
    if error and error != destination.error:
        log.warning("Nothing reaches %s. %s", destination, error)
    destination.error = error
    Destination.objects.filter(id=destination.id).update(error=error, **({} if error else {"sent_at": clock.now()}))


# The sender's threads and leases.

SEND_SECONDS = 0.5
LEASE_SECONDS = 30
BURST, BURST_LENGTH = 3, timedelta(minutes=1)
"""After so many messages in so long, a mailbox or a chat rests until the time is up, and then gets a digest."""
COURIER_SECONDS = 1
"""Slack takes about one message a second in each conversation."""
KEEP_DELIVERIES = timedelta(days=30)
# Counted apart, since every mailbox is behind the same server and all of them are slow when it is.
_AT_ONCE: dict[str, int] = {Channel.MAIL: 4, Channel.CHAT: 16, Channel.WEBHOOK: 16, Channel.SLACK: 4}
_WEBHOOKS_PER_LEASE = 100
_OUTBOX = Probe(
    notice=has_come("approvals_notice", "due_at"),
    delivery=exists("approvals_delivery", "due_at IS NOT NULL", by="destination_id, due_at"),
)


@dataclass(frozen=True)
class _SendingThread:
    channel: str
    holder: str
    thread: threading.Thread


class Sender:
    """Gives each destination with something due a thread, under a lease that keeps other senders off it.

    Any number may run at once. `site` is the address that links start with. `couriers` is by channel.
    """

    def __init__(self, site: str, couriers: Mapping[str, Courier] | None = None) -> None:
        self.site, self._couriers = site, couriers or {}
        self._sending: dict[str, _SendingThread] = {}
        self._pruned_at: datetime | None = None

    def tick(self) -> None:
        """Route new notices and start a thread for each destination that is ready, without waiting for any."""
        self._renew()
        if "notice" in (found := _OUTBOX.found()):
            routing.route()
        for courier in self._couriers.values():
            courier.prepare()
        if found or self._couriers:
            self._begin_ready()
        self._prune()

    def _begin_ready(self) -> None:
        busy = Counter(turn.channel for turn in self._sending.values())
        due = Delivery.objects.filter(destination=OuterRef("id"), due_at__lte=clock.now())
        ready = _unleased().filter(Exists(due)).exclude(id__in=self._sending).order_by("busy_until")
        if Channel.SLACK not in self._couriers:
            ready = ready.exclude(channel=Channel.SLACK)
        for destination_id, channel in ready.values_list("id", "channel"):
            faults.point("destination:found")
            if busy[channel] < _AT_ONCE[channel] and self._begin(destination_id, channel):
                busy[channel] += 1

    def finish(self) -> None:
        """Wait until the sending that is under way has ended."""
        for turn in self._sending.values():
            turn.thread.join()

    def _renew(self) -> None:
        self._sending = {key: turn for key, turn in self._sending.items() if turn.thread.is_alive()}
        if holders := [turn.holder for turn in self._sending.values()]:
            short = Destination.objects.filter(holder__in=holders, busy_until__lt=clock.after(LEASE_SECONDS * 2 / 3))
            if short.exists():
                short.update(busy_until=clock.after(LEASE_SECONDS))

    def _begin(self, destination_id: str, channel: str) -> bool:
        holder = new_id()
        if not _unleased().filter(id=destination_id).update(holder=holder, busy_until=clock.after(LEASE_SECONDS)):
            return False
        args = [destination_id, holder, self._couriers.get(channel)]
        thread = threading.Thread(target=self._run, args=args, name="sayso-send", daemon=True)
        self._sending[destination_id] = _SendingThread(channel, holder, thread)
        thread.start()
        return True

    def _run(self, destination_id: str, holder: str, courier: Courier | None) -> None:
        held = Destination.objects.filter(id=destination_id, holder=holder)
        try:
            if courier:
                _hand_over_due(held, courier, self.site)
            else:
                _send_due(held, self.site)
        except DATABASE_AWAY as error:
            log.warning("%s Destination %s is taken up again when its lease ends.", outage_of(error), destination_id)
        finally:
            connection.close()

    def _prune(self) -> None:
        now = clock.now()
        if self._pruned_at is None or now - self._pruned_at > timedelta(minutes=1):
            self._pruned_at = now
            old = Delivery.objects.filter(created_at__lt=now - KEEP_DELIVERIES, due_at=None)
            if ids := list(old.values_list("id", flat=True)[:5000]):
                old.filter(id__in=ids).delete()


def _unleased() -> QuerySet[Destination]:
    return Destination.objects.filter(Q(busy_until=None) | Q(busy_until__lte=clock.now()))


def _send_due(held: QuerySet[Destination], site: str) -> None:
    """Send what is due to a leased destination, and release it.

    `held` is read before every message, and is empty once another sender has taken over.
    """
    for _ in range(_WEBHOOKS_PER_LEASE):
        if (destination := held.first()) is None or not send_next(destination, site):
            break
        if destination.channel != Channel.WEBHOOK:
            return _release_throttled(held, destination)
    held.update(holder="", busy_until=clock.now())
    return None


def _hand_over_due(held: QuerySet[Destination], courier: Courier, site: str) -> None:
    """Have a courier go through what is due to a leased destination until it has sent something, and release it."""
    rest = 0.0
    for _ in range(LARGEST_DIGEST):
        if (destination := held.first()) is None:
            return
        due = destination.deliveries.filter(due_at__lte=clock.now()).select_related("notice")
        if (delivery := due.order_by("due_at", "id").first()) is None:
            break
        if rest := _hand_over(destination, delivery, courier, site):
            break
    held.update(holder="", busy_until=clock.after(rest))


def _hand_over(destination: Destination, delivery: Delivery, courier: Courier, site: str) -> float:
    """Have a courier make one delivery, and record how it went. Return for how many seconds the destination rests."""
    has_sent, retry_after = True, 0

    def deliver() -> None:
        nonlocal has_sent, retry_after
        try:
            has_sent = courier.deliver(destination, delivery.notice, site)
        except Undelivered as error:
            retry_after = error.retry_after
            raise

    error = _attempt(destination, deliver)
    if retry_after:  # The limit is on the whole workspace. Waiting it out is no failed attempt.
        alike = Destination.objects.filter(channel=destination.channel, holder="")
        until = clock.after(retry_after)
        alike.filter(Q(busy_until=None) | Q(busy_until__lt=until)).update(busy_until=until)
        _update_status(destination, error)
    elif has_sent:
        _record(destination, [delivery], error)
    else:
        Delivery.objects.filter(id=delivery.id).update(state=DeliveryState.DROPPED, due_at=None)
    return retry_after or has_sent * COURIER_SECONDS


def _release_throttled(held: QuerySet[Destination], destination: Destination) -> None:
    """Release a mailbox or a chat, and keep it idle for a while if it has had a burst of messages."""
    now, began, size = clock.now(), destination.burst_began, destination.burst_size + 1
    if began is None or now - began >= BURST_LENGTH:
        began, size = now, 1
    held.update(
        holder="", burst_began=began, burst_size=size, busy_until=began + BURST_LENGTH if size >= BURST else now
    )
