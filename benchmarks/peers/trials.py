"""One system's turn at each piece of work. A turn returns its samples, by the name of the figure."""

import signal
from collections import Counter
from contextlib import suppress

from benchmarks.peers.channels import Died
from benchmarks.peers.meters import processor_seconds, seconds_since, stored_bytes
from tests.support.services import JsonServer

IN_A_ROW, RUNS, STEPS_EACH, STORED_STEPS, KILLS = 500, 200, 10, 2000, 20


def play(system, effect, runs, steps):
    """When the first run was started, when each marked step began, and when the last run's end was committed."""
    began = system.ask("start", effect, runs, steps)
    marks = system.marks.take(2 * runs)
    ended = system.ask("finish")
    system.settle()
    return began, marks, ended


def in_a_row(system, effect, steps=IN_A_ROW):
    _, (first, last), _ = play(system, effect, 1, steps + 1)
    return {effect: [(last - first) / steps * 1000]}


def many_runs(system, runs=RUNS):
    before = processor_seconds(system)
    began, _, ended = play(system, "read", runs, STEPS_EACH)
    steps = runs * STEPS_EACH
    return {"rate": [steps / (ended - began)], "processor": [seconds_since(system, before) / steps * 1000]}


def storage(system, steps=STORED_STEPS):
    packed, loose = stored_bytes(system, "VACUUM FULL"), stored_bytes(system, "VACUUM")
    play(system, "read", 1, steps)
    grown = stored_bytes(system, "VACUUM") - loose
    return {"bytes": [grown / 1e6], "packed": [(stored_bytes(system, "VACUUM FULL") - packed) / 1e6]}


class Ledger(JsonServer):
    """The outside service. It pays as often as it is asked to, and answers with how often that has been."""

    def __init__(self):
        self.payments = Counter()
        super().__init__()

    def answer(self, path, order):
        self.payments[order] += path == "/pay"
        return 200, self.payments[order]


def kills(system, count=KILLS):
    """Each run has come to rest before the next kill, so no kill lands in another's recovery."""
    system.expect_kills()
    outcomes = []
    with Ledger() as ledger:
        for order in range(count):
            with suppress(Died):  # Where the worker itself starts runs, it may not live to answer.
                system.ask("start_payment", ledger.url, order)
            assert system.worker.wait(120) == -signal.SIGKILL
            assert ledger.payments[order] == 1
            system.restart()
            outcomes.append(system.ask("recover_payment", order))
    return {"repeats": [ledger.payments.total() - count], "outcomes": outcomes}
