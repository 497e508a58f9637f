"""The admin chain: a hash chain of changes to policies, people, tokens and holds, and of sign-ins and erasures.

The hash of its latest change of rights is the *authority*, which stands for "who may do what, as of now". Workers cache
their rules under it, and commit an intent only while it is unchanged.
"""

import hmac
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from datetime import datetime
from typing import Any, NamedTuple, Protocol

from django.db import transaction
from django.db.models import Min, Subquery
from django.utils import timezone

from people.keys import keyring
from people.models import AdminEvent, Installation
from people.roles import Actor, Role, effective
from people.sql import Selected, Statement
from sayso import codec
from sayso.crypto import chain_hash
from sayso.exceptions import Tampered

FORMAT = 1
ERASED = "conversation.erased"
TEAM_SET = "agent.team_set"
# These change nobody's rights. If they moved the authority, a flood of them would keep every write from starting.
_RIGHTS_UNCHANGED = ("audit.", "conversation.", "keys.", "retention.", "seal.", "signin.")
EVENTS_AT_ONCE = 100
_HEAD = Statement("SELECT head_seq, authority FROM people_installation")
_EVENT = Selected(AdminEvent, "event")
# As a range, so that only the index by type gives this order. The key would go back through every sign-in.
_LATEST = Statement(f"""
    SELECT {_EVENT} FROM people_adminevent event WHERE type BETWEEN :type AND :type ORDER BY type DESC, seq DESC LIMIT 1
""")

SCHEDULE = Actor("the schedule", frozenset(Role), via="the schedule")
"""Who seals and erases when their time has come. The space keeps any user from taking the name."""


class Recorder(Protocol):
    """The function that `admin_change` yields. It appends one event to the chain."""

    def __call__(self, type: str, subject: str, /, **details: Any) -> AdminEvent: ...


_enclosing: ContextVar[Installation | None] = ContextVar("the head that the open admin change holds", default=None)


@contextmanager
def admin_change(actor: Actor) -> Iterator[Recorder]:
    """Open a transaction in which no other admin change runs, and yield a function that records what was done."""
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
            head.authority = head.authority if type.startswith(_RIGHTS_UNCHANGED) else event.hash
            head.save(update_fields=["head_seq", "head_hash", "head_mac", "authority"])
            return event

        token = _enclosing.set(head)
        try:
            yield record
        finally:
            _enclosing.reset(token)
    if outer := _enclosing.get():  # This change was within another, whose next event must follow these.
        outer.refresh_from_db()


def authority() -> bytes:
    """Return the current authority, a hash that changes whenever anyone's rights, a policy or a hold does."""
    return bytes(_HEAD.rows()[0][1])


def details(event: AdminEvent) -> dict[str, Any]:
    """Decrypt and return an event's details."""
    found: dict[str, Any] = codec.decode(keyring().admin.open(bytes(event.payload), _place(event.seq)))
    return found


def latest(type: str) -> dict[str, Any]:
    """Return the details of the newest event of a type, or `{}`. This reads a setting that is kept in the chain."""
    row = _LATEST.first(type=type)
    return details(_EVENT.read(row)) if row else {}


def verify() -> int:
    """Check the whole chain and return its number of events. Raise `Tampered` at the first bad one."""
    return sum(1 for _ in checked())


def checked() -> Iterator[AdminEvent]:
    """Yield every event, oldest first and in constant memory. Raise `Tampered` at the first bad one."""
    head = Installation.objects.get()
    _check_head(head)
    previous, rights, seq = b"", b"", 0
    within = AdminEvent.objects.filter(seq__lte=head.head_seq).order_by("seq")
    while page := list((within.filter(seq__gt=seq) if seq else within)[:EVENTS_AT_ONCE]):
        for event in page:
            seq, previous = seq + 1, _hash(previous, event)
            if event.seq != seq or previous != bytes(event.hash):
                raise Tampered(f"Event {seq} of the admin chain was altered, moved or removed.")
            rights = rights if event.type.startswith(_RIGHTS_UNCHANGED) else previous
            yield event
    if previous != bytes(head.head_hash):
        raise Tampered(f"The admin chain was altered or cut short after event {seq}.")
    if rights != bytes(head.authority):
        raise Tampered("The head of the admin chain was altered.")
    if added := AdminEvent.objects.filter(seq__gt=Subquery(Installation.objects.values("head_seq"))).first():
        raise Tampered(f"Event {added.seq} of the admin chain was added, or the chain's head was set back.")


def _check_head(head: Installation) -> None:
    expected = keyring().mac("admin", head.head_seq, bytes(head.head_hash).hex()) if head.head_seq else b""
    if not hmac.compare_digest(expected, bytes(head.head_mac)):
        raise Tampered("The head of the admin chain was altered.")


def _hash(previous: bytes, event: AdminEvent) -> bytes:
    columns = (event.seq, event.version, event.at.isoformat(), event.actor, event.type, event.subject)
    return chain_hash(previous, columns, bytes(event.payload))


def _place(seq: int) -> str:
    return f"admin event {seq}"


# Past rights, read back from the chain.

_CHANGES = Statement(f"""
    SELECT {_EVENT} FROM people_adminevent event
    WHERE seq > :seq AND type IN ('user.changed', 'user.enabled', 'group.changed', '{TEAM_SET}') ORDER BY seq DESC
""")


class Moment(NamedTuple):
    """A place in the admin chain. Hosts' clocks differ, so `at` is used only where no `seq` was recorded."""

    seq: int | None
    at: datetime

    def precedes(self, event: AdminEvent) -> bool:
        return self.at < event.at if self.seq is None else self.seq < event.seq


def chain_head() -> int:
    """Return the `seq` of a `Moment` that is now."""
    return int(_HEAD.rows()[0][0])


class PastRights:
    """Every change to people's roles, groups and accounts, and to agents' teams, since some moments, from one query."""

    def __init__(self, moments: Collection[Moment]) -> None:
        seqs = [each.seq for each in moments if each.seq is not None]
        if times := [each.at for each in moments if each.seq is None]:
            first = AdminEvent.objects.filter(at__gt=min(times)).aggregate(first=Min("seq"))["first"]
            seqs += [] if first is None else [first - 1]
        events = map(_EVENT.read, _CHANGES.rows(seq=min(seqs)) if seqs else [])
        self._changes = [(event, details(event)) for event in events]

    def held_since(self, person: Actor, moment: Moment) -> Iterator[Actor]:
        """Yield the person as they are, and then as they were before each change, going back to the moment.

        It ends early at a time when they were disabled, and so had no rights at all.
        """
        yield person
        for event, details in self._changes:
            if not moment.precedes(event):
                continue
            if event.type == TEAM_SET:
                teams = {**person.teams, event.subject: details["before"]}
                yield (person := replace(person, teams={agent: team for agent, team in teams.items() if team}))
            elif event.type == "group.changed":
                was_in = {event.subject} if person.name in details["before"] else set()
                yield (person := replace(person, groups=person.groups - {event.subject} | was_in))
            elif event.subject == person.name and event.type == "user.changed":
                roles, groups = effective(details["before"]["roles"]), frozenset(details["before"]["groups"])
                yield (person := replace(person, roles=roles, groups=groups))
            elif event.subject == person.name:
                yield replace(person, roles=frozenset())
                return
