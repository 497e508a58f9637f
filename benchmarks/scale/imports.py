"""How long `import sayso` and `sayso --help` take, and that neither loads a heavy library."""

import os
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


def python(*arguments):
    env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    began = time.perf_counter()
    done = subprocess.run([sys.executable, *arguments], env=env, capture_output=True, text=True, check=True)
    return (time.perf_counter() - began) * 1000, done.stderr


def measure(report):
    rows = []
    for name, arguments in COMMANDS.items():
        _, listing = python("-X", "importtime", *arguments)
        loaded = {line.rpartition("|")[2].strip() for line in listing.splitlines()}
        report.require(not loaded & HEAVY, f"{name} loads {', '.join(sorted(loaded & HEAVY))}.")
        times = [python(*arguments)[0] for _ in range(ROUNDS)]
        rows.append([name, f"{median(times):.0f} ms", f"{max(times):.0f} ms"])
    report.table(["from the command to its exit", "median", f"slowest of {ROUNDS}"], rows)
