"""From the call that decides to the waiting run's next step, and what deciding a batch costs."""

import random
import time
from itertools import count

DECISIONS, BATCH = 40, 200
_orders = count()


def decisions(system, runs=DECISIONS):
    """Each run waits to make a call of its own."""
    return _decide(system, system.ask("park", [next(_orders) for _ in range(runs)]))


def warned_decisions(system, runs=DECISIONS):
    """Every run of every round makes the very same call, so Sayso finds them all and records the warnings."""
    return {"warned": _decide(system, system.ask("park", [-1] * runs))["called"]}


def _decide(system, waiting):
    system.settle()
    time.sleep(0.3)
    samples, gaps = {"committed": [], "called": []}, random.Random(len(waiting))
    for each in waiting:
        called, committed = system.decider("approve", each)
        [began] = system.marks.take(1)
        samples["committed"].append((began - committed) * 1000)
        samples["called"].append((began - called) * 1000)
        time.sleep(gaps.uniform(0.04, 0.08))  # The run ends meanwhile. Uneven, so as not to fall in with any timer.
    system.settle()
    return samples


def batch(system, items=BATCH):
    """The worker makes the approved calls while the rest are still being decided."""
    seconds = system.ask("approve_batch", [next(_orders) for _ in range(items)])
    system.ask("finish")
    system.settle()
    return {"batch": [seconds / items * 1000]}
