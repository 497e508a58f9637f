"""Times one turn of each routine that looks for due work, in the installation of this environment. Prints JSON."""

# ruff: noqa: E402
import json
import os
import time
from statistics import median

import django

os.environ["DJANGO_SETTINGS_MODULE"] = "console.settings"
django.setup()

from approvals.answering.deadlines import expire_and_escalate
from approvals.gate import BACKENDS
from approvals.sweeper import do_chores, process_deadlines
from benchmarks.scale.agents import clerk, listener, parent
from runs.engine.catalog import Catalog
from runs.engine.workers import LocalWorker
from runs.sweeper import Sweeper

TURNS = 30


def milliseconds(routine):
    times = []
    for _ in range(TURNS):
        began = time.perf_counter()
        routine()
        times.append((time.perf_counter() - began) * 1000)
    return median(times)


if __name__ == "__main__":
    sweeper = Sweeper(LocalWorker(Catalog([clerk, listener, parent]), BACKENDS, 32))
    routines = {
        "a worker's sweep": sweeper.sweep,
        "a turn of the watch": process_deadlines,
        "a turn of the chores": do_chores,
        "of that, deadlines": expire_and_escalate,
    }
    print(json.dumps({name: milliseconds(routine) for name, routine in routines.items()}))
