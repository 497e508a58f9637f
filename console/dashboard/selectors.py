"""Reads what the dashboard shows: agents, workers, holds, and whatever needs someone.

Someone who reaches only some agents, by their teams or their token, learns only of those.
"""

from dataclasses import dataclass, replace
from datetime import datetime
from functools import lru_cache, partial
from typing import Any
from urllib.parse import quote

from django.db.models import Count, Q, QuerySet
from django.http import HttpRequest
from django.urls import reverse

from approvals.selectors.listing import count_pending
from people.roles import Actor
from people.signin import actor_of
from runs import clock
from runs.holds import EVERYTHING
from runs.models import AgentVersion, Circuit, Hold, PublishedAgent, Run, Worker
from runs.selectors.access import visible_runs
from runs.selectors.listing import due, one_of, stuck
from runs.selectors.published import visible_agents, visible_tools, visible_workers
from runs.states import State
from runs.stats.sums import PERIODS, Granularity, Period
from runs.sweeper import attended_agents


def agents_for(actor: Actor) -> list[PublishedAgent]:
    return list(visible_agents(actor))


def live_workers(actor: Actor) -> list[Worker]:
    return [worker for worker in visible_workers(actor) if worker.is_alive(clock.now())]


def due_runs(actor: Actor) -> QuerySet[Run]:
    return visible_runs(actor).filter(due(clock.now()))


def holds_for(actor: Actor) -> QuerySet[Hold]:
    holds = Hold.objects.order_by("name")
    if actor.reaches_every_agent:
        return holds
    agents, tools = visible_agents(actor).values("name"), visible_tools(actor).values("name")
    return holds.filter(Q(name=EVERYTHING) | Q(name__in=agents) | Q(name__in=tools))


def circuits_for(actor: Actor) -> QuerySet[Circuit]:
    circuits = Circuit.objects.order_by("name")
    if actor.reaches_every_agent:
        return circuits
    models = AgentVersion.objects.filter(actor.reach()).values_list("models_used", flat=True)
    names = [f"model {name}" for used in models for name in used]
    return circuits.filter(
        name__in=names + [f"tool {name}" for name in visible_tools(actor).values_list("name", flat=True)]
    )


@dataclass(frozen=True)
class Need:
    """A count of things that need a person, with the URL of their list."""

    key: str
    name: str
    count: int
    address: str


def needs(actor: Actor) -> list[Need]:
    pending, paused, late = count_pending(actor), Q(state=State.PAUSED), stuck(clock.now())
    runs = visible_runs(actor).filter(paused | late)
    counts = runs.aggregate(paused=Count("id", filter=paused), stuck=Count("id", filter=late))
    return [
        Need("waiting", "Waiting for a person", pending.waiting, "/approvals/?show=waiting"),
        Need("outcomes", "Unknown outcomes", pending.outcomes, "/approvals/?show=outcomes"),
        Need("paused", "Paused runs", counts["paused"], "/runs/?state=paused"),
        Need("stuck", "Stuck runs", counts["stuck"], "/runs/?behaviour=stuck"),
    ]


def blockages(actor: Actor, *names: str) -> dict[str, Any]:
    """Return the holds, open breakers and agents with no worker, each with the runs that it keeps waiting.

    Given names of agents, tools or circuits, only those.
    """

    def wanted(name: str) -> bool:
        return not names or name in names

    holds = [hold for hold in holds_for(actor) if wanted(hold.name)]
    breakers = [each for each in circuits_for(actor).exclude(open_until=None) if wanted(each.name)]
    waiting = {}
    if blocking := [each.pk for each in (*holds, *breakers)]:
        awaited = visible_runs(actor).filter(awaits__gt="", awaits__in=blocking)
        waiting = dict(awaited.values_list("awaits").annotate(Count("pk")))
    agents, attended = agents_for(actor), attended_agents()
    alone = [agent.name for agent in agents if agent.is_hosted and agent.name not in attended]
    alone = list(filter(wanted, alone))
    due = dict(due_runs(actor).filter(agent__in=alone).values_list("agent").annotate(Count("pk"))) if alone else {}
    agent_names = {agent.name for agent in agents}
    return {
        "holds": [(hold, hold.name in agent_names, waiting.get(hold.name, 0)) for hold in holds],
        "everything": EVERYTHING,
        "breakers": [(each, *each.name.split(" ", 1), waiting.get(each.name, 0)) for each in breakers],
        "unattended": [(name, due.get(name, 0)) for name in alone],
    }


Where = dict[str, str | int]
# A page has hundreds of addresses, made of the same few values.
_quoted = lru_cache(maxsize=1024)(partial(quote, safe=":"))


@dataclass(frozen=True)
class Scope:
    """Which runs a page's figures are about, and the URL of the list that shows them."""

    period: Period
    list_address: str
    where: Where

    def __hash__(self) -> int:
        return hash(tuple(self.where.values()))

    @classmethod
    def of(cls, request: HttpRequest, **where: str) -> "Scope":
        actor = actor_of(request)
        period = PERIODS[one_of("period", request.GET.get("period") or "24h", list(PERIODS))]
        whole = cls(period, reverse("runs"), {"requester": "" if actor.sees_every_run else actor.name, **where})
        return whole.narrowed(since=whole._spelled(period.starts(clock.now())[0]))

    def narrowed(self, **where: str | int) -> "Scope":
        return replace(self, where=self.where | where)

    def during(self, start: datetime) -> "Scope":
        return self.narrowed(since=self._spelled(start), until=f"{start + self.period.span.length:%Y-%m-%dT%H:%M}")

    def address(self, where: Where) -> str:
        given = (f"{name}={_quoted(str(value))}" for name, value in (self.where | where).items() if value != "")
        return f"{self.list_address}?{'&'.join(given)}"

    def _spelled(self, moment: datetime) -> str:
        return f"{moment:%Y-%m-%dT%H:%M}" if self.period.span is Granularity.HOUR else f"{moment:%Y-%m-%d}"
