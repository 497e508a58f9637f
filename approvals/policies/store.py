"""Versions of the policies. Each is one event of the admin chain, so no rule is in force off the record."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from datetime import datetime
from decimal import Decimal
from functools import lru_cache
from typing import Any

from django.db.models import QuerySet

from approvals.policies.options import as_options, read_rules
from approvals.policies.read import Mistake
from approvals.policies.rules import Escalation, Limit, OnTimeout, Rule, Then
from people.chain import admin_change, details
from people.models import AdminEvent, Group
from people.refusals import Conflict, Invalid, NotFound
from people.roles import Actor, Role
from sayso import codec

SAVED = "policy.saved"


@dataclass(frozen=True)
class PolicySet:
    version: int
    rules: tuple[Rule, ...]


@dataclass(frozen=True)
class Version:
    """Who saved a version, when and why."""

    number: int
    author: str
    at: datetime
    note: str


NO_POLICIES = PolicySet(0, ())


def current() -> PolicySet:
    return _first(_saves()) or NO_POLICIES


def at(version: int) -> PolicySet:
    if found := _first(_saves().filter(subject=str(version))) if version else NO_POLICIES:
        return found
    raise NotFound(f"There is no version {version} of the policies.")


def versions(newest: int, count: int) -> list[Version]:
    """From `newest` backwards."""
    events = _saves().filter(subject__in=[str(number) for number in range(max(newest - count, 0) + 1, newest + 1)])
    return [Version(int(event.subject), event.actor, event.at, details(event)["note"]) for event in events]


def group_names() -> list[str]:
    return list(Group.objects.order_by("name").values_list("name", flat=True))


def save(actor: Actor, rules: Iterable[Rule], *, based_on: int | None = None, note: str = "") -> PolicySet:
    """Replace the whole list. `based_on` is the version that the admin was looking at."""
    actor.require(Role.ADMIN, "change policies")
    given = [as_options(rule) for rule in rules]
    with admin_change(actor) as record:
        latest = _saves().values_list("subject", "actor").first() or ("0", "nobody")
        if based_on is not None and based_on != int(latest[0]):
            raise Conflict(
                f"The policies have changed since you opened them: {latest[1]} saved version {latest[0]}. "
                "Nothing of yours was saved. Look at that version, then make your change again."
            )
        try:
            checked = read_rules(given, group_names())
        except Mistake as mistake:
            place, key = mistake.path[0], ".".join(part for part in mistake.path if isinstance(part, str))
            raise Invalid(f"Policy {given[int(place)]['name']!r}, `{key}`: {mistake}") from None
        version = int(latest[0]) + 1
        record(SAVED, str(version), note=note, rules=codec.plain([asdict(rule) for rule in checked]))
    return PolicySet(version, checked)


def _saves() -> QuerySet[AdminEvent]:
    return AdminEvent.objects.filter(type=SAVED).order_by("-seq")


def _first(saves: QuerySet[AdminEvent]) -> PolicySet | None:
    found = saves.values_list("seq", "hash").first()
    return _load(found[0], bytes(found[1])) if found else None


@lru_cache(maxsize=32)
def _load(seq: int, hash: bytes) -> PolicySet:
    event = AdminEvent.objects.get(seq=seq)
    return PolicySet(int(event.subject), tuple(map(_stored_rule, details(event)["rules"])))


def _stored_rule(stored: dict[str, Any]) -> Rule:
    """Not checked again: a stricter check in a later release must not take a saved rule out of force."""
    fields: dict[str, Any] = {key: tuple(v) if isinstance(v, list) else v for key, v in stored.items()}
    fields["then"], fields["on_timeout"] = Then(stored["then"]), OnTimeout(stored["on_timeout"])
    fields["escalate"] = tuple(Escalation(step["after"], tuple(step["to"])) for step in stored["escalate"])
    if limit := stored["limit"]:
        fields["limit"] = Limit(**{**limit, "max": Decimal(limit["max"])})
    return Rule(**fields)
