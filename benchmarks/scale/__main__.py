"""python -m benchmarks.scale [PART...] [--small] [--minutes 30]"""

import argparse
import sys
from importlib import import_module

from benchmarks.scale.report import Report

USUAL = ("waiting", "long", "approvals", "turns", "slow", "floods", "workers", "imports")

parser = argparse.ArgumentParser(
    description="Each part at full size and at a tenth. Exits 1 if a property fails that does not depend on speed."
)
parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(USUAL)} or soak (default: all but soak)")
parser.add_argument("--small", action="store_true", help="only at a tenth of the size")
parser.add_argument("--minutes", type=float, default=30, help="the length of the soak (default: 30)")
options = parser.parse_args()
for part in set(options.parts) - {*USUAL, "soak"}:
    parser.error(f"There is no part {part!r}. Choose from {', '.join(USUAL)} and soak.")
if not 1 <= options.minutes <= 24 * 60:
    parser.error("--minutes must be from 1 to 1440.")

sys.stdout.reconfigure(line_buffering=True)
report = Report()
for part in options.parts or USUAL:
    print(f"## {part}\n")
    import_module(f"benchmarks.scale.{part}").measure(report, options)
sys.exit(bool(report.failures))
