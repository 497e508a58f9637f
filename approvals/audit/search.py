"""Searches the journals and the admin chain themselves, newest first, so that no copy stands between."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

from django.db.models import Case, Q, QuerySet, When

from approvals.audit import seals
from approvals.models import Grant
from approvals.policies import options
from people import admin_chain
from people.models import AdminEvent, User
from runs import clock
from runs.journal import Type
from runs.models import Event, Hearing
from runs.models.journal import APPROVED_INTENT
from sayso.builtin_tools import WAIT_FOR_SIGNAL
from sayso.exceptions import Invalid, Tampered


@dataclass(frozen=True)
class TimeRange:
    """From `since`, and up to but not including `until`. Either end may be open."""

    since: datetime | None = None
    until: datetime | None = None

    @classmethod
    def read(cls, since: str, until: str) -> "TimeRange":
        span = cls(_parse_time("since", since, days_later=0), _parse_time("until", until, days_later=1))
        if span.since and span.until and span.since >= span.until:
            raise Invalid("The start must come before the end.", {"since": "too late"})
        return span

    def __contains__(self, moment: datetime) -> bool:
        return (self.since is None or self.since <= moment) and (self.until is None or moment < self.until)

    def overlaps(self, first: str, last: str) -> Q:
        """Return a filter for rows whose time, from the column `first` to the column `last`, overlaps this range."""
        bounds = ((f"{last}__gte", self.since), (f"{first}__lt", self.until))
        return Q(*(bound for bound in bounds if bound[1]))


def _parse_time(name: str, text: str, *, days_later: int) -> datetime | None:
    """Parse one end of a range.

    A bare date stands for its whole day, in UTC. A length of time is counted back from now.
    """
    if not (text := text.strip()):
        return None
    with suppress(ValueError, OverflowError):
        if re.fullmatch(r"\d{4}-\d\d-\d\d|\d{8}", text):
            return datetime.combine(date.fromisoformat(text), time(), UTC) + timedelta(days=days_later)
        if re.match(r"\d{4}-\d\d-\d\d[ Tt]", text):
            moment = datetime.fromisoformat(text.upper())
            return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
        return clock.after(-options.parse_duration(text, longest=100 * 365 * 86400))
    raise Invalid(
        f"`{name}` must be a date like 2031-01-31, a time like 2031-01-31T09:00+01:00, or a length of time back from "
        f"now like 7d, not {text[:60]!r}.",
        {name: "not a time"},
    )


PAGE_SIZE = 50
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


@dataclass(frozen=True)
class Category:
    """A category of events that the search can be narrowed to."""

    title: str
    types: tuple[Type, ...] = ()
    """Of runs' events. Most have an index by time: see `runs.models.journal.AUDITED`."""
    prefixes: tuple[str, ...] = ()
    """Of the types of the admin chain's events."""
    is_on_request: bool = False
    """It has no index by time, so a search for everything leaves it out."""


KINDS = {
    "decisions": Category("Decisions", (Type.DECIDED,)),
    "revocations": Category("Revoked grants", (Type.GRANT_REVOKED,), is_on_request=True),
    "executions": Category("Executions", (Type.INTENDED,)),
    "refusals": Category("Refused calls", (Type.REFUSED,)),
    "operating": Category("Pauses, resumptions, cancellations", (Type.PAUSED, Type.RESUMED, Type.CANCELLED)),
    "signals": Category("Signals that runs heard", (Type.SUCCEEDED,), is_on_request=True),
    "policies": Category("Policies and tools", prefixes=("policy.", "tool.")),
    "people": Category("People and groups", prefixes=("user.", "group.", "totp.", "passkey.")),
    "tokens": Category("Tokens", prefixes=("token.",)),
    "holds": Category("Holds", prefixes=("hold.",)),
    "schedules": Category("Schedules", prefixes=("schedule.",)),
    "signins": Category("Sign-ins", prefixes=("signin.",)),
    "settings": Category("Notifications, redaction", prefixes=("destination.", "redaction.")),
    "data": Category("Erasures, keys, exports", prefixes=("conversation.", "retention.", "keys.", "audit.")),
}


