"""Gives each destination with something due a thread of its own, under a lease that keeps other senders off it."""

import logging
import threading
from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db import connection
from django.db.models import Exists, OuterRef, Q, QuerySet

from approvals.models import Channel, Delivery, Destination
from approvals.notifications import deliveries, routing
from runs import clock
from runs.connections import DATABASE_AWAY
from runs.ids import new_id
from runs.outages import outage_of

log = logging.getLogger(__name__)

SEND_SECONDS = 0.5
LEASE_SECONDS = 30
BURST, BURST_LENGTH = 3, timedelta(minutes=1)
"""After so many messages in so long, a mailbox or a chat rests until the time is up, and then gets a digest."""
KEEP_DELIVERIES = timedelta(days=30)
# Counted apart, since every mailbox is behind the same server and all of them are slow when it is.
_AT_ONCE: dict[str, int] = {Channel.MAIL: 4, Channel.CHAT: 16, Channel.WEBHOOK: 16}
_WEBHOOKS_A_TURN = 100


@dataclass(frozen=True)
class _Turn:
    channel: str
    holder: str
    thread: threading.Thread


class Sender:
    """Any number may run at once. `site` is the address that links start with."""

    def __init__(self, site: str) -> None:
        self.site = site
        self._turns: dict[str, _Turn] = {}
        self._pruned_at: datetime | None = None

    def tick(self) -> None:
        """Waits for no destination."""
        self._renew()
        routing.route()
        busy = Counter(turn.channel for turn in self._turns.values())
        due = Delivery.objects.filter(destination=OuterRef("id"), due_at__lte=clock.now())
        ready = _free().filter(Exists(due)).exclude(id__in=self._turns).order_by("busy_until")
        for destination_id, channel in ready.values_list("id", "channel"):
            if busy[channel] < _AT_ONCE[channel] and self._begin(destination_id, channel):
                busy[channel] += 1
        self._prune()

    def finish(self) -> None:
        """Returns once the sending that is under way has ended."""
        for turn in self._turns.values():
            turn.thread.join()

    def _renew(self) -> None:
        self._turns = {key: turn for key, turn in self._turns.items() if turn.thread.is_alive()}
        if holders := [turn.holder for turn in self._turns.values()]:
            short = Destination.objects.filter(holder__in=holders, busy_until__lt=clock.after(LEASE_SECONDS * 2 / 3))
            if short.exists():
                short.update(busy_until=clock.after(LEASE_SECONDS))

    def _begin(self, destination_id: str, channel: str) -> bool:
        holder = new_id()
        if not _free().filter(id=destination_id).update(holder=holder, busy_until=clock.after(LEASE_SECONDS)):
            return False
        thread = threading.Thread(target=self._run, args=[destination_id, holder], name="sayso-send", daemon=True)
        self._turns[destination_id] = _Turn(channel, holder, thread)
        thread.start()
        return True

    def _run(self, destination_id: str, holder: str) -> None:
        try:
            _take_turn(Destination.objects.filter(id=destination_id, holder=holder), self.site)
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


def _free() -> QuerySet[Destination]:
    return Destination.objects.filter(Q(busy_until=None) | Q(busy_until__lte=clock.now()))


def _take_turn(held: QuerySet[Destination], site: str) -> None:
    """`held` is read before every message, and is empty once another sender has taken over."""
    for _ in range(_WEBHOOKS_A_TURN):
        if (destination := held.first()) is None or not deliveries.send_next(destination, site):
            break
        if destination.channel != Channel.WEBHOOK:
            return _rest(held, destination)
    held.update(holder="", busy_until=clock.now())
    return None


def _rest(held: QuerySet[Destination], destination: Destination) -> None:
    now, began, size = clock.now(), destination.burst_began, destination.burst_size + 1
    if began is None or now - began >= BURST_LENGTH:
        began, size = now, 1
    held.update(
        holder="", burst_began=began, burst_size=size, busy_until=began + BURST_LENGTH if size >= BURST else now
    )
