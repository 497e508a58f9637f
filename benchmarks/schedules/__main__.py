"""python -m benchmarks.schedules [--schedules 1000]"""

import argparse
import json
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from itertools import count
from statistics import median

from benchmarks.scale.report import Report
from benchmarks.scale.rig import rig
from benchmarks.scale.waiting import new_run_ms
from benchmarks.stage import percentile
from tests.support.processes import await_ready
from tests.support.services import wait_for

NEW_RUNS = 30
SELDOM = "0 0 29 2 *"
STORED = "SELECT count(*) FROM runs_publishedschedule WHERE declared AND cron = %s"
TICKED = "SELECT count(*) FROM runs_run WHERE scheduled AND state = 'completed'"
_tags = (f"new-{number}" for number in count())


def start_worker(stand, schedules, cron):
    """Return a worker once its schedules are stored and it has made a first run."""
    worker = await_ready(stand.site.spawn("worker", "benchmarks.schedules.agents", SCHEDULES=str(schedules), CRON=cron))
    wait_for(lambda: stand.value(STORED, cron) == schedules, "the schedules to be stored", timeout=120)
    new_run_ms(stand, next(_tags))
    return worker


def latencies(samples):
    starts, approvals = zip(*samples, strict=True)
    return {
        "new runs measured": len(samples),
        "a new run, request to first call": f"{median(starts):.0f} ms",
        "the same, 95th percentile": f"{percentile(starts, 0.95):.0f} ms",
        "decision to next step": f"{median(approvals):.0f} ms",
    }


def at_rest(stand, schedules):
    worker = start_worker(stand, schedules, SELDOM)
    samples = [new_run_ms(stand, next(_tags)) for _ in range(NEW_RUNS)]
    stand.await_rest()
    stand.stop(worker)
    variables = stand.site.env | {"SCHEDULES": str(schedules), "CRON": SELDOM}
    sweeps = json.loads(subprocess.check_output([sys.executable, "-m", "benchmarks.schedules.sweeps"], env=variables))
    return latencies(samples) | {name: f"{ms:.1f} ms" for name, ms in sweeps.items()}


def all_at_once(report, stand, schedules):
    """Have every schedule tick in one minute, and start new runs one after another until all their runs have ended."""
    tick = (datetime.now(UTC) + timedelta(seconds=90)).replace(second=0, microsecond=0)
    worker = start_worker(stand, schedules, f"{tick.minute} {tick.hour} * * *")
    if (wait := tick.timestamp() - time.time()) < 0:
        sys.exit("The worker was not ready before the tick. Run this on a quieter machine.")
    time.sleep(wait)
    samples = []
    while not samples or (stand.value(TICKED) < schedules and time.time() < tick.timestamp() + 600):
        samples.append(new_run_ms(stand, next(_tags)))
    stand.await_rest()
    stand.stop(worker)
    calls = stand.ledger.calls("ticked")
    is_right = sorted(call.number for call in calls) == list(range(schedules))
    report.require(is_right, f"{schedules:,} ticks did not make one call each. There were {len(calls):,}.")
    delays = [call.at - tick.timestamp() for call in calls]
    return latencies(samples) | {
        "from the tick to the first of its runs' calls": f"{min(delays):.1f} s",
        "to the last": f"{max(delays):.1f} s",
    }


parser = argparse.ArgumentParser(description="Exits 1 unless each tick runs once. It takes about three minutes.")
parser.add_argument("--schedules", type=int, default=1000, help="default: 1000")
if not 1 <= (size := parser.parse_args().schedules) <= 10_000:
    parser.error("--schedules must be from 1 to 10,000.")
report = Report()
with rig(report) as stand:
    stand.launch("web")
    report.columns("schedules, none of them due", {f"{each:,}": at_rest(stand, each) for each in (0, size)})
    report.columns("schedules that tick in the same minute", {f"{size:,}": all_at_once(report, stand, size)})
sys.exit(bool(report.failures))
