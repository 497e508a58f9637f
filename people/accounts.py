"""Adding, changing and disabling people."""

import re
from collections.abc import Iterable

from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.core.validators import validate_email

from people.chain import Recorder, admin_change
from people.models import Group, User
from people.refusals import Conflict, Invalid, NotFound
from people.roles import Actor, Role, parse_roles
from sayso.errors import suggest

_USERNAME = re.compile(r"\w[\w.@+-]{0,149}")
_GROUP = re.compile(r"\w[\w .-]{0,63}")


def find_user(name: str) -> User:
    name = name.strip().lower()
    if _USERNAME.fullmatch(name) and (user := User.objects.filter(username=name).first()):
        return user
    raise NotFound(f"There is no user {name!r}. {suggest(name, User.objects.values_list('username', flat=True))}")


def group_name(text: str) -> str:
    """The one spelling of a group's name."""
    name = " ".join(text.split()).lower()
    if not _GROUP.fullmatch(name):
        raise Invalid(f"{text!r} cannot name a group. Use up to 64 letters, digits, spaces, dots, _ or -.")
    return name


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
    user = User(username=User.normalize_username(name).strip().lower(), roles=parse_roles(roles), email=_email(email))
    if not _USERNAME.fullmatch(user.username):
        raise Invalid(f"{name!r} cannot name a user. Use up to 150 letters, digits and . @ + - _, with no spaces.")
    names = sorted({group_name(group) for group in groups})
    _set_password(user, password)
    with admin_change(actor) as record:
        if User.objects.filter(username=user.username).exists():
            raise Conflict(f"The user {user.username!r} exists already. Change them with `sayso user set`.")
        user.save()
        user.groups.set(make_groups(record, names))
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
        user.groups.set(make_groups(record, names))
        record("user.changed", user.username, roles=new_roles, groups=names, before=before)
    return user


def set_active(actor: Actor, name: str, *, active: bool) -> User:
    """A disabled person's browsers and tokens stop working at once, and their approvals no longer count."""
    actor.require(Role.ADMIN, "disable or enable people")
    with admin_change(actor) as record:
        user = find_user(name)
        if user.is_active != active:
            user.is_active = active
            user.save(update_fields=["is_active"])
            record("user.enabled" if active else "user.disabled", user.username)
    return user


def set_password(actor: Actor, name: str, password: str) -> User:
    user = find_user(name)
    if actor.user_id != user.pk:
        actor.require(Role.ADMIN, "set someone else's password")
    _set_password(user, password)
    with admin_change(actor) as record:
        user.save(update_fields=["password"])
        record("user.password_set", user.username)
    return user


def make_groups(record: Recorder, names: list[str]) -> list[Group]:
    groups = []
    for name in names:
        group, created = Group.objects.get_or_create(name=name)
        if created:
            record("group.added", name)
        groups.append(group)
    return groups


def _email(text: str) -> str:
    if text := text.strip():
        try:
            validate_email(text)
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
