"""Reads the sums that someone may see."""

import json
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache

from django.db.models import QuerySet, TextField
from django.db.models.functions import Cast

from people.roles import Actor, Role
from runs import clock
from runs.models.stats import Tally
from runs.stats.counting import EVERYONE
from runs.stats.sums import FinalSums, Granularity, Period, Sums

_summed = lru_cache(maxsize=512)(FinalSums)
"""Kept by what is stored, so it is never stale. The latest span changes from visit to visit, and is not kept."""


@dataclass(frozen=True)
class PeriodStats:
    """The sums over one period: by time, by agent and in all."""

    period: Period
    by_time: dict[datetime, FinalSums]
    """Every span of the period, in order."""
    by_agent: dict[str, Sums]
    total: Sums


def may_see_stats(actor: Actor) -> bool:
    """Return whether this person may see statistics.

    Whoever sees every run has the figures of all, and a requester those of their own.
    """
    return actor.sees_every_run or actor.has(Role.REQUESTER)


def period_stats(actor: Actor, period: Period, *, agent: str = "", tool: str = "") -> PeriodStats:
    """Return the statistics that this person may see for a period, narrowed to an agent or a tool if one is given."""
    starts = period.starts(clock.now())
    rows = _tallies(actor, period.span, agent).filter(tool=tool, start__gte=starts[0], start__lte=starts[-1])
    by_time: dict[datetime, list[str]] = {start: [] for start in starts}
    earlier: dict[str, list[str]] = defaultdict(list)
    by_agent: dict[str, Sums] = defaultdict(Sums)
    for start, name, text in rows.order_by("agent", "start").values_list("start", "agent", Cast("sums", TextField())):
        by_time[start].append(text)
        if start == starts[-1]:
            by_agent[name].add(json.loads(text))
        else:
            earlier[name].append(text)
    for name, texts in earlier.items():
        by_agent[name].add(_summed(tuple(texts)))
    total = Sums()
    for sums in by_agent.values():
        total.add(sums)
    spans = {start: (FinalSums if start == starts[-1] else _summed)(tuple(texts)) for start, texts in by_time.items()}
    return PeriodStats(period, spans, defaultdict(Sums, sorted(by_agent.items())), total)


def by_tool(actor: Actor, period: Period, *, agent: str = "") -> dict[str, Sums]:
    rows = _tallies(actor, period.span, agent).exclude(tool="").filter(start__gte=period.starts(clock.now())[0])
    found: dict[str, Sums] = defaultdict(Sums)
    for tool, sums in rows.values_list("tool", "sums"):
        found[tool].add(sums)
    return found


def all_time(actor: Actor) -> dict[tuple[str, str], Sums]:
    """Return the sums since the installation began, by agent and tool. None of these ever falls."""
    rows = _tallies(actor, Granularity.EVER).values_list("agent", "tool", "sums")
    return {(agent, tool): Sums(sums) for agent, tool, sums in rows}


def has_been_called(actor: Actor, tool: str) -> bool:
    return _tallies(actor, Granularity.EVER).filter(tool=tool).exists()


def _tallies(actor: Actor, span: Granularity, agent: str = "") -> QuerySet[Tally]:
    if not may_see_stats(actor):
        return Tally.objects.none()
    rows = Tally.objects.filter(span=span, requester=EVERYONE if actor.sees_every_run else actor.user_id or -1)
    rows = rows if actor.agents is None else rows.filter(agent__in=actor.agents)
    return rows.filter(agent=agent) if agent else rows
