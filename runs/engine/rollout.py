"""Publishes a worker's agents, and decides which version of an agent takes which run.

Only workers import agents' code, so they write to the database what the console needs to know of it.

While workers with different versions of an agent are up, the newest version that a live worker has is in force. It is
the one in `PublishedAgent`, and takes every new run. Versions are ordered by when Sayso first saw them. An older one
only finishes the workflows that it began, since other code might not replay them.
"""

import json
import logging
from dataclasses import asdict, dataclass
from datetime import datetime
from enum import StrEnum
from typing import Any

from django.conf import settings
from django.db import transaction
from django.db.models import Q

from people import teams
from people.models import AgentTeam, Installation
from people.roles import WORKER
from people.sql import Statement
from runs import clock
from runs.engine.catalog import Catalog, text_of
from runs.models import AgentVersion, PublishedAgent, PublishedTool, Worker
from sayso import Tool, codec
from sayso.agents import Workflow
from sayso.exceptions import DefinitionError
from sayso.options import UNDO_SUFFIX
from sayso.tools import NOT_WRITES

log = logging.getLogger(__name__)

# Every process reads these a few times a second.
_HOSTED = Statement("SELECT name, version, kind FROM runs_publishedagent WHERE kind <> 'outside'")
_IN_FORCE = Statement("SELECT name, version FROM runs_publishedagent WHERE name IN :names")
_REPORTS = Statement("SELECT versions, gone_at FROM runs_worker WHERE alive_until > :now AND name <> :without")


def lock() -> None:
    """Keep other workers from publishing until the transaction ends."""
    Installation.objects.select_for_update().values("pk").get()


def record_version(catalog: Catalog, name: str) -> None:
    """Store what this worker's version of an agent is made of, unless that version is known already."""
    agent = catalog.agents[name]
    made_of = {"text": codec.plain(text_of(agent)), "tools": sorted(catalog.offered_to(name))}
    made_of["models_used"] = [model.name for model in catalog.models.get(name, [])]
    AgentVersion.objects.get_or_create(agent=name, version=catalog.versions[name], defaults=made_of)


def put_in_force(catalog: Catalog, name: str) -> None:
    """Make this worker's version of an agent, and of its tools, the one that the console shows and new runs get."""
    agent, models = catalog.agents[name], catalog.models.get(name)
    _publish_team(name, catalog.teams.get(name))
    for tool in catalog.tools_of(name):
        _publish_tool(tool)
    described = {
        "kind": "workflow" if isinstance(agent, Workflow) else "model",
        "version": catalog.versions[name],
        "description": agent.description,
        "model": models[0].name if models else "",
        "owner": agent.owner or "",
        "tools": sorted(catalog.offered_to(name)),
        "budget": asdict(agent.budget),
        "input_schema": agent.input.schema if isinstance(agent, Workflow) and agent.input else None,
    }
    PublishedAgent.objects.update_or_create(name=name, defaults=described)


def _publish_team(name: str, team: str | None) -> None:
    """Store the team that an agent's code names. Code that names none, as after a rollback, opens nothing."""
    stored = AgentTeam.objects.filter(agent=name).first()
    if stored and stored.team != team and PublishedAgent.objects.filter(name=name, kind="outside").exists():
        raise DefinitionError(
            f"{name!r} is the name of an outside agent of the team {stored.team}, whose runs this agent would take "
            f"over. Rename it, or give it team={stored.team!r}."
        )
    if team:
        teams.assign(WORKER, name, team, in_code=True)
    elif stored:
        teams.assign(WORKER, name, stored.team, in_code=False)
        kept = "The code of %s names no team, so it stays in %s. `sayso team remove %s` opens it to everyone."
        log.warning(kept, name, stored.team, name)


@transaction.atomic
def add_tool(agent: str, tool: Tool) -> None:
    """Publish a tool that was first seen when a workflow called it."""
    lock()
    _publish_tool(tool)
    for published in PublishedAgent.objects.filter(name=agent):
        published.tools = sorted({*published.tools, tool.name})
        published.save(update_fields=["tools"])


def tools_agree(catalog: Catalog, name: str) -> bool:
    """Return whether the published tools promise what this worker's tools of an agent do."""
    own = {tool.name: {"name": tool.name, **_promises(tool)} for tool in catalog.tools_of(name)}
    rows = PublishedTool.objects.filter(name__in=own).values("name", "effect", "reversible", "untrusted", "secret")
    return all(own[row["name"]] == row for row in rows)


