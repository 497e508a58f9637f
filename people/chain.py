"""The admin chain: a hash chain of every change to policies, people, tokens and holds.

Its head therefore stands for "who may do what, as of now". Workers cache their rules under it, and commit an intent
only while it is unchanged.
"""

import hmac
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Protocol

from django.db import transaction
from django.utils import timezone

from people.keys import Tampered, keyring, link
from people.models import AdminEvent, Installation
from people.roles import Actor
from sayso import codec

FORMAT = 1


class Recorder(Protocol):
    def __call__(self, type: str, subject: str, /, **details: Any) -> AdminEvent: ...


@contextmanager
def admin_change(actor: Actor) -> Iterator[Recorder]:
    """A transaction in which no other admin change runs. Call what it yields to record what was done."""
    keys = keyring()
    with transaction.atomic():
        head = Installation.objects.select_for_update().get()
        _check_head(head)

        def record(type: str, subject: str, /, **details: Any) -> AdminEvent:
            seq = head.head_seq + 1
            payload = keys.admin.seal(codec.encode({**details, "via": actor.via}), _place(seq))
            event = AdminEvent(
                seq=seq,
                version=FORMAT,
                at=timezone.now(),
                actor=actor.name,
                type=type,
                subject=subject,
                payload=payload,
            )
            event.hash = _hash(bytes(head.head_hash), event)
            event.save(force_insert=True)
            head.head_seq, head.head_hash, head.head_mac = seq, event.hash, keys.mac("admin", seq, event.hash.hex())
            head.save()
            return event

        yield record


def authority() -> bytes:
    """The chain's head, which changes whenever anyone's rights, a policy or a hold does."""
    return bytes(Installation.objects.values_list("head_hash", flat=True).get())


def details(event: AdminEvent) -> dict[str, Any]:
    found: dict[str, Any] = codec.decode(keyring().admin.open(bytes(event.payload), _place(event.seq)))
    return found


def verify() -> int:
    """Returns the number of events, or raises `Tampered` naming the first bad one."""
    head = Installation.objects.get()
    _check_head(head)
    previous, count = b"", 0
    for count, event in enumerate(AdminEvent.objects.filter(seq__lte=head.head_seq).order_by("seq").iterator(), 1):
        previous = _hash(previous, event)
        if event.seq != count or previous != bytes(event.hash):
            raise Tampered(f"Event {count} of the admin chain was altered or removed.")
    if previous != bytes(head.head_hash):
        raise Tampered(f"The admin chain was altered or cut short after event {count}.")
    return count


def _check_head(head: Installation) -> None:
    expected = keyring().mac("admin", head.head_seq, bytes(head.head_hash).hex()) if head.head_seq else b""
    if not hmac.compare_digest(expected, bytes(head.head_mac)):
        raise Tampered("The head of the admin chain was altered.")


def _hash(previous: bytes, event: AdminEvent) -> bytes:
    columns = (event.seq, event.version, event.at.isoformat(), event.actor, event.type, event.subject)
    return link(previous, columns, bytes(event.payload))


def _place(seq: int) -> str:
    return f"admin event {seq}"
