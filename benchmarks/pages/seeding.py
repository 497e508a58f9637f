"""Fills an installation: runs of every kind through the real engine, and 90 days of copies of them."""

import gc
import multiprocessing
import random
from datetime import timedelta
from functools import partial

from django.db import connection
from django.db.migrations.executor import MigrationExecutor

from approvals.models import Approval
from benchmarks.pages import copies, specimens
from benchmarks.pages.agents import AGENTS
from benchmarks.pages.patterns import Pattern
from people.accounts import add_group, add_user
from people.roles import COMMAND_LINE
from people.teams import assign
from runs import clock
from runs.models import Event, PublishedAgent, Run
from runs.stats.sums import Granularity

DAYS, REQUESTERS, BATCH, PATTERNS_OF_EACH = 90, 20, 5000, 12
# What the forked processes share. A batch names its patterns by their place here.
_patterns, _people = [], []


def seed(count, teams=0):
    """The other sizes follow from `count`: 100,000 runs have 10,000 approvals pending and a run of 10,000 steps."""
    chance, now = random.Random(1), Granularity.HOUR.start(clock.now())
    _people.extend(add_user(COMMAND_LINE, f"user{n}", roles=["requester"]) for n in range(REQUESTERS))
    ended, waiting, found = specimens.ordinary()
    order = []
    # Use grows over time, so the latest days are the busiest.
    for kinds, many, hours in ((ended, count - count // 10, DAYS * 24), (waiting, count // 10, 7 * 24)):
        places = range(len(_patterns), len(_patterns) + len(kinds) * PATTERNS_OF_EACH)
        _patterns.extend(Pattern(run, now, chance) for run in kinds for _ in range(PATTERNS_OF_EACH))
        weights = [weight for weight in kinds.values() for _ in range(PATTERNS_OF_EACH)]
        ages = (2 + int(hours * (1 - chance.random() ** 0.6)) for _ in range(many))
        order += zip(ages, chance.choices(places, weights, k=many), strict=True)
    order.sort(reverse=True)
    connection.close()
    connection.close_pool()
    gc.freeze()
    with multiprocessing.get_context("fork").Pool() as pool:
        copying = pool.map_async(partial(_store, teams), [order[at : at + BATCH] for at in range(0, count, BATCH)], 1)
        # Here, since a fork has none of the engine's threads. The lists of teams have no use for the largest.
        found |= specimens.large(count // 10 if teams and count >= 10_000 else count)
        copying.get()
    _add_teams(teams)
    vacuum()
    pending = Approval.objects.filter(state="pending").count()
    return found | {"runs": Run.objects.count(), "events": Event.objects.count(), "pending": pending}


def vacuum():
    connection.cursor().execute("VACUUM ANALYZE")  # Autovacuum would, within a minute.


def is_behind():
    """Whether there are migrations that came after this database was seeded."""
    executor = MigrationExecutor(connection)
    return bool(executor.migration_plan(executor.loader.graph.leaf_nodes()))


def _add_teams(teams):
    """Give each team a group, and a copy of every agent."""
    agents = list(PublishedAgent.objects.filter(name__in=[agent.name for agent in AGENTS]).values())
    for number in range(teams):
        add_group(COMMAND_LINE, f"team{number}")
        for agent in agents:
            copy = PublishedAgent.objects.create(**agent | {"name": f"{agent['name']}-{number}"})
            assign(COMMAND_LINE, copy.name, f"team{number}")


def _store(teams, batch):
    chance = random.Random(repr(batch[0]))
    wanted = [(_patterns[place], timedelta(hours=-age), chance.choice(_people)) for age, place in batch]
    copies.store(wanted, chance, teams)
