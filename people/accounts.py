"""Adds, changes and disables people, and changes who is in a group."""

import re
from collections.abc import Callable, Iterable

from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.core.validators import MaxLengthValidator, validate_email
from django.db.models import F
from django.dispatch import Signal
from django.utils import timezone

from people.admin_chain import Recorder, admin_change
from people.models import Group, User
from people.roles import Actor, Role, group_name, parse_roles
from sayso.exceptions import Conflict, Invalid, NotFound, suggest

_USERNAME = re.compile(r"\w[\w.@+-]{0,149}")

access_reset = Signal()
"""Sent when a person is disabled, or their account is taken back from whoever may have got into it.

It is sent within the change, with `user`, `record` and `reason`, so that other apps can end the ways in that they keep.
"""


def user_named(name: str) -> User | None:
    """Return the user with this name, however it is capitalised, or None."""
    name = User.normalize_username(name).strip().lower()
    return User.objects.filter(username=name).first() if _USERNAME.fullmatch(name) else None


def find_user(name: str) -> User:
    """Return the user with this name, or raise `NotFound` and suggest a similar name."""
    if user := user_named(name):
        return user
    name = name.strip().lower()
    raise NotFound(f"There is no user {name!r}. {suggest(name, User.objects.values_list('username', flat=True))}")


def add_user(
    actor: Actor,
    name: str,
    *,
    roles: Iterable[str] = (),
    groups: Iterable[str] = (),
    email: str = "",
    password: str | None = None,
) -> User:
    """Add a person, and any group that is missing. Without a password they can use only tokens and sign-in links."""
    actor.require(Role.ADMIN, "add people")
    user = User(
        username=User.normalize_username(name).strip().lower(), roles=parse_roles(roles), email=_clean_email(email)
    )
    if not _USERNAME.fullmatch(user.username):
        raise Invalid(f"{name!r} cannot name a user. Use up to 150 letters, digits and . @ + - _, with no spaces.")
    names = sorted({group_name(group) for group in groups})
    _set_password(user, password)
    with admin_change(actor) as record:
        if User.objects.filter(username=user.username).exists():
            raise Conflict(f"The user {user.username!r} exists already. Open their page, or use `sayso user set`.")
        user.save()
        user.groups.set(get_or_create_groups(record, names))
        record("user.added", user.username, roles=user.roles, groups=names, email=user.email)
    return user


def set_user(actor: Actor, name: str, *, roles: Iterable[str], groups: Iterable[str]) -> User:
    """Replace a person's roles and groups."""
    actor.require(Role.ADMIN, "change people")
    new_roles, names = parse_roles(roles), sorted({group_name(group) for group in groups})
    with admin_change(actor) as record:
        user = find_user(name)
        before = {"roles": user.roles, "groups": sorted(user.as_actor().groups)}
        user.roles = new_roles
        user.save(update_fields=["roles"])
        user.groups.set(get_or_create_groups(record, names))
        require_remaining_admin(actor, user)
        if before != {"roles": new_roles, "groups": names}:
            record("user.changed", user.username, roles=new_roles, groups=names, before=before)
    return user


def set_email(actor: Actor, name: str, email: str) -> User:
    """Change a person's email address.

    Only an admin may, since an address receives reset links and can claim a single sign-on identity.
    """
    actor.require(Role.ADMIN, "change an email address")
    email = _clean_email(email)
    with admin_change(actor) as record:
        user = find_user(name)
        if (before := user.email) != email:
            user.email = email
            user.save(update_fields=["email"])
            record("user.email_set", user.username, email=email, before=before)
    return user


def set_active(actor: Actor, name: str, *, active: bool) -> User:
    """Disable or enable a person.

    A disabled person's approvals no longer count. Their sessions and tokens end, and enabling them revives none.
    """
    actor.require(Role.ADMIN, "disable or enable people")
    with admin_change(actor) as record:
        user = find_user(name)
        if user.is_active != active:
            user.is_active = active
            user.save(update_fields=["is_active"])
            record("user.enabled" if active else "user.disabled", user.username)
            if not active:
                require_remaining_admin(actor, user)
                for token in user.tokens.filter(revoked_at=None):
                    record("token.revoked", user.username, token=token.prefix, reason="disabled")
                user.tokens.filter(revoked_at=None).update(revoked_at=timezone.now())
                end_sessions(actor, name, reason="disabled")
                access_reset.send(User, user=user, record=record, reason="disabled")
    return user


