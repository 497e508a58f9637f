"""How long `sayso eval --recorded` takes over 1,000 case files, from the command to its exit.

python -m benchmarks.cases [--cases N] [--jobs N]

The cases are the demo's five in turn, each with an order number of its own: on average four steps and one decision.
"""

import argparse
import json
import re
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

from benchmarks.stage import print_table
from tests.support.processes import Installation

DEMO_CASES = Path(__file__).resolve().parents[1] / "console/demo/cases"


def write_cases(folder, count):
    texts = [part for file in sorted(DEMO_CASES.glob("*.yaml")) for part in file.read_text().split("---\n")]
    folder.mkdir()
    for number, text in enumerate(islice(cycle(texts), count)):
        own = re.sub(r"\b(100[2467]|4711)\b", str(20_000 + number), re.sub(r"(?m)^name: .*\n", "", text))
        (folder / f"case-{number}.yaml").write_text(own)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--cases", type=int, default=1000)
    parser.add_argument("--jobs")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Installation(folder, SAYSO_DATA="") as site:
        write_cases(site.folder / "cases", options.cases)
        jobs, began = [f"--jobs={options.jobs}"] if options.jobs else [], time.monotonic()
        command = site.spawn("eval", "console.demo.evaluated", "--cases=cases", "--recorded", "--json=out.json", *jobs)
        assert command.wait() == 0, command.log.read_text()
        seconds, report = time.monotonic() - began, json.loads((site.folder / "out.json").read_text())
    steps = sum(trial["steps"] for case in report["cases"] for trial in case["trials"])
    row = [f"{report['summary']['passed']:,}", f"{steps:,}", options.jobs or "default", f"{seconds:.1f} s"]
    print_table(["cases passed", "steps", "processes", "whole command"], [row])
