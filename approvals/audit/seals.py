"""Seals, each a signed line that stands for the whole record at a moment, and the key that signs them.

A seal is kept somewhere else. The head of every run that has moved is first written to the admin chain. So that chain's
own head, which is what a seal signs, covers every journal as well, and a run that goes missing later can be named.
"""

import base64
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from django.conf import settings
from django.core.cache import cache
from django.db.models import QuerySet

from approvals.notifications import outbox
from people.admin_chain import SCHEDULE, admin_change, details
from people.keys import keyring
from people.models import AdminEvent
from people.roles import Actor, Role
from runs import clock
from runs.journal.walking import pages
from runs.models import Event, Run
from sayso.exceptions import Invalid, Tampered

# The installation's Ed25519 key, which signs seals and exports. Checking a signature needs only its public half.

SIGNATURE = "[A-Za-z0-9+/]{86}=="
"""What `sign` returns, as a pattern."""


def sign(message: bytes) -> str:
    return base64.b64encode(_private_key().sign(message)).decode()


def is_signed(key: Ed25519PublicKey, message: bytes, signature: str) -> bool:
    try:
        key.verify(base64.b64decode(signature), message)
    except InvalidSignature:
        return False
    return True


def public_key() -> Ed25519PublicKey:
    return _private_key().public_key()


def public_pem() -> str:
    return (
        public_key().public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo).decode()
    )


def read_public_key(pem: str) -> Ed25519PublicKey:
    try:
        key = serialization.load_pem_public_key(pem.encode())
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PublicKey):
        raise Invalid("That is not an Ed25519 public key in PEM form. `sayso audit key` prints the installation's.")
    return key


def _private_key() -> Ed25519PrivateKey:
    """Derive the signing key from a permanent key, so that it outlasts a rotation and an auditor fetches it once."""
    return Ed25519PrivateKey.from_private_bytes(keyring().mac("signing key"))


# Seals.

MADE, HEADS = "seal.made", "seal.heads"
# An event is timed just before it commits, so each seal looks back a little past the start of the one before.
_OVERLAP = timedelta(minutes=5)
SEAL_PATTERN = re.compile(rf"(sayso-seal-1 (\S{{20}}) ([0-9]{{1,9}}) ([0-9a-f]{{64}})) ({SIGNATURE})")


@dataclass(frozen=True)
class Seal:
    """What a seal says: that event `seq` of the admin chain has this hash."""

    time: str
    seq: int
    hash: str

    @classmethod
    def of(cls, event: AdminEvent) -> "Seal":
        return cls(f"{event.at.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}", event.seq, bytes(event.hash).hex())

    @property
    def line(self) -> str:
        statement = f"sayso-seal-1 {self.time} {self.seq} {self.hash}"
        return f"{statement} {sign(statement.encode())}"


def made() -> QuerySet[AdminEvent]:
    """Return the events that recorded seals, the newest first."""
    return AdminEvent.objects.filter(type=MADE).order_by("-seq")


def seal(actor: Actor) -> Seal:
    """Record the head of each run that has changed since the last seal, and return a new seal."""
    actor.require(Role.ADMIN, "seal the record")
    began, last, moved, count = clock.now(), made().first(), Run.objects.all(), 0
    if last:
        moved = moved.filter(updated_at__gte=details(last)["began"] - _OVERLAP)
    for page in pages(moved.only("head_seq", "head_hash")):
        with admin_change(actor) as record:
            heads = {run.id: [run.head_seq, bytes(run.head_hash).hex()] for run in page}
            record(HEADS, f"{page[0].id} to {page[-1].id}", heads=heads)
        count += len(page)
    with admin_change(actor) as record:
        new = Seal.of(record(MADE, "the record", began=began, runs=count))
        outbox.tell_sealed(new.line)
    return new


def seal_if_due() -> None:
    """Make a seal if the last one is old enough.

    Every process calls this, and the first to do so seals. If it dies, another takes over ten minutes later.
    """
    last = made().first() or AdminEvent.objects.order_by("seq").first()
    if last and _began(last) <= clock.after(-settings.SAYSO_SEAL_SECONDS) and cache.add(f"seal-{last.seq}", True, 600):
        seal(SCHEDULE)


def read(text: str, source: str) -> Iterator[Seal]:
    """Yield the seals in any text, such as a file of them or a log of webhooks. Each must be this installation's."""
    found, key = SEAL_PATTERN.findall(text.replace("\\/", "/")), public_key()
    if not found:
        raise Invalid(f"There is no seal in {source}. A seal is one line that starts with sayso-seal-1.")
    if len(found) < text.count("sayso-seal-"):
        raise Invalid(f"One of the seals in {source} is cut short or broken over lines.")
    for statement, time, seq, hash, signature in found:
        if not is_signed(key, statement.encode(), signature):
            raise Tampered(f"The seal of {time} in {source} was altered, or is that of another installation.")
        yield Seal(time, int(seq), hash)


def missing_heads(event: AdminEvent) -> Iterator[tuple[str, str]]:
    """Yield the runs that no longer hold what a `seal.heads` event recorded, each with what is wrong."""
    heads: dict[str, list[object]] = details(event)["heads"]
    found = Event.objects.filter(pk__in=[(run_id, seq) for run_id, (seq, _) in heads.items()])
    stored = {run_id: bytes(hash).hex() for run_id, hash in found.values_list("run_id", "hash")}
    when = f"{event.at:%Y-%m-%d at %H:%M} UTC"
    for run_id, (seq, hash) in heads.items():
        if stored.get(run_id) == hash:
            continue
        if Run.objects.filter(id=run_id).exists():
            yield run_id, f"Run {run_id} no longer has the event {seq} that was sealed on {when}."
        else:
            yield run_id, f"Run {run_id} was deleted. It had {seq:,} events when it was sealed on {when}."


def _began(event: AdminEvent) -> datetime:
    began: datetime = details(event)["began"] if event.type == MADE else event.at
    return began
