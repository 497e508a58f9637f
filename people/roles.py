"""Roles, the names of groups, and the actor on whose authority something is done."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from functools import cached_property

from django.db.models import Q

from sayso import options
from sayso.exceptions import Forbidden, Invalid, suggest


class Role(StrEnum):
    REQUESTER = "requester"  # Starts runs and sees their own.
    VIEWER = "viewer"  # Sees everything, within their teams.
    APPROVER = "approver"  # Decides actions, and sees only what is or was put to them.
    OPERATOR = "operator"  # Sees everything; pauses, resumes and cancels runs; settles unknown outcomes.
    AUDITOR = "auditor"  # Sees everything, in every team, and changes nothing.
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
class Cover:
    """An absence as its stand-in holds it."""

    absence_id: int
    absent: "Actor"
    """The person who is away, with no role but approver, and with no covers of their own to pass on."""
    since: datetime
    until: datetime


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
    token_team: str = ""
    """The team whose outside agents their token speaks for."""
    teams: Mapping[str, str] = field(default_factory=dict, compare=False, repr=False)
    """The team of every agent that has one, whoever is in it."""
    narrowed_to: str = ""
    """The one team that they chose to look at. It only takes away, and only from lists: see `people.narrowing`."""
    covers: Sequence[Cover] = field(default=(), compare=False, repr=False)
    """The absences that name them as the stand-in. `approvals.terms` says which are in force, and what they allow."""

    def has(self, *roles: Role) -> bool:
        """Check whether they hold any of the roles."""
        return not self.roles.isdisjoint(roles)

    @property
    def sees_every_run(self) -> bool:
        """Whether they see every run of the agents that they reach, and with it the agents' code and all statistics."""
        return self.has(Role.VIEWER, Role.OPERATOR, Role.AUDITOR)

    # Teams and tokens say which agents a person reaches, and roles say what they may do there. Where a method takes
    # `behind`, that is the rest of `runs.teams.agents_behind`.

    def team_of(self, *agents: str) -> str:
        """Return the team of the first of these agents that has one, or an empty string."""
        return next((self.teams[agent] for agent in agents if agent in self.teams), "")

    def is_in_team_of(self, *agents: str) -> bool:
        """Check whether they are a member of that team, if there is one. No role makes anyone a member."""
        return (team := self.team_of(*agents)) == "" or team in self.groups

    def token_reaches(self, agent: str) -> bool:
        """Check whether their token, if it is limited to some agents, includes this one."""
        return self.agents is None or agent in self.agents

    def acts_on(self, agent: str, *behind: str) -> bool:
        """Check whether they may use their roles on an agent: it has no team, or is their team's, or they are admin."""
        return self.token_reaches(agent) and (self.has(Role.ADMIN) or self.is_in_team_of(agent, *behind))

    def reaches(self, agent: str, *behind: str) -> bool:
        """Check whether they may see an agent's things, as far as their roles show them."""
        team = self.team_of(agent, *behind)
        return (
            self.token_reaches(agent) and self.narrowed_to in ("", team) and (self._sees_every_team or self._sees(team))
        )

    @cached_property
    def closed_agents(self) -> list[str]:
        """The agents whose team keeps them from seeing them."""
        return (
            [] if self._sees_every_team else sorted(name for name, team in self.teams.items() if not self._sees(team))
        )

    @property
    def reaches_every_agent(self) -> bool:
        return self.agents is None and not self.closed_agents and not self.narrowed_to

    @property
    def chosen_agents(self) -> list[str]:
        """The agents of the team that they are narrowed to."""
        return sorted(name for name in self.teams if self.teams[name] == self.narrowed_to)

    def reach(self, column: str = "agent") -> Q:
        """Return `reaches` as a filter on a column that holds an agent's name. For runs, use `visible_runs`."""
        among = Q() if self.agents is None else Q((f"{column}__in", sorted(self.agents)))
        among &= Q((f"{column}__in", self.chosen_agents)) if self.narrowed_to else Q()
        return among & ~Q((f"{column}__in", closed)) if (closed := self.closed_agents) else among

    @property
    def _sees_every_team(self) -> bool:
        return self.has(Role.ADMIN, Role.AUDITOR)

    def _sees(self, team: str) -> bool:
        return team in ("", self.token_team) or team in self.groups

    def require_team(self, doing: str, *agents: str) -> None:
        """Raise `Forbidden` unless they act on an agent that they can see. `doing` is as for `require`."""
        if not self.acts_on(*agents):
            raise Forbidden(f"To {doing} takes a member of the team {self.team_of(*agents)}. Ask an admin.")

    def require(self, role: Role, doing: str) -> None:
        """Raise `Forbidden` unless they hold the role. `doing` completes the message, as in "To add people ..."."""
        if role not in self.roles:
            holder = "this token does not have" if self.via.startswith("token") else "you do not have"
            raise Forbidden(f"To {doing} takes the {role} role, which {holder}. Ask an admin.")
        if role in (Role.ADMIN, Role.AUDITOR) and self.agents is not None:
            raise Forbidden(f"To {doing} affects every agent, and this token is limited to some.")


# Whoever can run commands holds the keys already. The space keeps any user from taking the name.
COMMAND_LINE = Actor("command line", frozenset(Role), via="command line")
WORKER = Actor("a worker", frozenset(), via="a worker")
"""Who stores what an agent's code declares."""
