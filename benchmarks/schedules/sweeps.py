"""Times one turn of each routine that looks for due work, in the installation of this environment. Prints JSON."""

import json

from benchmarks.scale.sweeps import milliseconds  # First, since it sets Django up.

# isort: split
from approvals.gate import BACKENDS
from approvals.sweeper import do_chores, process_deadlines
from benchmarks.schedules.agents import agents
from runs.engine.catalog import Catalog
from runs.engine.workers import LocalWorker
from runs.schedules.sweeper import ScheduleSweeper
from runs.sweeper import Sweeper

worker = LocalWorker(Catalog(agents), BACKENDS, 32)
routines = {
    "a worker's sweep for runs": Sweeper(worker).sweep,
    "its sweep for ticks": ScheduleSweeper(worker).sweep,
    "a turn of the watch": process_deadlines,
    "a turn of the chores": do_chores,
}
print(json.dumps({name: milliseconds(routine) for name, routine in routines.items()}))
