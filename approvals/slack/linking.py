"""Links a person's Slack account to their Sayso account, and unlinks it.

The proof makes a round trip. Sayso shows the person a code, they give it to the app in Slack, and the app answers with
a link that they confirm in Sayso. The link works only for the person who got the code. So a link that is sent to
someone else is useless, and so is a code, since its link goes to whoever typed it.
"""

import re
import secrets
from dataclasses import asdict, dataclass, replace
from typing import Any

from django.core.cache import cache

from approvals.models import SlackAccount
from approvals.notifications.channels.slack import calling
from people.accounts import find_user
from people.admin_chain import Recorder, admin_change
from people.keys import keyring
from people.models import User
from people.roles import COMMAND_LINE, Actor, Role
from people.signin import throttling
from runs import clock
from sayso.exceptions import Conflict, Invalid

LINKED, UNLINKED = "slack.linked", "slack.unlinked"
MINUTES = 10
_ALPHABET = "ABCDEFGHJKMNPQRSTVWXYZ23456789"  # None of them is easily read as another.
_START_AGAIN = "Get a new code in Sayso, under My account."


@dataclass(frozen=True)
class Member:
    """A Slack user, as Slack named them in a request."""

    workspace: str
    id: str
    name: str


@dataclass(frozen=True)
class PendingLink:
    """A link that is under way. It is kept in the cache, under a keyed hash of the secret that it waits for."""

    user_id: int
    session_hash: str
    """Whatever ends the person's sessions changes this, and so ends the attempt."""
    until: float
    page: str
    """The address of the page that confirms it, as the person's browser reaches it."""
    workspace: str
    workspace_name: str
    member: str = ""
    name: str = ""


def new_code(user: User, page: str) -> tuple[str, PendingLink]:
    """Start linking, and return the code to give to the app. Raises `Undelivered` if Slack cannot be asked."""
    _require_unlinked(user)
    throttling.count_attempt(throttling.AttemptLimit(("slack codes of", user.pk), 10, MINUTES), of="codes")
    with calling() as slack:
        app = slack.auth_test()
    if app.get("is_enterprise_install"):
        raise Conflict("The Slack app is installed in a whole organisation. An admin must install it in one workspace.")
    code = "-".join("".join(secrets.choice(_ALPHABET) for _ in range(4)) for _ in range(3))
    until = clock.after(MINUTES * 60).timestamp()
    pending = PendingLink(user.pk, user.get_session_auth_hash(), until, page, app["team_id"], app["team"])
    cache.set(_code_key(code), asdict(pending), MINUTES * 60)
    return code, pending


def redeem(code: str, member: Member) -> tuple[User, str]:
    """Use up a code that a Slack user has typed. Return whose it is, and the link with which they can confirm."""
    pending, user = _find(key := _code_key(code), "code")
    if member.workspace != pending.workspace:
        raise Invalid("Only a member of the workspace that the app is installed in can link an account.")
    _require_unclaimed(member.workspace, member.id)
    _use_up(key, "code")
    secret = secrets.token_urlsafe(24)
    claimed = replace(pending, member=member.id, name=member.name[:100])
    cache.set(_link_key(user, secret), asdict(claimed), MINUTES * 60)
    return user, f"{pending.page}?key={secret}"


def awaiting(user: User, secret: str) -> PendingLink:
    """Return the link that this person may confirm with this secret, or raise `Invalid`."""
    return _find(_link_key(user, secret), "link")[0]


def confirm(user: User, secret: str, address: str) -> SlackAccount:
    """Link the Slack user that the secret was given to. `address` is the browser's, for the record."""
    with admin_change(user.as_actor()) as record:
        pending = awaiting(user, secret)
        _require_unlinked(user)
        _require_unclaimed(pending.workspace, pending.member)
        _use_up(_link_key(user, secret), "link")
        account = SlackAccount.objects.create(
            user=user, workspace=pending.workspace, member=pending.member, name=pending.name
        )
        record(LINKED, user.username, **_facts(account), address=address)
    return account


def unlink(actor: Actor, name: str) -> User:
    """Unlink a person's Slack account. They may do so themselves, and so may an admin."""
    user = find_user(name)
    if actor.user_id != user.pk:
        actor.require(Role.ADMIN, "unlink someone else's Slack account")
    with admin_change(actor) as record:
        if not _remove(user, record, "unlinked"):
            raise Conflict(f"{user.username} has no linked Slack account.")
    return user


def unlink_on_reset(user: User, record: Recorder, reason: str, **signal: Any) -> None:
    """Unlink someone whose access is being reset, since whoever got into their account may have made the link."""
    _remove(user, record, reason)


def unlink_restored() -> None:
    """Unlink every account that was linked at a backup, since any of them may have been unlinked after it."""
    with admin_change(COMMAND_LINE) as record:
        for user in User.objects.filter(slack_account__isnull=False):
            _remove(user, record, "restored from a backup")


def _remove(user: User, record: Recorder, reason: str) -> bool:
    """Delete a person's link within an admin change, and return whether they had one."""
    if account := SlackAccount.objects.filter(user=user).first():
        record(UNLINKED, user.username, **_facts(account), reason=reason)
        account.delete()
    return account is not None


def linked_to(workspace: str, member: str) -> User | None:
    return User.objects.filter(slack_account__workspace=workspace, slack_account__member=member).first()


def _facts(account: SlackAccount) -> dict[str, Any]:
    return {"workspace": account.workspace, "member": account.member, "name": account.name}


def _require_unlinked(user: User) -> None:
    if SlackAccount.objects.filter(user=user).exists():
        raise Conflict("You have linked a Slack account already. Unlink it first.")


def _require_unclaimed(workspace: str, member: str) -> None:
    if holder := linked_to(workspace, member):
        raise Conflict(f"This Slack account is linked to {holder.username} already. Unlink it first.")


def _code_key(code: str) -> str:
    return keyring().keyed_hash("slack code", re.sub(r"[\W_]", "", code).upper())


def _link_key(user: User, secret: str) -> str:
    return keyring().keyed_hash("slack link", user.pk, secret)


def _find(key: str, what: str) -> tuple[PendingLink, User]:
    if stored := cache.get(key):
        pending = PendingLink(**stored)
        user = User.objects.get(pk=pending.user_id)
        if clock.now().timestamp() < pending.until and user.get_session_auth_hash() == pending.session_hash:
            return pending, user
    mistake = "is mistyped" if what == "code" else "was made for someone else"
    raise Invalid(f"This {what} {mistake}, has been used or is over {MINUTES} minutes old. {_START_AGAIN}")


def _use_up(key: str, what: str) -> None:
    if not cache.delete(key):
        raise Invalid(f"This {what} has just been used. {_START_AGAIN}")
