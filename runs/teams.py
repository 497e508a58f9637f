"""Which team a run belongs to, in Python and as a filter.

It is that of the run's agent. If that agent has none, it is the team of the run that this one was made from, since it
holds that run's data: its parent, the run that it forks or undoes, or the first of its conversation. Failing that, it
is the team of that run's nearest ancestor that has one.
"""

from collections.abc import Collection
from dataclasses import replace
from functools import lru_cache

from django.db.models import Case, Exists, F, OuterRef, Q, When
from django.db.models.functions import Coalesce

from people import teams
from people.admin_chain import admin_change
from people.models import AgentTeam, agents_teams
from people.roles import WORKER, Actor, Role, group_name
from runs import clock
from runs.models import Run, Worker
from runs.models.published import known_agents
from runs.states import MAX_DEPTH
from sayso.exceptions import Conflict, NotFound, suggest

_UPWARDS = ["parent__" * levels + "agent" for levels in range(MAX_DEPTH + 1)]


def agents_behind(run: Run, actor: Actor) -> tuple[str, ...]:
    """Return the agents that can give a run its team, nearest first, for the methods of `actor`."""
    return lineage_of(run) if _source_of(run) and actor.teams else (run.agent,)


def lineage_of(run: Run) -> tuple[str, ...]:
    """Return the same, whether or not any agent has a team yet."""
    return (run.agent, *_agents_from(source)) if (source := _source_of(run)) else (run.agent,)


def _source_of(run: Run) -> str | None:
    return run.parent_id or run.forked_from_id or run.undoes_id or (run.continues_id and run.conversation)


@lru_cache(maxsize=4096)
def _agents_from(run_id: str) -> tuple[str, ...]:
    """Return the agents of a run and of its ancestors, which never change."""
    return tuple(filter(None, Run.objects.filter(id=run_id).values_list(*_UPWARDS).first() or ()))


def team_of(run: Run, actor: Actor) -> str:
    """Return a run's team as this actor's rights were read, or an empty string."""
    return actor.team_of(*agents_behind(run, actor))


def reaches(actor: Actor, run: Run) -> bool:
    """Check whether a run's team, and the actor's token, let them see it. Their roles have a say too."""
    return actor.reaches(*agents_behind(run, actor))


def acts_on(actor: Actor, run: Run) -> bool:
    """Check whether a run's team, and the actor's token, let them act on it."""
    return actor.acts_on(*agents_behind(run, actor))


def require_own_team(actor: Actor, run: Run, done: str) -> None:
    """Raise `Conflict` if a run has its team from another run. What is made from it would be too far from that one."""
    if (team := team_of(run, actor)) and run.agent not in actor.teams:
        raise Conflict(
            f"This run cannot be {done} by itself: it holds data of the team {team}, and its agent has no team. "
            f"Start from the run that it came from, or give {run.agent} a team."
        )


def runs_of_teams(actor: Actor, agents: Collection[str], through: str = "") -> Q:
    """Return a filter for the runs that have their team from one of these agents, each of which has a team.

    `through` leads from the filtered model to its run, as in `"run__"`.
    """
    named, with_team = sorted(agents), sorted(actor.teams)
    links = [f"{through}{link}" for link in ("parent", "forked_from", "undoes")]
    source = Coalesce(*(OuterRef(f"{link}_id") for link in links), OuterRef(f"{through}conversation"))
    nearest = Case(*(When(Q((f"{agent}__in", with_team)), then=F(agent)) for agent in _UPWARDS))
    inherits = Exists(Run.objects.filter(id=source).alias(nearest=nearest).filter(nearest__in=named))
    # The cheap conditions come first, so that only a teamless agent's run that has a source is looked into.
    has_source = Q(*((f"{link}__isnull", False) for link in [*links, f"{through}continues"]), _connector=Q.OR)
    return Q((f"{through}agent__in", named)) | (has_source & ~Q((f"{through}agent__in", with_team)) & inherits)


def in_chosen_team(actor: Actor, through: str = "") -> Q:
    """Return a filter for the runs of the team that the actor is narrowed to, or no filter if there is none."""
    return runs_of_teams(actor, actor.chosen_agents, through) if actor.narrowed_to else Q()


def in_sight(actor: Actor, through: str = "") -> Q:
    """Return a filter for the runs of no team or of one that the actor sees, whatever their roles and token."""
    return outside_of(actor, actor.closed_agents, through) & in_chosen_team(actor, through)


def outside_of(actor: Actor, closed: Collection[str], through: str = "") -> Q:
    """Return the opposite of `runs_of_teams`, which is no filter at all if there are no such agents."""
    return ~runs_of_teams(actor, closed, through) if closed else Q()


# What one run may be told of another, whoever is looking.


class RunTeams:
    """The teams of runs as they are stored now. Nothing is read until an answer depends on it."""

    def __init__(self) -> None:
        self._nobody = replace(WORKER, teams=agents_teams())

    @property
    def exist(self) -> bool:
        return bool(self._nobody.teams)

    def of(self, run: Run) -> str:
        return team_of(run, self._nobody)

    def may_tell(self, source: Run, recipient: Run) -> bool:
        """Check whether one run's data may reach another: it has no team, or both have the same."""
        if source.id == recipient.id or (source.agent, source.parent_id, source.conversation) == (
            recipient.agent,
            recipient.parent_id,
            recipient.conversation,
        ):
            return True
        return self.of(source) in ("", self.of(recipient))

    def sources_for(self, recipient: Run, through: str = "") -> Q:
        """Return `may_tell` as a filter for the runs whose data may reach this one."""
        own = self.of(recipient)
        return outside_of(self._nobody, [name for name, team in self._nobody.teams.items() if team != own], through)

    def open_to(self, agent: str, recipient: Run) -> bool:
        """Check whether a run may be told that an agent exists."""
        return self._nobody.team_of(agent) in ("", self.of(recipient))


def move(actor: Actor, agent: str, team: str | None) -> bool:
    """Give an agent, with all its runs, to a team or to none. Return whether that changed anything.

    This is for an agent whose code does not say: an outside one, one that is retired, or one that has lost its `team=`.
    """
    actor.require(Role.ADMIN, "change an agent's team")
    name = "" if team is None else group_name(team)
    with admin_change(actor):
        if agent not in (known := known_agents()):
            raise NotFound(f"No agent named {agent[:80]!r} has been seen. {suggest(agent[:80], known)}")
        live = Worker.objects.filter(alive_until__gt=clock.now()).values_list("agents", flat=True)
        if AgentTeam.objects.filter(agent=agent, in_code=True).exists() and any(agent in each for each in live):
            raise Conflict(f"The code of {agent} names its team. Change `team=` there, and restart its workers.")
        return teams.assign(actor, agent, name)
