"""Adding, changing and removing destinations. Each change is in the admin chain, without its address."""

from collections.abc import Iterable

from django.conf import settings
from django.db.models import Q, QuerySet, Value
from django.db.models.functions import Concat

from approvals.models import ALL_TEAMS, Channel, Destination, DestinationState, SlackAccount
from approvals.notifications.channels import chat, mail, webhook
from approvals.notifications.channels.common import Address, seal
from approvals.notifications.outbox import FOR_WEBHOOKS, matching, subscribed
from people.accounts import find_user
from people.admin_chain import admin_change
from people.models import Group, User
from people.roles import Actor, Role
from people.sql import Statement
from runs.ids import new_id
from sayso.exceptions import Conflict, Invalid, NotFound, suggest
from sayso.text import folded

LONGEST_ADDRESS = 2000
LONGEST_NAME = 80
_CHECKS = {Channel.MAIL: mail.check, Channel.CHAT: chat.check, Channel.WEBHOOK: webhook.check}


def existing() -> QuerySet[Destination]:
    """Return the destinations that have not been removed. A Slack account is one only while it is linked."""
    found = Destination.objects.exclude(state=DestinationState.REMOVED).order_by("id")
    if not settings.SAYSO_SLACK_BOT_TOKEN:
        return found.exclude(channel=Channel.SLACK)
    linked = SlackAccount.objects.annotate(audience=Concat(Value("user:"), "user__username")).values("audience")
    return found.filter(~Q(channel=Channel.SLACK) | Q(audience__in=linked))


def enabled() -> QuerySet[Destination]:
    """Return the destinations that are turned on and can be sent to."""
    on = existing().filter(state=DestinationState.ON)
    return on if mail.is_set_up() else on.filter(of_account=False)


def failing() -> QuerySet[Destination]:
    """Return the enabled destinations whose latest attempt failed."""
    return enabled().exclude(error="")


_ANY_ERROR = Statement("SELECT 1 FROM approvals_destination WHERE error <> '' LIMIT 1")


def count_failing() -> int:
    """Count those that are `failing`. Every page of an admin's asks, and the answer is nearly always none."""
    return failing().count() if _ANY_ERROR.first() else 0


def find(actor: Actor, destination_id: str) -> Destination:
    visible = existing() if actor.has(Role.ADMIN) else existing().filter(audience=f"user:{actor.name}")
    if destination_id.isascii() and destination_id.isalnum() and (found := visible.filter(id=destination_id).first()):
        return found
    raise NotFound("There is no such destination, or it is not yours to see.")


def add(
    actor: Actor,
    channel: Channel,
    target: str,
    *,
    name: str = "",
    audience: str = "",
    events: Iterable[str] = (),
    with_summary: bool = False,
) -> tuple[Destination, Address]:
    """Validate and save a destination. Return it with its address, which holds a webhook's secret."""
    actor.require(Role.ADMIN, "add a destination")
    if len(target := target.strip()) > LONGEST_ADDRESS or not target.isprintable() or " " in target:
        raise Invalid(f"An address is one line of at most {LONGEST_ADDRESS:,} characters, with no spaces.")
    address = _CHECKS[channel](target)
    new = Destination(id=new_id(), channel=channel, audience=_audience(audience), events=_globs(events))
    if not subscribed(new):
        raise Invalid(
            "Those events are addressed to no person, group or team. Choose others, or a webhook for everything."
        )
    new.sealed, new.with_summary = seal(address, new.id), with_summary and channel is not Channel.WEBHOOK
    with admin_change(actor) as record:
        new.name = _unique_name(name, new)
        new.save(force_insert=True)
        terms = {"told_of": new.whose, "events": new.events, "with_summary": new.with_summary}
        record("destination.added", str(new), name=new.name, **terms)
    return new, address


def rename(actor: Actor, destination_id: str, name: str) -> Destination:
    actor.require(Role.ADMIN, "rename a destination")
    with admin_change(actor) as record:
        destination = find(actor, destination_id)
        if (name := _unique_name(name, destination)) != (before := destination.name):
            destination.name = name
            destination.save(update_fields=["name"])
            record("destination.renamed", str(destination), name=name, before=before)
    return destination


