"""The agents, workers, breakers and holds that someone may know of. A token may be limited to some agents."""

from django.db.models import QuerySet

from people.prepared import Prepared
from people.roles import Actor
from runs import clock
from runs.models import AgentVersion, Circuit, Hold, PublishedAgent, Run, Worker
from runs.reading.access import visible_runs
from runs.reading.behaviours import due

_AGENTS = Prepared(lambda: PublishedAgent.objects.order_by("name"))


def agents_for(actor: Actor) -> list[PublishedAgent]:
    return [agent for agent in _AGENTS.all() if actor.reaches(agent.name)]


def live_workers(actor: Actor) -> list[Worker]:
    alive = Worker.objects.filter(alive_until__gt=clock.now()).order_by("name")
    return [worker for worker in alive if actor.agents is None or actor.agents & set(worker.agents)]


def due_runs(actor: Actor) -> QuerySet[Run]:
    return visible_runs(actor).filter(due(clock.now()))


def holds_for(actor: Actor) -> QuerySet[Hold]:
    holds = Hold.objects.order_by("name")
    if actor.agents is None:
        return holds
    return holds.filter(name__in=[name for agent in agents_for(actor) for name in (agent.name, *agent.tools)])


def circuits_for(actor: Actor) -> QuerySet[Circuit]:
    circuits = Circuit.objects.order_by("name")
    if actor.agents is None:
        return circuits
    models = AgentVersion.objects.filter(agent__in=actor.agents).values_list("models_used", flat=True)
    names = [f"model {name}" for used in models for name in used]
    return circuits.filter(name__in=names + [f"tool {name}" for agent in agents_for(actor) for name in agent.tools])