def end_sessions(actor: Actor, name: str, *, reason: str = "signed out everywhere") -> None:
    """Sign a person out of every browser, and invalidate their unused links."""
    user = find_user(name)
    if actor.user_id != user.pk:
        actor.require(Role.ADMIN, "sign someone else out")
    with admin_change(actor) as record:
        User.objects.filter(pk=user.pk).update(sign_outs=F("sign_outs") + 1)
        if user.last_login:
            record("signin.ended", user.username, reason=reason)


def require_remaining_admin(actor: Actor, changed: User) -> None:
    """Raise `Conflict`, which rolls back the current change, if no admin is left who can sign in.

    Only a person is held to this. The command line can always add an admin, and the provider's word is final.
    """
    if actor.user_id is None:
        return
    admins = User.objects.filter(is_active=True, roles__icontains=Role.ADMIN)
    if not any(admin.has_usable_password() or admin.sso_subject for admin in admins):
        raise Conflict(f"{changed.username} is the last admin who can sign in. Make someone else an admin first.")


def set_password(actor: Actor, name: str, password: str) -> User:
    """Set a person's password. That ends their sessions, which are tied to the old one."""
    user = find_user(name)
    if actor.user_id != user.pk:
        actor.require(Role.ADMIN, "set someone else's password")
    _set_password(user, password)
    with admin_change(actor) as record:
        user.save(update_fields=["password"])
        record("user.password_set", user.username)
        if actor.user_id != user.pk:
            access_reset.send(User, user=user, record=record, reason="password reset")
    return user


def get_or_create_groups(record: Recorder, names: list[str]) -> list[Group]:
    """Return the groups with these names, creating and recording those that are missing."""
    groups = []
    for name in names:
        group, created = Group.objects.get_or_create(name=name)
        if created:
            record("group.added", name)
        groups.append(group)
    return groups


def _clean_email(text: str) -> str:
    if text := text.strip():
        try:
            validate_email(text)
            MaxLengthValidator(254)(text)
        except ValidationError:
            raise Invalid(f"{text!r} is not an email address.") from None
    return text


def _set_password(user: User, password: str | None) -> None:
    if password is not None:
        try:
            validate_password(password, user)
        except ValidationError as error:
            raise Invalid(" ".join(error.messages)) from None
    user.set_password(password)


# Changing who is in a group, which an on-call rota may do many times a day.


def find_group(name: str) -> Group:
    if group := Group.objects.filter(name=group_name(name)).first():
        return group
    raise NotFound(f"There is no group {name!r}. {suggest(name, Group.objects.values_list('name', flat=True))}")


def add_group(actor: Actor, name: str) -> Group:
    actor.require(Role.ADMIN, "add a group")
    return _change_members(actor, name, lambda members: members)


def set_members(actor: Actor, name: str, usernames: Iterable[str]) -> Group:
    """Replace the members, making the group if it is missing. One unknown name changes nothing."""
    actor.require(Role.ADMIN, "change a group")
    try:
        wanted = {find_user(username).pk for username in usernames}
    except NotFound as unknown:
        raise Invalid(str(unknown), {"members": "unknown user"}) from None
    return _change_members(actor, name, lambda members: wanted)


def set_member(actor: Actor, name: str, username: str, *, belongs: bool) -> Group:
    """Add one person to a group, or remove them from it."""
    actor.require(Role.ADMIN, "change a group")
    group, one = find_group(name), {find_user(username).pk}
    return _change_members(actor, group.name, lambda members: members | one if belongs else members - one)


def _change_members(actor: Actor, name: str, revise: Callable[[set[int]], set[int]]) -> Group:
    """Create the group if it is missing, and replace its members' ids with what `revise` returns for them."""
    with admin_change(actor) as record:
        [group] = get_or_create_groups(record, [group_name(name)])
        before = dict(group.members.values_list("pk", "username"))
        if (after := revise(set(before))) != before.keys():
            group.members.set(after)
            now = sorted(group.members.values_list("username", flat=True))
            record("group.changed", group.name, members=now, before=sorted(before.values()))
    return group
