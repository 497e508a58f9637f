"""Changing who is in a group, which an on-call rota may do many times a day."""

from collections.abc import Callable, Iterable

from people.accounts import find_user, make_groups
from people.chain import admin_change
from people.models import Group
from people.refusals import Invalid, NotFound
from people.roles import Actor, Role, group_name
from sayso.errors import suggest


def find_group(name: str) -> Group:
    if group := Group.objects.filter(name=group_name(name)).first():
        return group
    raise NotFound(f"There is no group {name!r}. {suggest(name, Group.objects.values_list('name', flat=True))}")


def add_group(actor: Actor, name: str) -> Group:
    actor.require(Role.ADMIN, "add a group")
    return _change(actor, name, lambda members: members)


def set_members(actor: Actor, name: str, usernames: Iterable[str]) -> Group:
    """Replace the members, making the group if it is missing. One unknown name changes nothing."""
    actor.require(Role.ADMIN, "change a group")
    try:
        wanted = {find_user(username).pk for username in usernames}
    except NotFound as unknown:
        raise Invalid(str(unknown), {"members": "unknown user"}) from None
    return _change(actor, name, lambda members: wanted)


def set_member(actor: Actor, name: str, username: str, *, belongs: bool) -> Group:
    actor.require(Role.ADMIN, "change a group")
    group, one = find_group(name), {find_user(username).pk}
    return _change(actor, group.name, lambda members: members | one if belongs else members - one)


def _change(actor: Actor, name: str, revise: Callable[[set[int]], set[int]]) -> Group:
    with admin_change(actor) as record:
        [group] = make_groups(record, [group_name(name)])
        before = dict(group.members.values_list("pk", "username"))
        if (after := revise(set(before))) != before.keys():
            group.members.set(after)
            now = sorted(group.members.values_list("username", flat=True))
            record("group.changed", group.name, members=now, before=sorted(before.values()))
    return group
