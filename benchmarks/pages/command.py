"""The command line and the limit that the benchmarks of pages and of search share."""

import argparse
import re
import sys

from benchmarks.pages.installation import seeded
from benchmarks.stage import percentile

LIMIT_MS = 100


def spread(times):
    return round(percentile(times, 0.5)), round(percentile(times, 0.95))


def main(measure, *, rounds, teams=0, over=f"Over {LIMIT_MS} ms at p95"):
    """Calls `measure(site, rounds, only)` at each size, and exits 1 if it names anything as over the limit."""
    parser = argparse.ArgumentParser()
    parser.add_argument("--runs", type=int, nargs="+", default=[10_000, 100_000], help="each has about 10 events")
    parser.add_argument("--rounds", type=int, default=rounds, help="how often each visitor fetches each address")
    parser.add_argument("--keep", metavar="FOLDER", help="keep the seeded databases here, and reuse them")
    parser.add_argument("--only", type=re.compile, default="", metavar="PATTERN", help="time the addresses that match")
    options, missed = parser.parse_args(), []
    if min(options.runs) < 1000 or options.rounds < 1:
        parser.error("It takes at least 1,000 runs and one round.")
    for runs in options.runs:
        with seeded(runs, options.keep, teams) as site:
            missed += [f"{name} with {runs:,} runs" for name in measure(site, options.rounds, options.only)]
    sys.exit(f"{over}:\n" + "\n".join(missed) if missed else 0)
