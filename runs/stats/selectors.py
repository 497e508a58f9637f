"""Reads the sums that someone may see."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cache, lru_cache
from typing import Any

from django.db.models import Q, QuerySet, TextField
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
    rows = rows.order_by("agent", "start", "requester")
    for name, start, text in _in_reach(actor, rows, "start", Cast("sums", TextField())):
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
    for _, tool, sums in _in_reach(actor, rows, "tool", "sums"):
        found[tool].add(sums)
    return found


def all_time(actor: Actor) -> dict[tuple[str, str], Sums]:
    """Return the sums since the installation began, by agent and tool. None of these ever falls."""
    found: dict[tuple[str, str], Sums] = defaultdict(Sums)
    for agent, tool, sums in _in_reach(actor, _tallies(actor, Granularity.EVER), "tool", "sums"):
        found[agent, tool].add(sums)
    return dict(found)


def has_been_called(actor: Actor, tool: str) -> bool:
    return any(_in_reach(actor, _tallies(actor, Granularity.EVER).filter(tool=tool)))


def tools_called(actor: Actor, *, by_others: bool = False) -> set[str]:
    """Return the tools that were ever called in runs within this person's reach, or else in those outside it."""
    rows = Tally.objects.filter(span=Granularity.EVER).exclude(tool="").values_list("agent", "behind", "tool")
    if not by_others and (reach := actor.reach()):
        rows = rows.filter(reach | Q(behind__gt=""))
    return {tool for agent, behind, tool in rows if actor.reaches(agent, *behind.split()) != by_others}


def _tallies(actor: Actor, span: Granularity, agent: str = "") -> QuerySet[Tally]:
    if not may_see_stats(actor):
        return Tally.objects.none()
    whose = Q(requester__lte=EVERYONE) if actor.sees_every_run else Q(requester=actor.user_id or None)
    rows = Tally.objects.filter(whose, actor.reach() | Q(behind__gt="") if actor.reach() else Q(), span=span)
    return rows.filter(agent=agent) if agent else rows


def _in_reach(actor: Actor, rows: QuerySet[Tally], *columns: str | Cast) -> Iterator[list[Any]]:
    """Yield the agent and these columns of each row whose runs are of no team, or of one that this person sees."""
    reaches = cache(lambda agent, behind: actor.reaches(agent, *behind.split()))
    for behind, *row in rows.values_list("behind", "agent", *columns):
        if reaches(row[0], behind):
            yield row
