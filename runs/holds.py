"""Holds: stopping an agent, a tool or everything. Its work waits, and goes on when the hold is released."""

from collections import defaultdict
from functools import lru_cache

from people.admin_chain import admin_change
from people.roles import Actor, Role
from runs import clock
from runs.models import Hold, PublishedAgent, PublishedTool, Run
from runs.models.stats import Tally
from runs.states import State, Wait
from sayso.exceptions import Forbidden, Invalid, suggest
from sayso.options import UNDO_SUFFIX

EVERYTHING = "all work"
"""Holds every agent and tool, known or not. None of them can have this name."""


def hold(actor: Actor, name: str) -> None:
    """Put an agent, a tool or everything on hold.

    No further write of it is cleared. One whose intent is on record finishes.
    """
    name = _checked_name(actor, name)
    with admin_change(actor) as record:
        if Hold.objects.get_or_create(name=name, defaults={"by": actor.name, "since": clock.now()})[1]:
            record("hold.placed", name)


def release(actor: Actor, name: str) -> bool:
    """Release a hold, and return whether there was one."""
    name = _checked_name(actor, name)
    with admin_change(actor) as record:
        if released := bool(Hold.objects.filter(name=name).delete()[0]):
            record("hold.released", name)
    if released:  # A thread's actions may wait for several holds, and its row names only one.
        Run.objects.filter(outside=True, state=State.WAITING, reason=Wait.HOLD).update(due_at=clock.now())
    return released


def may_hold(actor: Actor, name: str) -> bool:
    """Check whether this person may hold and release an agent or a tool."""
    stopped = _agents_stopped().get(name, ()) if actor.teams else ()
    return actor.has(Role.OPERATOR) and all(map(actor.acts_on, stopped))


def blocking_hold(authority: bytes, agent: str, tool: str) -> str | None:
    """Return the hold that keeps this agent from calling this tool, if there is one. A tool's hold covers its undo."""
    return min(held(authority) & {EVERYTHING, agent, tool, tool.removesuffix(UNDO_SUFFIX)}, default=None)


def release_argument(name: str) -> str:
    """Return what `sayso release` takes for this hold."""
    return "--all" if name == EVERYTHING else name


@lru_cache(maxsize=4)
def held(authority: bytes) -> frozenset[str]:
    """Return the names that are on hold, cached by `authority`, which changes whenever they do."""
    return frozenset(Hold.objects.values_list("name", flat=True))


def _checked_name(actor: Actor, name: str) -> str:
    """Check the person's right and that the name exists, and return the name."""
    actor.require(Role.OPERATOR, "hold or release an agent or a tool")
    if name == EVERYTHING:
        if actor.agents is not None:
            raise Forbidden("To hold or release everything affects every agent, and this token is limited to some.")
        if not all(map(actor.acts_on, actor.teams)):
            raise Forbidden("To hold or release everything affects other teams, so it takes an admin.")
        return name
    stopped = _agents_stopped() if actor.teams else {}
    known = {
        *PublishedAgent.objects.values_list("name", flat=True),
        *PublishedTool.objects.values_list("name", flat=True),
    }
    known -= {each for each, agents in stopped.items() if not any(map(actor.reaches, agents))}
    if (name := name.strip()) not in known:
        raise Invalid(f"No worker has reported an agent or a tool named {name!r}. {suggest(name, known)}")
    if not all(map(actor.acts_on, stopped.get(name, ()))):
        raise Forbidden(f"A hold on {name} affects another team, so it takes an admin. You can hold your own agents.")
    return name


def _agents_stopped() -> dict[str, set[str]]:
    """Return the agents that a hold on each name would stop. An outside agent's tools are those that it has called."""
    uses = set(Tally.objects.exclude(tool="").values_list("agent", "tool").distinct())
    stopped = defaultdict(set)
    for agent, tools in PublishedAgent.objects.values_list("name", "tools"):
        stopped[agent].add(agent)
        uses |= {(agent, tool) for tool in tools}
    for agent, tool in uses:
        stopped[tool].add(agent)
        stopped[tool + UNDO_SUFFIX].add(agent)
    return dict(stopped)
