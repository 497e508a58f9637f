"""Runs inside slow calls must hold no database connection, so that one worker can have many at once."""

import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.scale.rig import rig

SIZES, HELD_SECONDS = (20, 200), 3
MOST_CONNECTIONS = 20
"""The size of a process's pool."""
_HELD_OPEN = "SELECT count(*) FROM pg_stat_activity WHERE application_name = %s AND xact_start < now() - interval '2 s'"


def slow_calls(report, stand, worker, size):
    """The model answers nobody until all have asked and a while has passed, and then everybody at once."""
    tag, peak = f"slow-{size}", {}

    def watch(until):
        while not until():
            for gauge, value in stand.holdings(worker).items():
                peak[gauge] = max(value, peak.get(gauge, 0))
            time.sleep(0.05)

    stand.model.may_answer.clear()
    with ThreadPoolExecutor(1) as pool:
        starting = pool.submit(stand.start_many, size, "talker", tag=tag)
        deadline = time.monotonic() + 120
        watch(until=lambda: len(stand.model.requests[tag]) >= size or time.monotonic() > deadline)
        deadline = time.monotonic() + HELD_SECONDS
        watch(until=lambda: time.monotonic() > deadline)
        inside, busy = len(stand.model.requests[tag]), stand.value(_HELD_OPEN, worker.name)
        stand.model.may_answer.set()
        watch(until=pool.submit(stand.await_rest).done)
    outputs = {stand.ada.await_output(run) for run in starting.result()}
    connections = peak["database connections"]
    report.require(
        inside == size and outputs == {"That is done."}, f"{inside} of {size} runs were in the model at once."
    )
    report.require(connections <= MOST_CONNECTIONS, f"{size} slow calls took {connections} database connections.")
    report.require(not busy, f"{busy} transactions stayed open during {size} slow calls.")
    return {"inside the model at once": inside, **{f"peak of {name}": f"{most:.0f}" for name, most in peak.items()}}


def measure(report, options):
    sizes = SIZES[:-1] if options.small else SIZES
    with rig(report) as stand:
        _, worker = stand.launch("web", "worker", concurrency=max(SIZES))
        figures = {f"{size} runs": slow_calls(report, stand, worker, size) for size in sizes}
    report.columns(f"one worker, `--concurrency {max(SIZES)}`", figures)
