"""python -m benchmarks.chaos [--runs 1000] [--faults 200] [--seed 1] [--lease 10]"""

import argparse
import sys

from benchmarks.chaos.trial import run_trial
from benchmarks.stage import percentile, print_table

parser = argparse.ArgumentParser(description="Runs under random faults. Exits 1 if a promise was broken.")
parser.add_argument("--runs", type=int, default=1000)
parser.add_argument("--faults", type=int, default=200)
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--lease", type=float, default=10, help="seconds; the faults' lengths scale with it")
verdict = run_trial(**vars(parser.parse_args()))

rows = [*verdict.counts.items(), *((name, len(found)) for name, found in verdict.breaches.items())]
if times := verdict.recoveries:
    spread = " / ".join(f"{percentile(times, share):.1f}" for share in (0.5, 0.95, 1))
    rows += [("runs taken over from a killed worker", len(times)), ("seconds until then, p50 / p95 / max", spread)]
print_table(["", "count"], rows)
for name, found in verdict.breaches.items():
    for each in found:
        print(f"{name}: {each}", file=sys.stderr)
sys.exit(any(verdict.breaches.values()))
