"""What needs someone just now."""

from dataclasses import dataclass
from typing import Any

from django.db.models import Count

from approvals.selection import listed
from console.dashboard import fleet
from people.roles import Actor
from runs import clock
from runs.access import visible_runs
from runs.behaviours import stuck
from runs.holds import EVERYTHING
from runs.states import State
from runs.sweeper import attended_agents


@dataclass(frozen=True)
class Need:
    key: str
    name: str
    count: int
    address: str


def needs(actor: Actor) -> list[Need]:
    runs = visible_runs(actor)
    return [
        Need("waiting", "Waiting for a person", listed(actor, "waiting").count(), "/approvals/?show=waiting"),
        Need("outcomes", "Unknown outcomes", listed(actor, "outcomes").count(), "/approvals/?show=outcomes"),
        Need("paused", "Paused runs", runs.filter(state=State.PAUSED).count(), "/runs/?state=paused"),
        Need("stuck", "Stuck runs", runs.filter(stuck(clock.now())).count(), "/runs/?behaviour=stuck"),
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
