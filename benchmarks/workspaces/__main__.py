"""What a step that changes one file costs in a workspace of 1,000 files and of 10,000, beside one with no workspace.

python -m benchmarks.workspaces [--production] [--steps N]

Exits 1 if a step costs 100 ms more than without a workspace, or stores more than twice the file that it changed.
"""

import argparse
import random
import sqlite3
import sys
import tempfile
import time
from contextlib import closing
from itertools import pairwise
from pathlib import Path
from statistics import median

import psycopg

from benchmarks.peers.systems import IMPORTS
from benchmarks.stage import percentile, print_table, stage

SIZES, FILE_BYTES, FILES_TO_A_FOLDER = (1000, 10_000), 4096, 100
MOST_EXTRA_MS = 100


def fill(folder, size):
    dice = random.Random(size)
    for number in range(size):
        inner, name = divmod(number, FILES_TO_A_FOLDER)
        (folder / str(inner)).mkdir(parents=True, exist_ok=True)
        (folder / str(inner) / f"{name}.txt").write_text(dice.randbytes(FILE_BYTES // 2).hex())


def stored_bytes(site, run):
    url = site.env.get("SAYSO_DATABASE_URL")
    with closing(psycopg.connect(url) if url else sqlite3.connect(site.folder / "data" / "sayso.sqlite3")) as database:
        query = f"SELECT sum(length(sealed)) FROM runs_blob WHERE conversation = {'%s' if url else '?'}"
        return database.execute(query, [run]).fetchone()[0]


def timed(site, agent, steps):
    """Returns the run, the seconds until its first step began, and the milliseconds from each step to the next."""
    sent, run = time.time(), site.ada.start(agent, steps)
    began = site.ada.await_output(run)
    return run, began[0] - sent, [(later - earlier) * 1000 for earlier, later in pairwise(began)]


def measure(site, size, steps, plain_ms):
    """Returns the table's row for one size, and whether it is within the bounds."""
    short, _, _ = timed(site, f"files{size}", 1)
    run, start, gaps = timed(site, f"files{size}", steps + 1)
    extra, stored = median(gaps) - plain_ms, (stored_bytes(site, run) - stored_bytes(site, short)) / steps
    row = [f"{size:,}", f"{extra:.0f} ms", f"{percentile(gaps, 0.95) - plain_ms:.0f} ms", f"{stored:,.0f} bytes"]
    return [*row, f"{start:.1f} s"], extra < MOST_EXTRA_MS and stored < 2 * FILE_BYTES


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--production", action="store_true", help="on PostgreSQL and Redis")
parser.add_argument("--steps", type=int, default=100)
options = parser.parse_args()
with (
    tempfile.TemporaryDirectory() as sources,
    stage("policies: []", production=options.production, BENCHMARK_SOURCES=sources, **IMPORTS) as site,
):
    for name, size in {"plain": FILES_TO_A_FOLDER, **{str(size): size for size in SIZES}}.items():
        fill(Path(sources, name), size)
    site.launch("serve", "benchmarks.workspaces.agents")
    plain_ms = median(timed(site, "plain", options.steps + 1)[2])
    rows, passed = zip(*(measure(site, size, options.steps, plain_ms) for size in SIZES), strict=True)
print(f"Without a workspace, a step takes {plain_ms:.1f} ms. Each file has {FILE_BYTES:,} bytes.\n")
print_table(["files", "a step takes more, p50", "p95", "a step stores", "until the first step"], rows)
sys.exit(not all(passed))
