"""Saves and reads versions of the policies.

Each version is one event of the admin chain, so no rule is in force off the record.
"""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from decimal import Decimal
from functools import lru_cache
from typing import Any

from django.db.models import QuerySet

from approvals.policies.changes import MergeResult, identify, rebase
from approvals.policies.files import PolicyFile
from approvals.policies.options import OptionError, as_options, read_rules
from approvals.policies.rules import Escalation, GrantOffer, Limit, OnTimeout, Place, Rule, Then
from people.admin_chain import admin_change, details
from people.models import AdminEvent, Group
from people.roles import COMMAND_LINE, Actor, Role
from sayso import codec
from sayso.exceptions import Conflict, Invalid, NotFound
from sayso.text import first_of

# Versions of the policies. Each is one event of the admin chain, so no rule is in force off the record.

SAVED = "policy.saved"
_RECENT = 20


@dataclass(frozen=True)
class PolicySet:
    """One version of the whole list of rules."""

    version: int
    rules: tuple[Rule, ...]
    stamp: str = field(default="0-00000000", compare=False)
    """The version and the start of its hash, which tells it from that version of another installation."""


@dataclass(frozen=True)
class Version:
    """Who saved a version, when and why."""

    number: int
    author: str
    at: datetime
    note: str


NO_POLICIES = PolicySet(0, ())


def current() -> PolicySet:
    """Return the version that is in force."""
    return _first(_saves()) or NO_POLICIES


def get_version(version: int) -> PolicySet:
    """Return a version by its number, or raise `NotFound`."""
    if found := _first(_saves().filter(subject=str(version))) if version else NO_POLICIES:
        return found
    raise NotFound(f"There is no version {version} of the policies.")


def find_by_stamp(stamp: str) -> PolicySet | None:
    """Return the version that an export was made from, or None if that was in another installation."""
    version = int(stamp.partition("-")[0])
    found = _first(_saves().filter(subject=str(version))) if version else NO_POLICIES
    return found if found and found.stamp == stamp else None


def imported_from(source: str) -> PolicySet | None:
    """Return the newest of the recent versions that was saved from this source."""
    recent = _saves()[:_RECENT] if source else []
    return next((get_version(int(event.subject)) for event in recent if details(event).get("source") == source), None)


def versions(newest: int, count: int) -> list[Version]:
    """Return who saved each of `count` versions, from `newest` backwards."""
    events = _saves().filter(subject__in=[str(number) for number in range(max(newest - count, 0) + 1, newest + 1)])
    return [Version(int(event.subject), event.actor, event.at, details(event)["note"]) for event in events]


def authors_since(opened: PolicySet, today: PolicySet) -> str:
    """Name the people who saved the versions after `opened`."""
    later = _saves().values_list("actor", flat=True)[: max(today.version - opened.version, 0)]
    return first_of(list(dict.fromkeys(f"the {name}" if name == COMMAND_LINE.name else name for name in later)), 3)


def group_names() -> list[str]:
    return list(Group.objects.order_by("name").values_list("name", flat=True))


def save(
    actor: Actor, rules: Iterable[Rule], *, based_on: int | None = None, note: str = "", source: str = ""
) -> PolicySet:
    """Replace the whole list. `based_on` is the version that the admin was looking at."""
    actor.require(Role.ADMIN, "change policies")
    with admin_change(actor) as record:
        before = current()
        if based_on is not None and based_on != before.version:
            author = next((saved.author for saved in versions(before.version, 1)), "nobody")
            raise Conflict(
                f"The policies have changed since you opened them: {author} saved version {before.version}. "
                "Nothing of yours was saved. Look at that version, then make your change again."
            )
        checked = _validate(identify(list(rules), before.rules), before)
        stored = [asdict(rule) for rule in checked]
        # Beside the rules and not in them, since release 0.1.0 cannot load a rule with a field that it does not know.
        beside = ("id", "key", "grants", "delay", "decide_from")
        identities = [{name: rule.pop(name) for name in beside} for rule in stored]
        # Not so `confirm`, where it is set: a process that would ignore it must not judge any call.
        stored = [{name: value for name, value in rule.items() if value or name != "confirm"} for rule in stored]
        record(
            SAVED, str(before.version + 1), note=note, rules=codec.plain(stored), identities=identities, source=source
        )
        return current()


def _validate(rules: tuple[Rule, ...], before: PolicySet) -> tuple[Rule, ...]:
    """Validate the rules. One that is in force passes as it is, so a stricter check never blocks other changes."""
    in_force = set(before.rules)
    try:
        checked = read_rules([rule if rule in in_force else as_options(rule) for rule in rules], group_names())
    except OptionError as mistake:
        place, key = mistake.path[0], ".".join(part for part in mistake.path if isinstance(part, str))
        raise Invalid(f"Policy {rules[int(place)].name!r}, `{key}`: {mistake}") from None
    return tuple(replace(each, key=rule.key) for each, rule in zip(checked, rules, strict=True))


def _saves() -> QuerySet[AdminEvent]:
    return AdminEvent.objects.filter(type=SAVED).order_by("-seq")


def _first(saves: QuerySet[AdminEvent]) -> PolicySet | None:
    found = saves.values_list("seq", "hash").first()
    return _load(found[0], bytes(found[1])) if found else None


@lru_cache(maxsize=32)
def _load(seq: int, hash: bytes) -> PolicySet:
    event = AdminEvent.objects.get(seq=seq)
    saved = details(event)
    identities = saved.get("identities") or [{"key": rule["name"]} for rule in saved["rules"]]
    rules = tuple(_stored_rule(rule | identity) for rule, identity in zip(saved["rules"], identities, strict=True))
    return PolicySet(int(event.subject), rules, f"{event.subject}-{hash.hex()[:8]}")


def _stored_rule(stored: dict[str, Any]) -> Rule:
    """Load a rule without validating it, since a later release's stricter check must not take it out of force."""
    fields: dict[str, Any] = {key: tuple(v) if isinstance(v, list) else v for key, v in stored.items()}
    fields["then"], fields["on_timeout"] = Then(stored["then"]), OnTimeout(stored["on_timeout"])
    fields["escalate"] = tuple(Escalation(step["after"], tuple(step["to"])) for step in stored["escalate"])
    fields["decide_from"] = tuple(map(Place, stored.get("decide_from", ())))
    if limit := stored["limit"]:
        fields["limit"] = Limit(**{**limit, "max": Decimal(limit["max"])})
    if offer := stored.get("grants"):
        fields["grants"] = GrantOffer(**offer)
    return Rule(**fields)


# What importing a file would do to the policies in force, given the version that the file was exported from.


@dataclass(frozen=True)
class ImportPlan:
    """What importing a file would do to the policies in force."""

    opened: PolicySet
    """What the file's author started from. For a file that does not say, it is what is in force."""
    today: PolicySet
    rules: tuple[Rule, ...]
    """The file's own."""
    merged: MergeResult
    """The file's changes on top of today's version, which wins where they clash."""

    @property
    def undoes_others(self) -> bool:
        """Whether saving the file as it is would undo a change that its author had not seen."""
        return self.merged.rules != self.rules


def plan_import(file: PolicyFile, source: str = "") -> ImportPlan:
    """Work out what importing a file would do, given the version that it was exported from.

    `source` names a file that may have been imported before. Its author has seen what that import saved.
    """
    today = current()
    opened = (file.based_on and (imported_from(source) or find_by_stamp(file.based_on))) or today
    rules = identify(file.rules, opened.rules)
    return ImportPlan(opened, today, rules, rebase(opened.rules, rules, today.rules, mine_wins=False))