def _promises(tool: Tool) -> dict[str, Any]:
    flags = {"reversible": tool.reversible, "untrusted": tool.untrusted}
    return {"effect": tool.effect.value, "secret": list(tool.secret), **flags}


def _publish_tool(tool: Tool) -> None:
    if tool.effect in NOT_WRITES:
        PublishedTool.objects.filter(name=tool.name).exclude(effect__in=NOT_WRITES).update(read_since=clock.now())
    if not tool.undone_by:
        PublishedTool.objects.filter(name=tool.name + UNDO_SUFFIX).delete()
    shape = {"description": tool.description, "schema_json": json.dumps(tool.schema), "outside": False}
    shape["result_schema"] = tool.returns and tool.returns.schema
    PublishedTool.objects.update_or_create(name=tool.name, defaults=_promises(tool) | shape)


Report = dict[str, dict[str, str]]
"""What `Worker.versions` holds."""


class Duty(StrEnum):
    """What one worker does for one agent."""

    CURRENT = "current"  # Its version is in force.
    FINISHING = "finishing"  # It takes only the runs that its own version began.
    STANDBY = "standby"  # It takes nothing while a newer version is up.
    LEAVING = "leaving"  # It is shutting down.


@dataclass(frozen=True)
class Assignment:
    """How one agent's runs are shared out."""

    in_force: str
    finishing: frozenset[str] = frozenset()
    """The older versions that keep their own runs."""

    @classmethod
    def among(cls, in_force: str, at_work: set[str], *, is_workflow: bool) -> "Assignment":
        """Share an agent's runs among the versions that are at work. Only a workflow's runs stay with an older one."""
        return cls(in_force, frozenset(at_work - {in_force} if is_workflow else ()))

    def version_for(self, run_version: str) -> str:
        """Return the version that takes a run, given the one that last claimed it."""
        return run_version if run_version in self.finishing else self.in_force


def assignments() -> dict[str, Assignment]:
    """Return how each hosted agent's runs are shared out, as its live workers last reported."""
    reports = _live_reports()
    return {
        agent: Assignment.among(version, _at_work(agent, reports), is_workflow=kind == "workflow")
        for agent, version, kind in _HOSTED.rows()
    }


def _live_reports(without: str = "") -> list[Report]:
    """Return what each live worker last reported, apart from the one named `without`."""
    rows = _REPORTS.rows(now=clock.now(), without=without)
    # In production a killed worker is likely to be restarted, so its version keeps its runs for the rest of its lease.
    return [json.loads(versions) for versions, gone_at in rows if not (gone_at and settings.SAYSO_EMBEDDED)]


def _at_work(agent: str, reports: list[Report]) -> set[str]:
    own = [report[agent] for report in reports if agent in report]
    return {each["version"] for each in own if each["duty"] in (Duty.CURRENT, Duty.FINISHING)}


def queue_for(agent: str, version: str) -> str:
    """Return the name to wake a run under, so that only one version's workers hear of it."""
    return f"{agent}.{version}"


