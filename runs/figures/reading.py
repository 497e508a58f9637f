"""Reads the sums that someone may see."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime

from django.db.models import QuerySet

from people.roles import Actor, Role
from runs import clock
from runs.figures.keeping import EVERYONE
from runs.figures.periods import Period, Span
from runs.figures.sums import Sums
from runs.models.figures import Tally


@dataclass(frozen=True)
class Figures:
    period: Period
    by_time: dict[datetime, Sums]
    """Every span of the period, in order."""
    by_agent: dict[str, Sums]
    total: Sums


def sees_every_run(actor: Actor) -> bool:
    return actor.has(Role.VIEWER, Role.OPERATOR)


def has_figures(actor: Actor) -> bool:
    """Whoever sees every run has the figures of all, and a requester those of their own."""
    return sees_every_run(actor) or actor.has(Role.REQUESTER)


def figures(actor: Actor, period: Period, *, agent: str = "", tool: str = "") -> Figures:
    found = Figures(period, {start: Sums() for start in period.starts(clock.now())}, defaultdict(Sums), Sums())
    rows = _tallies(actor, period.span, agent).filter(tool=tool, start__in=found.by_time)
    for start, name, sums in rows.order_by("agent").values_list("start", "agent", "sums"):
        found.by_time[start].add(sums)
        found.by_agent[name].add(sums)
    for sums in found.by_agent.values():
        found.total.add(sums)
    return found


def by_tool(actor: Actor, period: Period, *, agent: str = "") -> dict[str, Sums]:
    rows = _tallies(actor, period.span, agent).exclude(tool="").filter(start__gte=period.starts(clock.now())[0])
    found: dict[str, Sums] = defaultdict(Sums)
    for tool, sums in rows.values_list("tool", "sums"):
        found[tool].add(sums)
    return found


def ever(actor: Actor) -> dict[tuple[str, str], Sums]:
    """By agent and tool, since the installation began. None of these ever falls."""
    rows = _tallies(actor, Span.EVER).values_list("agent", "tool", "sums")
    return {(agent, tool): Sums(sums) for agent, tool, sums in rows}


def has_been_called(actor: Actor, tool: str) -> bool:
    return _tallies(actor, Span.EVER).filter(tool=tool).exists()


def _tallies(actor: Actor, span: Span, agent: str = "") -> QuerySet[Tally]:
    if not has_figures(actor):
        return Tally.objects.none()
    rows = Tally.objects.filter(span=span, requester=EVERYONE if sees_every_run(actor) else actor.user_id or -1)
    rows = rows if actor.agents is None else rows.filter(agent__in=actor.agents)
    return rows.filter(agent=agent) if agent else rows
