"""Gives every system its turns: one at a time, and in an order that moves on with each round."""

import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial

from benchmarks.peers import trials
from benchmarks.peers.rows import ROWS
from benchmarks.peers.systems import SYSTEMS
from tests.support.services import Postgres


@contextmanager
def opened():
    """Yields a function that gives a system by its name, started when it is first asked for."""
    with closing(Postgres(durable=True)) as postgres, ExitStack() as stack:
        running = {}

        def system(name):
            if name not in running:
                running[name] = stack.enter_context(SYSTEMS[name]()).open(postgres)
            return running[name]

        yield system


def measure(rows, names, rounds, tenth=False):
    samples = {}

    def keep(name, found):
        for figure, values in found.items():
            samples.setdefault(figure, {}).setdefault(name, []).append(values)

    with opened() as system:
        for title, row in ROWS.items():
            if title not in rows or not (players := [name for name in row.systems if name in names]):
                continue
            print(f"Measuring {title} ...", file=sys.stderr)
            systems = [system(name) for name in players]
            turn = partial(row.turn, **row.tenth) if tenth else row.turn
            if row.warm_up is None:  # Nothing is timed, so they need not wait for each other.
                with ThreadPoolExecutor(len(systems)) as pool:
                    for name, found in zip(players, pool.map(turn, systems), strict=True):
                        keep(name, found)
                continue
            for each in systems:
                row.warm_up(each)
            for name in _turns(players, rounds):
                system(name).postgres.execute("CHECKPOINT")  # So that none falls into a turn.
                keep(name, turn(system(name)))
    return samples


def rates_by_threads(names, counts, rounds):
    """Steps a second for each system and number of threads, which is how the peers' settings are chosen."""
    rates = {}
    with opened() as system:
        for name, count in _turns([(name, count) for count in counts for name in names], rounds):
            system(name).threads = count
            system(name).restart()
            ROWS["runs"].warm_up(system(name))
            rates.setdefault((name, count), []).extend(trials.many_runs(system(name))["rate"])
    return rates


def _turns(players, rounds):
    return [players[(first + each) % len(players)] for first in range(rounds) for each in range(len(players))]