class Rollout:
    """One worker's view of which version takes which run. One that `is_alone` takes no notice of other workers."""

    def __init__(self, worker: str, catalog: Catalog, *, is_alone: bool) -> None:
        self._worker, self._catalog, self._is_alone = worker, catalog, is_alone
        self.assignments = {agent: Assignment(version) for agent, version in catalog.versions.items()}
        self._missed_since: dict[str, datetime] = {}
        self._has_handed_over = False

    def catch_up(self, agent: str, in_force: str | None) -> None:
        """Refresh at once if the version in force, as it was just read, is news."""
        if in_force and agent in self.assignments and in_force != self.assignments[agent].in_force:
            self.refresh()

    def takes(self, agent: str, run_version: str) -> bool:
        """Check whether this worker should take a run, given the version that last claimed it."""
        assignment = self.assignments.get(agent)
        return assignment is not None and assignment.version_for(run_version) == self._catalog.versions[agent]

    def runs(self) -> Q:
        """Return a filter for the runs that this worker `takes`."""
        plain, mixed = [], Q()
        for agent, assignment in self.assignments.items():
            match self.duty(agent):
                case Duty.CURRENT if not assignment.finishing:
                    plain.append(agent)
                case Duty.CURRENT:
                    mixed |= Q(agent=agent) & ~Q(version__in=sorted(assignment.finishing))
                case Duty.FINISHING:
                    mixed |= Q(agent=agent, version=self._catalog.versions[agent])
        return Q(agent__in=plain or [""]) | mixed

    def report(self, *, leaving: bool) -> Report:
        """Return this worker's version of each agent and its duty, for the heartbeat to store."""
        return {
            agent: {"version": version, "duty": Duty.LEAVING if leaving else self.duty(agent)}
            for agent, version in self._catalog.versions.items()
        }

    def duty(self, agent: str) -> Duty:
        own, assignment = self._catalog.versions[agent], self.assignments[agent]
        if assignment.in_force == own:
            return Duty.CURRENT
        return Duty.FINISHING if own in assignment.finishing else Duty.STANDBY

    def join(self) -> None:
        """Put each of this worker's agents in force, unless a live worker has a newer version. Needs a transaction."""
        peers = self._peers()
        for agent in sorted(self._catalog.agents):
            record_version(self._catalog, agent)
            self._take_over(agent, peers, patience=0)

    def hand_over(self, catalog: Catalog) -> "Rollout | None":
        """Publish the new versions that a changed listing has given this worker, and return its view from now on.

        Return None while a peer has newer code: a version that nobody has seen yet would outrank that peer's.
        """
        successor, peers = Rollout(self._worker, catalog, is_alone=self._is_alone), self._peers()
        for agent, version in catalog.versions.items():
            is_known = AgentVersion.objects.filter(agent=agent, version=version).exists()
            if not is_known and self._is_outranked(agent, peers):
                return None
        self._has_handed_over = True  # Other threads may be in the middle of `refresh`.
        try:
            with transaction.atomic():
                lock()
                successor.join()
                successor.refresh()
                Worker.objects.filter(name=self._worker).update(versions=successor.report(leaving=False))
        except BaseException:
            self._has_handed_over = False
            raise
        return successor

    def refresh(self, *, leaving: bool = False) -> None:
        """Read who is up. Take over each agent whose newer version has been gone for long enough."""
        versions = self._catalog.versions
        published = {row[0]: row[1] for row in _IN_FORCE.rows(names=list(versions))}
        # A newer worker that is only restarting, or was cut off from the database as long as this one, gets a lease.
        patience = 0 if settings.SAYSO_EMBEDDED else settings.SAYSO_LEASE_SECONDS
        peers = self._peers()
        for agent, own in sorted(versions.items()):
            if published.setdefault(agent, own) != own and not leaving and self._take_over(agent, peers, patience):
                published[agent] = own
        before, after = (
            self.assignments,
            {agent: self._assignment(agent, published[agent], peers) for agent in versions},
        )
        self.assignments = after
        for agent in [agent for agent in after if after[agent].in_force != before[agent].in_force]:
            log.warning("Version %s of %s is in force. This worker has %s.", published[agent], agent, versions[agent])

    def _assignment(self, agent: str, in_force: str, peers: list[Report]) -> Assignment:
        """Share out an agent's runs as `assignments` does, but by what this worker knows of itself, not its report."""
        own, is_workflow = self._catalog.versions[agent], isinstance(self._catalog.agents[agent], Workflow)
        at_work = _at_work(agent, peers) - {own}
        # Not if one of its tools has since been corrected, say from a read to a write.
        if is_workflow and own != in_force and tools_agree(self._catalog, agent):
            at_work.add(own)
        return Assignment.among(in_force, at_work, is_workflow=is_workflow)

    def _take_over(self, agent: str, peers: list[Report], patience: float) -> bool:
        """Put this worker's version in force if no newer one has been up for `patience` seconds. Return whether so."""
        if self._is_outranked(agent, peers):  # The usual answer while two versions are up, and it needs no lock.
            self._missed_since.pop(agent, None)
            return False
        now = clock.now()
        if (now - self._missed_since.setdefault(agent, now)).total_seconds() < patience:
            return False
        with transaction.atomic():
            lock()
            if is_newest := not (self._has_handed_over or self._is_outranked(agent, self._peers())):
                put_in_force(self._catalog, agent)
        self._missed_since.pop(agent, None)
        return is_newest

    def _is_outranked(self, agent: str, peers: list[Report]) -> bool:
        """Check whether another live worker has a newer version of an agent."""
        own, reports = self._catalog.versions[agent], [peer[agent] for peer in peers if agent in peer]
        others = {each["version"] for each in reports if each["duty"] != Duty.LEAVING} - {own}
        if not others:
            return False
        known = AgentVersion.objects.filter(agent=agent, version__in=[own, *others])
        return known.order_by("-id").values_list("version", flat=True).first() != own

    def _peers(self) -> list[Report]:
        return [] if self._is_alone else _live_reports(without=self._worker)
