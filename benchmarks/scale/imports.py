"""How long `import sayso` and `sayso --help` take, and that neither loads a heavy library."""

import os
import resource
import subprocess
import sys
import time
from statistics import median

from tests.support.processes import SAYSO

ROUNDS = 15
COMMANDS = {
    "Python alone": ["-c", "pass"],
    "`import sayso`": ["-c", "import sayso"],
    "`sayso --help`": [SAYSO, "--help"],
}
HEAVY = {"django", "celery", "pydantic", "pydantic_ai", "httpx", "mcp", "cryptography", "jsonschema_rs"}


def _used_by_children():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def python(*arguments):
    env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    began, used = time.perf_counter(), _used_by_children()
    done = subprocess.run([sys.executable, *arguments], env=env, capture_output=True, text=True, check=True)
    return (time.perf_counter() - began) * 1000, (_used_by_children() - used) * 1000, done.stderr


def measure(report, options):
    rows = []
    for name, arguments in COMMANDS.items():
        *_, listing = python("-X", "importtime", *arguments)
        loaded = {line.rpartition("|")[2].strip() for line in listing.splitlines()}
        report.require(not loaded & HEAVY, f"{name} loads {', '.join(sorted(loaded & HEAVY))}.")
        times, processor, _ = zip(*(python(*arguments) for _ in range(ROUNDS)), strict=True)
        rows.append([name, f"{median(times):.0f} ms", f"{max(times):.0f} ms", f"{median(processor):.0f} ms"])
    report.table(["from the command to its exit", "median", f"slowest of {ROUNDS}", "processor time"], rows)
