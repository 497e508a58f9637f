"""How long a run stands still when its worker is killed in the middle of a read."""

import time
from contextlib import suppress

from benchmarks.peers.channels import Died
from benchmarks.peers.systems import AGENTS, POLICIES, Sayso
from benchmarks.stage import stage
from tests.support.services import wait_for

KILLS = 10


def takeovers(system, kills=KILLS):
    samples = {"takeover": _beside_a_second_worker(system, kills)}
    return samples | (_embedded_restarts(system, kills) if isinstance(system, Sayso) else {})


def _beside_a_second_worker(system, kills):
    """The step marks the moment and kills its worker. The next mark is its second attempt, on the other worker."""
    seconds, other = [], system.worker
    for number in range(kills):
        pair = [other, system.launch()]
        with suppress(Died):  # Where the worker itself starts runs, it may not live to answer.
            system.ask("start_mortal", str(system.folder / f"killed-{number}"))
        killed, moved = system.marks.take(2)
        seconds.append(moved - killed)
        other = system.worker = _survivor(pair)
    time.sleep(1)  # The last attempt is recorded.
    system.restart()
    return seconds


def _survivor(pair):
    wait_for(lambda: any(each.poll() is not None for each in pair), "a worker to have died")
    return next(each for each in pair if each.poll() is None)


def _embedded_restarts(system, kills):
    """`sayso serve` is started again as soon as it has died. It may be at work before it says that it is ready."""
    samples = {"restart": [], "ready": []}
    with stage(POLICIES, production=False, **system.variables) as site:
        server = site.launch("serve", AGENTS)
        for number in range(kills):
            run = site.sayso("run", "mortal", site.folder / f"killed-{number}", "--detach")
            server.wait(120)
            server, ready = site.launch("serve", AGENTS), time.monotonic()
            killed, moved = system.marks.take(2)
            samples["restart"].append(moved - killed)
            samples["ready"].append(max(0, moved - ready))
            site.ada.await_output(run)
    return samples
