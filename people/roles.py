"""Roles, the names of groups, and the actor on whose authority something is done."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from sayso import options
from sayso.exceptions import Forbidden, Invalid, suggest


class Role(StrEnum):
    REQUESTER = "requester"  # Starts runs and sees their own.
    VIEWER = "viewer"  # Sees everything.
    APPROVER = "approver"  # Decides actions, and sees only what is or was put to them.
    OPERATOR = "operator"  # Sees everything; pauses, resumes and cancels runs; settles unknown outcomes.
    ADMIN = "admin"  # All of these, plus policies and people. Not a member of every group.


def parse_roles(names: Iterable[str]) -> list[str]:
    """Return the roles with these names, in their standard order. Raise `Invalid` for an unknown one."""
    known = [role.value for role in Role]
    wanted = {name.strip().lower() for name in names}
    for name in sorted(wanted - set(known)):
        raise Invalid(f"There is no role {name!r}. {suggest(name, known)}")
    return [role for role in known if role in wanted]


def group_name(text: str) -> str:
    """Return the standard spelling of a group's name, or raise `Invalid`."""
    if name := options.canonical_group_name(text):
        return name
    raise Invalid(f"{text!r} cannot name a group. {options.GROUP_NAME_RULE}")


def effective(names: Iterable[str]) -> frozenset[Role]:
    """Return the roles that these names give. An admin has every role."""
    roles = frozenset(map(Role, names))
    return frozenset(Role) if Role.ADMIN in roles else roles


@dataclass(frozen=True)
class Actor:
    """A person with the rights that they hold just now, narrowed by the token if they came with one."""

    name: str
    roles: frozenset[Role]
    groups: frozenset[str] = frozenset()
    user_id: int | None = None
    agents: frozenset[str] | None = None
    """The only agents that they may touch, or None for all."""
    via: str = "console"
    token_id: int | None = None

    def has(self, *roles: Role) -> bool:
        """Check whether they hold any of the roles."""
        return not self.roles.isdisjoint(roles)

    @property
    def sees_every_run(self) -> bool:
        """Whether they see every run of the agents that they reach, and with it the agents' code and all statistics."""
        return self.has(Role.VIEWER, Role.OPERATOR)

    def reaches(self, agent: str) -> bool:
        """Check whether their token, if it is limited to some agents, includes this one."""
        return self.agents is None or agent in self.agents

    def require(self, role: Role, doing: str) -> None:
        """Raise `Forbidden` unless they hold the role. `doing` completes the message, as in "To add people ..."."""
        if role not in self.roles:
            holder = "this token does not have" if self.via.startswith("token") else "you do not have"
            raise Forbidden(f"To {doing} takes the {role} role, which {holder}. Ask an admin.")
        if role is Role.ADMIN and self.agents is not None:
            raise Forbidden(f"To {doing} affects every agent, and this token is limited to some.")


# Whoever can run commands holds the keys already. The space keeps any user from taking the name.
COMMAND_LINE = Actor("command line", frozenset(Role), via="command line")
