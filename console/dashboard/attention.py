"""What needs someone just now."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, cast

from django.db.models import Count, DateTimeField, ExpressionWrapper, QuerySet

from approvals.queue.selection import count_pending
from console.dashboard import fleet
from people.roles import Actor
from people.tailored import Tailored
from runs import clock
from runs.control.holds import EVERYTHING
from runs.engine.sweeper import attended_agents
from runs.models import Run
from runs.reading.access import visible_runs
from runs.reading.behaviours import stuck
from runs.states import State


@dataclass(frozen=True)
class Need:
    key: str
    name: str
    count: int
    address: str


_PAUSED = Tailored(lambda actor: _by_state(visible_runs(actor).filter(state=State.PAUSED)))
_STUCK = Tailored(
    lambda actor, now: _by_state(
        visible_runs(actor).filter(stuck(cast(datetime, ExpressionWrapper(now, DateTimeField()))))
    )
)


def _by_state(runs: QuerySet[Run]) -> QuerySet[Run, Any]:
    return runs.values_list("state").annotate(Count("id"))


def needs(actor: Actor) -> list[Need]:
    pending, paused, overdue = count_pending(actor), dict(_PAUSED.all(actor)), dict(_STUCK.all(actor, clock.now()))
    return [
        Need("waiting", "Waiting for a person", pending.waiting, "/approvals/?show=waiting"),
        Need("outcomes", "Unknown outcomes", pending.outcomes, "/approvals/?show=outcomes"),
        Need("paused", "Paused runs", sum(paused.values()), "/runs/?state=paused"),
        Need("stuck", "Stuck runs", sum(overdue.values()), "/runs/?behaviour=stuck"),
    ]


def blockages(actor: Actor, *names: str) -> dict[str, Any]:
    """Holds, open breakers and agents with no worker, each with the runs that it keeps waiting.

    Given names of agents, tools or circuits, only those.
    """

    def wanted(name: str) -> bool:
        return not names or name in names

    holds = [hold for hold in fleet.holds_for(actor) if wanted(hold.name)]
    breakers = [each for each in fleet.circuits_for(actor).exclude(open_until=None) if wanted(each.name)]
    waiting = {}
    if blocking := [each.pk for each in (*holds, *breakers)]:
        awaited = visible_runs(actor).filter(awaits__gt="", awaits__in=blocking)
        waiting = dict(awaited.values_list("awaits").annotate(Count("pk")))
    agents, attended = fleet.agents_for(actor), attended_agents()
    alone = [agent.name for agent in agents if agent.kind != "outside" and agent.name not in attended]
    alone = list(filter(wanted, alone))
    due = dict(fleet.due_runs(actor).filter(agent__in=alone).values_list("agent").annotate(Count("pk")))
    agent_names = {agent.name for agent in agents}
    return {
        "holds": [(hold, hold.name in agent_names, waiting.get(hold.name, 0)) for hold in holds],
        "everything": EVERYTHING,
        "breakers": [(each, *each.name.split(" ", 1), waiting.get(each.name, 0)) for each in breakers],
        "unattended": [(name, due.get(name, 0)) for name in alone],
    }
