"""python -m benchmarks.signals [--small]

Runs that wait for signals must slow neither the sweeper nor a new run, a signal must reach its next step as fast as a
decision does, and one that wakes a crowd must be quick for its sender. Exits 1 if a check fails that does not depend on
speed.
"""

import argparse
import sys
import time
from statistics import median

from benchmarks.scale import statements, waiting
from benchmarks.scale.copies import multiply
from benchmarks.scale.report import Report
from benchmarks.scale.rig import rig
from tests.support.services import wait_for

ROUNDS = 30
WAITING = "SELECT count(*) FROM runs_run WHERE state = 'waiting' AND reason = 'signal'"


def grow(stand, original, size):
    """To `size` waiting runs, each with a key of its own."""
    multiply(stand.database, original, range(stand.value(WAITING), size))
    shared = "SELECT digest FROM runs_listener WHERE run_id = %s"
    stand.database.execute(
        f"UPDATE runs_listener SET digest = md5(run_id) WHERE digest = ({shared}) AND run_id <> %s", [original] * 2
    )
    stand.database.execute("VACUUM ANALYZE")  # Autovacuum would, within a minute.
    stand.database.execute("CHECKPOINT")


def next_step_ms(stand, tag):
    """From the request that sends a signal to the next call, and the same for the request that decides."""
    run = stand.ada.start("listener", {"tag": tag, "reads": 1, "asks": 1})
    assert stand.ada.get(f"/runs/{run}", wait=30)["waiting_on"]["kind"] == "signal"
    signalled = time.time()
    stand.ada.post("/signals", agent="listener", key=tag, data={"paid": True})
    wait_for(lambda: stand.ledger.calls(f"{tag}-reads"), "the call after the signal")
    approval = stand.ada.get(f"/runs/{run}", wait=30)["waiting_on"]
    decided = time.time()
    stand.ada.decide(approval)
    stand.ada.await_output(run)
    heard, approved = (stand.ledger.calls(f"{tag}-{kind}")[-1].at for kind in ("reads", "asks"))
    return (heard - signalled) * 1000, (approved - decided) * 1000


def latencies(report, stand, size):
    [worker] = stand.launch("worker")
    next_step_ms(stand, f"warm-{size}")
    with statements.recorded(stand) as working:
        signals, decisions = zip(*(next_step_ms(stand, f"signal-{size}-{n}") for n in range(ROUNDS)), strict=True)
    stand.await_rest()
    stand.stop(worker)
    widest = max(each.pages for each in working if "runs_signal" in each.text or "runs_listener" in each.text)
    report.require(widest <= waiting.MOST_PAGES_TO_WRITE, f"With {size:,} waiting, a signal reads {widest:,.0f} pages.")
    return {
        "a signal, request to next step": f"{median(signals):.0f} ms",
        "a decision, request to next step": f"{median(decisions):.0f} ms",
        "most pages that a query about signals reads": f"{widest:,.0f}",
    }


def crowd(report, stand, number):
    """One signal for many real runs that wait for the same key."""
    [worker] = stand.launch("worker")
    before = stand.value(WAITING)
    stand.start_many(number, "listener", tag="crowd", reads=1)
    wait_for(lambda: stand.value(WAITING) == before + number, "the runs to wait", timeout=600)
    stand.await_rest()
    began = time.time()
    stand.ada.post("/signals", agent="listener", key="crowd")
    answered = time.time()
    wait_for(lambda: stand.value(WAITING) == before, "the runs to hear it", timeout=600)
    stand.await_rest()
    stand.stop(worker)
    calls = stand.ledger.calls("crowd-reads")
    report.require(len(calls) == number, f"{len(calls):,} calls followed a signal that {number:,} runs waited for.")
    figures = {
        "the sender has its answer": f"{(answered - began) * 1000:.0f} ms",
        "the last run has taken its next step": f"{max(call.at for call in calls) - began:.1f} s",
    }
    report.columns("runs woken by one signal", {f"{number:,}": figures})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="only at a tenth of the size")
    is_small, report, figures = parser.parse_args().small, Report(), {}
    with rig(report) as stand:
        statements.install(stand)
        _, worker = stand.launch("web", "worker")
        original = stand.ada.start("listener", {"tag": "never"})
        stand.ada.await_wait(original, "signal")
        stand.await_rest()
        stand.stop(worker)
        for size in waiting.SIZES[:-1] if is_small else waiting.SIZES:
            grow(stand, original, size)
            _, costs = waiting.at_size(report, stand, size)
            del costs["decision to next step"]  # That one is timed from its event, and these from their requests.
            figures[f"{stand.value(WAITING):,}"] = costs | latencies(report, stand, size)
        report.columns("runs waiting for a signal", figures)
        crowd(report, stand, 200 if is_small else 2000)
    sys.exit(bool(report.failures))


if __name__ == "__main__":
    main()
