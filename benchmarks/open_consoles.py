"""Measures what 50 open consoles cost their web process, with their stream and polling as they do without one.

python -m benchmarks.open_consoles [--runs 10000 100000] [--rounds 12] [--keep FOLDER] [--only PATTERN]

A round is a second. A busy installation starts a run every second, and every other one asks and is approved, in sight
of every console. It exits 1 if consoles at rest take more of a core than the limit.
"""

import time
from itertools import product

from benchmarks.pages.command import main
from benchmarks.pages.consoles import CONSOLES, polling
from benchmarks.pages.installation import ROOT, inside
from benchmarks.peers.meters import seconds_of
from benchmarks.stage import print_table
from tests.support.caller import Caller

AT_REST_LIMIT = 0.05


def measure(site, seconds, only):
    """Prints the figures, and gives the rows that missed the limit."""
    headers, ids = inside(site, "visitors:invite", CONSOLES, site.seeded["approval"], site.url)
    site.ada = Caller(site.api(headers["admin"]["Authorization"].split()[1]))
    web, rows, missed = site.launch("web"), [], []
    site.launch("worker", ROOT / "benchmarks/pages/agents.py")
    for streams, trickle in product((True, False), (False, True)):
        name = f"{'with the stream' if streams else 'polling'}, {'busy' if trickle else 'at rest'}"
        if not only.search(name):
            continue
        with polling(site, headers, ids["watched"], streams=streams, trickle=trickle) as updates:
            before = seconds_of(web.pid)
            time.sleep(seconds)
            share, requests = (seconds_of(web.pid) - before) / seconds, sum(map(len, updates.values()))
        is_limited = streams and not trickle
        rows.append([name, f"{requests / seconds:.1f}", f"{share:.1%}", f"{AT_REST_LIMIT:.0%}" if is_limited else ""])
        missed += [name] if is_limited and share > AT_REST_LIMIT else []
    print("\n{runs:,} runs, {events:,} events, {pending:,} approvals pending.\n".format(**site.seeded))
    print_table([f"{CONSOLES} consoles", "their requests a second", "the web process's share of a core", "limit"], rows)
    return missed


if __name__ == "__main__":
    main(measure, rounds=12, over="Over the limit")
