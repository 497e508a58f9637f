"""Works out from the admin chain who had which roles, groups, tokens and stand-ins at a time."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from people import admin_chain
from people.admin_chain import TEAM_SET
from people.models import Absence, AdminEvent, User
from people.roles import Actor, Role
from runs import clock

_TYPES = (
    "user.added", "user.changed", "user.enabled", "user.disabled", "group.changed", "token.added", "token.revoked",
    "user.away_set", "user.away_ended", TEAM_SET,
)  # fmt: skip


@dataclass(frozen=True)
class PastToken:
    prefix: str
    roles: list[str] | None
    """The most that it could do, or None for whatever its user could."""
    agents: list[str] | None
    team: str


@dataclass(frozen=True)
class PastAbsence:
    name: str
    stand_in: str
    until: datetime


@dataclass
class PastPerson:
    name: str
    roles: list[str] = field(default_factory=list)
    groups: list[str] = field(default_factory=list)
    is_active: bool = True
    tokens: list[PastToken] = field(default_factory=list)
    absence: PastAbsence | None = None
    covers: list[PastAbsence] = field(default_factory=list)
    differs: bool = False
    """Their account now has other rights than the record gives them. It is checked only for the present."""

    def matches(self, word: str) -> bool:
        return word in self.name or word in self.roles or word in self.groups


@dataclass(frozen=True)
class Rights:
    at: datetime
    people: list[PastPerson]
    teams: dict[str, str]
    """The team of each agent that had one."""


def rights_at(actor: Actor, moment: datetime | None) -> Rights:
    """Return everyone's rights just before a moment, or now. It reads only the events that changed someone's."""
    actor.require(Role.AUDITOR, "see who had which rights")
    at, people, teams = min(moment or clock.now(), clock.now()), dict[str, PastPerson](), dict[str, str]()
    events = AdminEvent.objects.filter(type__in=_TYPES).order_by("seq")
    events, seq = events.filter(at__lt=moment) if moment else events, 0
    while page := list(events.filter(seq__gt=seq)[: admin_chain.EVENTS_AT_ONCE]):
        for event in page:
            _apply(event, at, people, teams)
        seq = page[-1].seq
    for absence in filter(None, [each.absence for each in people.values()]):
        people.setdefault(absence.stand_in, PastPerson(absence.stand_in)).covers.append(absence)
    if moment is None:
        _compare_with_accounts(people, at)
    return Rights(
        at, [people[name] for name in sorted(people)], {name: teams[name] for name in sorted(teams) if teams[name]}
    )


def _apply(event: AdminEvent, at: datetime, people: dict[str, PastPerson], teams: dict[str, str]) -> None:
    details = admin_chain.details(event)
    if event.type == TEAM_SET:
        teams[event.subject] = details["team"]
        return
    if event.type == "group.changed":
        members = set(details["members"])
        for name in members ^ set(details["before"]):
            person = people.setdefault(name, PastPerson(name))
            person.groups = sorted(
                set(person.groups) - {event.subject} | ({event.subject} if name in members else set())
            )
        return
    person = people.setdefault(event.subject, PastPerson(event.subject))
    if event.type in ("user.added", "user.changed"):
        person.roles, person.groups = details["roles"], sorted(details["groups"])
    elif event.type in ("user.enabled", "user.disabled"):
        person.is_active = event.type == "user.enabled"
    elif event.type.startswith("user.away_"):
        is_away = event.type == "user.away_set" and details["since"] <= at < details["until"]
        person.absence = PastAbsence(person.name, details["stand_in"], details["until"]) if is_away else None
    elif event.type == "token.revoked":
        person.tokens = [token for token in person.tokens if token.prefix != details["token"]]
    elif not details["days"] or at < event.at + timedelta(days=details["days"]):
        person.tokens.append(PastToken(details["token"], details["roles"], details["agents"], details.get("team", "")))


def _compare_with_accounts(people: dict[str, PastPerson], now: datetime) -> None:
    rows = Absence.objects.in_force(now).values_list("user__username", "stand_in__username", "until")
    absences = {row[0]: PastAbsence(*row) for row in rows}
    for user in User.objects.prefetch_related("groups"):
        person = people.setdefault(user.username, PastPerson(user.username))
        held = (set(user.roles), {group.name for group in user.groups.all()}, user.is_active)
        person.differs = held != (set(person.roles), set(person.groups), person.is_active)
        person.differs |= absences.get(user.username) != person.absence
