"""Which agents, tools and workers someone may know of. Every menu, list and suggestion of names starts from here.

A tool or a worker has no team. It is in sight of whoever reaches an agent that has it.
"""

from django.db.models import QuerySet

from people.roles import Actor
from runs.models import PublishedAgent, PublishedTool, Worker
from runs.stats.selectors import tools_called
from sayso.options import UNDO_SUFFIX


def visible_agents(actor: Actor) -> QuerySet[PublishedAgent]:
    """Return the agents that this person reaches, by name."""
    return PublishedAgent.objects.filter(actor.reach("name")).order_by("name")


def visible_tools(actor: Actor) -> QuerySet[PublishedTool]:
    """Return the tools that the agents which this person reaches have, or have called, by name."""
    tools = PublishedTool.objects.order_by("name")
    if actor.reaches_every_agent:
        return tools
    names = {name for offered in visible_agents(actor).values_list("tools", flat=True) for name in offered}
    names |= tools_called(actor)
    return tools.filter(name__in=[each for name in names for each in (name, name + UNDO_SUFFIX)])


def description_for(actor: Actor, tool: PublishedTool) -> str:
    """Return a tool's description, unless another team may have written it. Each name has only one on record."""
    if not (closed := actor.closed_agents):
        return tool.description
    theirs = PublishedAgent.objects.filter(name__in=closed).values_list("tools", flat=True)
    is_shared = any(tool.name.removesuffix(UNDO_SUFFIX) in offered for offered in theirs)
    return "" if is_shared or tool.name in tools_called(actor, by_others=True) else tool.description


def visible_workers(actor: Actor) -> list[Worker]:
    """Return the workers that have an agent which this person reaches, alive or lost, by name."""
    workers = Worker.objects.order_by("name")
    return [worker for worker in workers if actor.reaches_every_agent or any(map(actor.reaches, worker.agents))]
