"""What a step and an approval cost in an embedded installation. `benchmarks.peers` has the same on PostgreSQL.

python -m benchmarks.steps
"""

import tempfile
import time
from contextlib import closing
from pathlib import Path
from statistics import median

from benchmarks.peers.channels import Marks
from benchmarks.peers.systems import AGENTS, IMPORTS, POLICIES
from benchmarks.peers.trials import IN_A_ROW
from benchmarks.stage import percentile, print_table, stage

ROUNDS, APPROVALS = 5, 100


def step_ms(ada, marks, effect):
    run = ada.start("repeat", {"effect": effect, "steps": IN_A_ROW + 1})
    first, last = marks.take(2)
    ada.await_output(run)
    return (last - first) / IN_A_ROW * 1000


def approval_ms(ada, marks):
    """From sending the request that decides to the first line of the tool."""
    run = ada.start("ask", "")
    approval = ada.get(f"/runs/{run}", wait=30)["waiting_on"]
    sent = time.monotonic()
    ada.decide(approval)
    [began] = marks.take(1)
    ada.await_output(run)
    return (began - sent) * 1000


with (
    tempfile.TemporaryDirectory() as folder,
    closing(Marks(Path(folder, "marks"))) as marks,
    stage(POLICIES, production=False, BENCHMARK_MARKS=str(marks.path), **IMPORTS) as site,
):
    site.launch("serve", AGENTS)
    read, write = (median(step_ms(site.ada, marks, effect) for _ in range(ROUNDS)) for effect in ("read", "write"))
    approvals = [approval_ms(site.ada, marks) for _ in range(APPROVALS)]
rows = [["a read step", f"{read:.2f} ms"], ["an allowed write step, with its intent", f"{write:.2f} ms"]]
rows += [[f"decision sent to next step, p{rank}", f"{percentile(approvals, rank / 100):.0f} ms"] for rank in (50, 95)]
print_table(["", "embedded"], rows)