def set_team(actor: Actor, destination_id: str, audience: str) -> Destination:
    """Say whose agents a shared destination hears of: `team:NAME`, `ALL_TEAMS`, or if empty those with no team."""
    actor.require(Role.ADMIN, "give a destination a team")
    with admin_change(actor) as record:
        destination = find(actor, destination_id)
        before, was_for_people = destination.whose, destination.is_for_people
        destination.audience = _audience(audience)
        if was_for_people or destination.is_for_people:
            raise Invalid("A person's or a group's destination hears only of what is theirs, so it takes no team.")
        if not subscribed(destination):
            raise Invalid("A seal covers every team, so a webhook for seals alone cannot be given to one.")
        if destination.whose != before:
            destination.save(update_fields=["audience"])
            record(
                "destination.team_set",
                str(destination),
                name=destination.name,
                told_of=destination.whose,
                before=before,
            )
    return destination


def switch(actor: Actor, destination_id: str, *, on: bool) -> Destination:
    """Turn a destination on or off. People may turn their own mail and Slack off and on, and admins any."""
    with admin_change(actor) as record:
        destination = find(actor, destination_id)
        if destination.channel not in (Channel.MAIL, Channel.SLACK):
            actor.require(Role.ADMIN, "turn a chat or a webhook on or off")
        if destination.on != on:
            destination.state = DestinationState.ON if on else DestinationState.OFF
            destination.save(update_fields=["state"])
            record(
                f"destination.turned_{destination.state}",
                str(destination),
                name=destination.name,
                told_of=destination.whose,
            )
    return destination


def remove(actor: Actor, destination_id: str) -> None:
    actor.require(Role.ADMIN, "remove a destination")
    with admin_change(actor) as record:
        destination = find(actor, destination_id)
        if destination.of_account:
            raise Conflict("Mail to a person's own address cannot be removed. Turn it off instead.")
        if destination.channel == Channel.SLACK:
            raise Conflict("Messages to a person's Slack account cannot be removed. Turn them off, or unlink it.")
        destination.state, destination.sealed = DestinationState.REMOVED, b""
        destination.save(update_fields=["state", "sealed"])
        record("destination.removed", str(destination), name=destination.name, told_of=destination.whose)


def create_account_mailboxes() -> None:
    """Create a mail destination for each active user with an email address, so that nobody has to ask for one."""
    names = User.objects.filter(is_active=True).exclude(email="").values_list("username", flat=True)
    opened = Destination.objects.filter(of_account=True).values_list("audience", flat=True)
    missing = sorted({f"user:{name}" for name in names} - set(opened))
    rows = [Destination(id=new_id(), channel=Channel.MAIL, audience=each, of_account=True) for each in missing]
    Destination.objects.bulk_create(rows, ignore_conflicts=True)


def create_slack_destinations() -> None:
    """Create a destination for each person who has linked a Slack account."""
    linked = SlackAccount.objects.values_list("user_id", "user__username")
    rows = [
        Destination(id=slack_destination_id(id), channel=Channel.SLACK, audience=f"user:{name}") for id, name in linked
    ]
    Destination.objects.bulk_create(rows, ignore_conflicts=True)


def slack_destination_id(user_id: int) -> str:
    """Return the id of a person's Slack destination. It is fixed, so that racing processes cannot make two."""
    return f"slack{user_id:015}"


def _unique_name(typed: str, destination: Destination) -> str:
    if len(name := " ".join(typed.split())) > LONGEST_NAME or not name.isprintable():
        problem = f"A name has up to {LONGEST_NAME} characters, all of them visible."
    elif name and folded(name) in map(folded, existing().exclude(id=destination.id).values_list("name", flat=True)):
        problem = f"Another destination is called “{name}”. Choose a name that tells them apart."
    else:
        return name
    raise Invalid(problem, {"name": problem})


def _audience(text: str) -> str:
    kind, _, name = text.partition(":")
    if kind == "user":
        return f"user:{find_user(name).username}"
    groups = list(Group.objects.values_list("name", flat=True))
    if text not in ("", ALL_TEAMS) and not (kind in ("group", "team") and name in groups):
        raise Invalid(f"There is no group {name!r}. {suggest(name, groups)}")
    return text


def _globs(events: Iterable[str]) -> list[str]:
    globs = list(dict.fromkeys(glob.strip() for glob in events))
    for glob in globs:
        if not matching([glob]):
            raise Invalid(f"{glob[:60]!r} matches no type of event. There are: {', '.join(FOR_WEBHOOKS)}.")
    return globs
