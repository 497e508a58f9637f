"""Which team a run belongs to, in Python and as a filter.

It is that of the run's agent. If that agent has none, it is the team of the run that this one was made from, since it
holds that run's data: its parent, the run that it forks or undoes, or the first of its conversation. That run's
team is found in the same way.
"""

import json
from collections.abc import Collection
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any

from django.db.models import BooleanField, F, Func, Q

from people import teams
from people.admin_chain import admin_change
from people.models import AgentTeam, agents_teams
from people.roles import WORKER, Actor, Role, group_name
from runs import clock
from runs.conversations import earlier_runs
from runs.models import Run, Worker
from runs.models.published import known_agents
from sayso.exceptions import Conflict, NotFound, suggest

OF_APPROVAL = "approval"
"""A `through` for approvals. Most say enough of their run that it need not be read."""
_COLUMNS = ("agent", "parent_id", "forked_from_id", "undoes_id", "continues_id", "conversation")


def agents_behind(run: Run, actor: Actor) -> tuple[str, ...]:
    """Return the agents that can give a run its team, nearest first, for the methods of `actor`."""
    return lineage_of(run) if _source_of(run) and actor.teams else (run.agent,)


def lineage_of(run: Run) -> tuple[str, ...]:
    """Return the same, whether or not any agent has a team yet."""
    agents, source = [run.agent], _source_of(run)
    while source:
        agent, source = _agent_and_source(source)
        agents.append(agent)
    return tuple(agents)


def is_standalone(run: Run) -> bool:
    """Check whether a run was made from no other, so that its agent alone gives it its team."""
    return not _source_of(run)


def _source_of(run: Run) -> str | None:
    return run.parent_id or run.forked_from_id or run.undoes_id or (run.continues_id and run.conversation)


@lru_cache(maxsize=4096)
def _agent_and_source(run_id: str) -> tuple[str, str | None]:
    """Return a run's agent and the id of the run that it was made from, which never change."""
    run = Run.objects.only(*_COLUMNS).filter(id=run_id).first()
    return (run.agent, _source_of(run)) if run else ("", None)


def team_of(run: Run, actor: Actor) -> str:
    """Return a run's team as this actor's rights were read, or an empty string."""
    return actor.team_of(*agents_behind(run, actor))


def reaches(actor: Actor, run: Run) -> bool:
    """Check whether a run's team, and the actor's token, let them see it. Their roles have a say too."""
    return actor.reaches(*agents_behind(run, actor))


def acts_on(actor: Actor, run: Run) -> bool:
    """Check whether a run's team, and the actor's token, let them act on it."""
    return actor.acts_on(*agents_behind(run, actor))


def runs_of_teams(actor: Actor, agents: Collection[str], through: str = "") -> Q:
    """Return a filter for the runs that have their team from one of these agents, each of which has a team.

    `through` leads from the filtered model to its run, as in `"run__"`, or is `OF_APPROVAL`.
    """
    return Q(_OfTeams(through, agents, actor.teams))


class _OfTeams(Func):
    """Whether the nearest agent that has a team, of a run's own and those behind it, is among `agents`.

    This is plain SQL because the ORM's form joins every level of ancestors, and prepares each agent's name anew for
    each of them. With 20 teams that takes longer than the rest of a page. So each list of names is one parameter.
    """

    output_field = BooleanField()
    _SOURCE = """COALESCE(above.parent_id, above.forked_from_id, above.undoes_id,
        CASE WHEN above.continues_id IS NOT NULL THEN above.conversation END)"""
    # The search upwards ends at the first agent that has a team, so only the last that it finds can be among `agents`.
    _SQL = """({agent} {among} OR CASE WHEN {has_source} AND NOT {agent} {among} THEN EXISTS(
        WITH RECURSIVE behind(source, agent) AS (
            SELECT {source}, above.agent FROM runs_run above WHERE above.id = {run}
            UNION ALL
            SELECT {source}, above.agent FROM behind JOIN runs_run above ON above.id = behind.source
            WHERE {find}(%s, '"' || behind.agent || '"') = 0
        ) SELECT 1 FROM behind WHERE {find}(%s, '"' || behind.agent || '"') > 0
    ) ELSE FALSE END)"""

    def __init__(self, through: str, agents: Collection[str], with_team: Collection[str]) -> None:
        self._of_approval = through == OF_APPROVAL
        of_run = ("agent", "id", "parent_id", "forked_from_id", "undoes_id", "continues_id")
        columns = ("agent", "run_id", "standalone") if self._of_approval else (through + each for each in of_run)
        super().__init__(*map(F, columns))
        self._agents, self._with_team = (json.dumps(sorted(names))[1:-1] for names in (agents, with_team))

    def as_sql(self, compiler: Any, connection: Any, *args: Any, **options: Any) -> Any:
        agent, run, *rest = (compiler.compile(each)[0] for each in self.get_source_expressions())
        has_source = f"NOT {rest[0]}" if self._of_approval else f"COALESCE({', '.join(rest)}) IS NOT NULL"
        if connection.vendor == "sqlite":
            among, find, listed = "IN (SELECT value FROM json_each(%s))", "instr", "[{}]"
        else:
            among, find, listed = "= ANY(%s::text[])", "strpos", "{{{}}}"
        sql = self._SQL.format(agent=agent, run=run, source=self._SOURCE, has_source=has_source, among=among, find=find)
        return sql, [listed.format(self._agents), listed.format(self._with_team), self._with_team, self._agents]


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

    @cached_property
    def _nobody(self) -> Actor:
        return replace(WORKER, teams=agents_teams())

    @property
    def exist(self) -> bool:
        return bool(self._nobody.teams)

    def of(self, run: Run) -> str:
        return team_of(run, self._nobody)

    def agent_giving_team(self, run: Run) -> str:
        """Return the agent from which a run has its team. It must have one."""
        return next(agent for agent in lineage_of(run) if agent in self._nobody.teams)

    def may_tell(self, source: Run, recipient: Run) -> bool:
        """Check whether one run's data may reach another: it has no team, or both have the same."""
        if source.id == recipient.id or (source.agent, source.parent_id, source.conversation) == (
            recipient.agent,
            recipient.parent_id,
            recipient.conversation,
        ):
            return True
        return self.of(source) in ("", self.of(recipient))

    def turns_before(self, run: Run) -> list[Run]:
        """Return the earlier turns that a run's approvals may quote. Their agents may have gone to other teams."""
        return [turn for turn in earlier_runs(run) if self.may_tell(turn, run)]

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
        live = Worker.objects.alive(clock.now()).values_list("agents", flat=True)
        if AgentTeam.objects.filter(agent=agent, in_code=True).exists() and any(agent in each for each in live):
            raise Conflict(f"The code of {agent} names its team. Change `team=` there, and restart its workers.")
        return teams.assign(actor, agent, name)