@dataclass(frozen=True)
class Search:
    kind: str = ""
    person: str = ""
    tool: str = ""
    agent: str = ""
    span: TimeRange = field(default_factory=TimeRange)

    def page(self, cursor: str = "") -> tuple[list[Event | AdminEvent], str | None]:
        """Return a page of events, and the cursor of the next page if there is one."""
        if self.kind and self.kind not in KINDS:
            raise Invalid(f"There is no kind {self.kind[:40]!r}. There are: {', '.join(KINDS)}.")
        if not f"{self.person}{self.tool}{self.agent}".isprintable():  # No name is, and a database may refuse it.
            return [], None
        found: list[Event | AdminEvent] = []
        kinds = [KINDS[self.kind]] if self.kind else [kind for kind in KINDS.values() if not kind.is_on_request]
        before = _parse_cursor(cursor) if cursor else None
        for type in (type for kind in kinds for type in kind.types):  # One query each, which the index then sorts.
            found += {event for events in self._in_journals(type) for event in _newest(events, before, "run_id")}
        if any(kind.prefixes for kind in kinds):
            found += _newest(self._in_admin_chain(), before)
        found.sort(key=_position_of, reverse=True)
        if len(found) <= PAGE_SIZE:
            return found, None
        at, run_id, seq = _position_of(found[PAGE_SIZE - 1])
        return found[:PAGE_SIZE], f"{(at - _EPOCH) // _MICROSECOND}.{run_id}.{seq}"

    def _in_journals(self, type: Type) -> list[QuerySet[Event]]:
        events = Event.objects.filter(self.span.overlaps("at", "at"), type=type).defer("payload")
        events = events.filter(
            *(Q(**{key: name}) for key, name in (("tool", self.tool), ("run__agent", self.agent)) if name)
        )
        if type is Type.SUCCEEDED:  # Every read has one too, so only the runs that have heard a signal are looked at.
            events = events.filter(run__in=Hearing.objects.values("run"), tool=WAIT_FOR_SIGNAL)
        if type is Type.GRANT_REVOKED:  # No index has these, so only the runs of revoked grants are looked at.
            events = events.filter(run__in=Grant.objects.exclude(revoked_by="").values("approval__run"))
        if not self.person or type is not Type.INTENDED:
            return [events.filter(actor=self.person) if self.person else events]
        # An execution is its requester's, and each of its approvers'. Each has an index of its own.
        votes = Event.objects.filter(type=Type.DECIDED, actor=self.person).values("approval")
        # Inside a CASE, the votes are read once into a hash. As a join, they can be gone through for each intent.
        approved = events.filter(APPROVED_INTENT, Case(When(approval__in=votes, then=True), default=False))
        user = User.objects.filter(username=self.person).first()
        return ([approved] if votes.exists() else []) + ([events.filter(run__requester=user)] if user else [])

    def _in_admin_chain(self) -> QuerySet[AdminEvent]:
        events = AdminEvent.objects.filter(self.span.overlaps("at", "at")).exclude(type__in=[seals.MADE, seals.HEADS])
        if self.kind:
            events = events.filter(_type_starts_with(*KINDS[self.kind].prefixes))
        if self.person:
            about_them = Q(subject=self.person) & _type_starts_with("user.", "token.", "totp.", "signin.")
            moved = [
                each.seq
                for each in events.filter(Q(type="group.changed") | _type_starts_with("user.away_")).iterator()
                if _concerns(each, self.person)
            ]
            events = events.filter(Q(actor=self.person) | about_them | Q(seq__in=moved))
        for name in filter(None, (self.tool, self.agent)):
            events = events.filter(_type_starts_with("hold.", "retention.", "schedule.", "tool."), subject=name)
        return events


def _concerns(event: AdminEvent, person: str) -> bool:
    """Return whether a group's change moved the person, or an absence names them. One that was altered is shown."""
    try:
        change = admin_chain.details(event)
    except Tampered:
        return True
    if "stand_in" in change:
        return bool(change["stand_in"] == person)
    return (person in change["members"]) != (person in change["before"])


def _type_starts_with(*prefixes: str) -> Q:
    return Q(*(("type__startswith", prefix) for prefix in prefixes), _connector=Q.OR)


def _newest(events: QuerySet[Any], before: tuple[datetime, str, int] | None, *run_column: str) -> list[Any]:
    """Return the newest events before a position. The admin chain has no run, and sorts as if its id were empty."""
    if before:
        at, run_id, seq = before
        same_run = Q(seq__lt=seq)
        tied = Q(run_id__lt=run_id) | Q(same_run, run_id=run_id) if run_column else Q(at=at) if run_id else same_run
        events = events.filter(Q(at__lt=at) | tied, at__lte=at)
    return list(events.order_by(*(f"-{column}" for column in ("at", *run_column, "seq")))[: PAGE_SIZE + 1])


def _position_of(event: Event | AdminEvent) -> tuple[datetime, str, int]:
    return event.at, event.run_id if isinstance(event, Event) else "", event.seq


def _parse_cursor(cursor: str) -> tuple[datetime, str, int]:
    if not (parts := re.fullmatch(r"([0-9]{1,17})\.([0-9a-z]{20}|)\.([0-9]{1,9})", cursor)):
        raise Invalid("That is not a page of this search. Search again.", {"cursor": "invalid"})
    return _EPOCH + int(parts[1]) * _MICROSECOND, parts[2], int(parts[3])
