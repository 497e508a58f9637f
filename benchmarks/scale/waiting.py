"""Runs that wait for approval must cost a worker nothing, and slow neither its routines nor a new run."""

import json
import subprocess
import sys
import time
from statistics import median

from benchmarks.scale import statements
from benchmarks.scale.copies import multiply
from benchmarks.scale.rig import processor_seconds, rig
from tests.support.services import wait_for

SIZES = (100, 10_000, 100_000)
NEW_RUNS, IDLE_SECONDS = 30, 4
MOST_PAGES, MOST_PAGES_TO_WRITE = 50, 250
"""A look-up reads a dozen pages, and each row written a few of each index. An index of 100,000 runs has 80 or more."""
PENDING = "SELECT count(*) FROM approvals_approval WHERE state = 'pending'"


def originals(stand):
    """A run that waits for approval, and a parent whose three children do."""
    [worker] = stand.launch("worker")
    runs = [stand.ada.start(agent, {"tag": "waiting", "asks": 1}) for agent in ("clerk", "parent")]
    wait_for(lambda: stand.value(PENDING) == 4, "the approvals")
    stand.await_rest()
    wait_for(lambda: not stand.value("SELECT count(*) FROM approvals_notice WHERE due_at < now()"), "the notices")
    stand.stop(worker)
    return runs


def grow(stand, alone, parent, size):
    """To `size` pending approvals, of which about a tenth are those of children."""
    first = stand.value(PENDING)
    families = (size - first) // 30
    multiply(stand.database, parent, range(first, first + families))
    multiply(stand.database, alone, range(first + 3 * families, size))
    stand.database.execute("VACUUM ANALYZE")  # Autovacuum would, within a minute.
    stand.database.execute("CHECKPOINT")


def new_run_ms(stand, tag):
    """From the request to its first call, and from the decision to the call that was approved."""
    asked = time.time()
    run = stand.ada.start("clerk", {"tag": tag, "reads": 1, "asks": 1})
    stand.ada.decide(stand.ada.get(f"/runs/{run}", wait=30)["waiting_on"])
    stand.ada.await_output(run)
    first, approved = (stand.ledger.calls(f"{tag}-{kind}")[-1].at for kind in ("reads", "asks"))
    return (first - asked) * 1000, (approved - stand.decided_at(run)[0]) * 1000


def at_size(report, stand, size):
    [worker] = stand.launch("worker")
    new_run_ms(stand, f"first-{size}")
    with statements.recorded(stand) as working:
        starts, approvals = zip(*(new_run_ms(stand, f"new-{size}-{n}") for n in range(NEW_RUNS)), strict=True)
    stand.await_rest()
    with statements.recorded(stand) as polled:
        before = processor_seconds(worker.pid), stand.postgres_seconds()
        time.sleep(IDLE_SECONDS)
        after = processor_seconds(worker.pid), stand.postgres_seconds()
    held = stand.holdings(worker)
    stand.stop(worker)
    sweeps = json.loads(subprocess.check_output([sys.executable, "-m", "benchmarks.scale.sweeps"], env=stand.site.env))
    # A small table is rightly read whole.
    for each in {each.text: each for each in working + polled if size > SIZES[0]}.values():
        most = MOST_PAGES if each.text.startswith("SELECT") else max(MOST_PAGES_TO_WRITE, MOST_PAGES * each.rows)
        report.require(each.pages <= most, f"With {size:,} waiting, this reads {each.pages:,.0f} pages: {each.text}")
    widest = max(each.pages for each in working if each.text.startswith("SELECT"))
    idle = [f"{(end - start) / IDLE_SECONDS:.1%}" for start, end in zip(before, after, strict=True)]
    return held, {
        "the worker's threads": held["threads"],
        "the worker's memory": f"{held['memory, MB']:.0f} MB",
        "processor used at rest: the worker": idle[0],
        "processor used at rest: PostgreSQL": idle[1],
        "queries a second at rest": f"{sum(each.calls for each in polled) / IDLE_SECONDS:.0f}",
        "most pages that one of them reads": f"{polled[0].pages:,.0f}",
        **{name: f"{ms:.1f} ms" for name, ms in sweeps.items()},
        "a new run, request to first call": f"{median(starts):.0f} ms",
        "decision to next step": f"{median(approvals):.0f} ms",
        "most pages that a query reads meanwhile": f"{widest:,.0f}",
    }


def measure(report, options):
    sizes = SIZES[:-1] if options.small else SIZES
    with rig(report) as stand:
        statements.install(stand)
        stand.launch("web")
        alone, parent = originals(stand)
        figures, held = {}, {}
        for size in sizes:
            grow(stand, alone, parent, size)
            held[size], figures[f"{stand.value(PENDING):,}"] = at_size(report, stand, size)
    report.columns("runs waiting for approval", figures)
    for gauge, leeway in (("threads", 3), ("memory, MB", 5)):
        grown = held[sizes[-1]][gauge] - held[sizes[0]][gauge]
        report.require(grown <= leeway, f"Waiting runs add {grown:.0f} to the worker's {gauge}.")
