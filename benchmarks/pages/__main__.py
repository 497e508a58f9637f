"""Times every page and list route with 1,000,000 events and with a tenth of that, while 50 consoles are open.

python -m benchmarks.pages [--runs 10000 100000] [--rounds 100] [--keep FOLDER] [--only PATTERN]

It exits 1 if a route is left out, or if a page misses the limit at p95.
"""

import random
import sys

from benchmarks.pages.addresses import PAGES, REPORTS, listed
from benchmarks.pages.command import LIMIT_MS, main, spread
from benchmarks.pages.consoles import CONSOLES, Visitor, polling
from benchmarks.pages.installation import ROOT, inside
from benchmarks.stage import print_table
from tests.support.caller import Caller


def measure(site, rounds, only):
    """Prints the figures, and gives the pages that missed the limit."""
    headers, ids = inside(site, "visitors:invite", CONSOLES, site.seeded["approval"], site.url)
    site.ada = Caller(site.api(headers["admin"]["Authorization"].split()[1]))
    pages, reports = listed(PAGES), listed(REPORTS)
    addresses = {each: each[1].format(**site.seeded, **ids) for each in pages + reports}
    if missing := inside(site, "plans:uncovered", list(addresses.values()), headers["admin"]):
        sys.exit(f"These routes answer GET, and benchmarks/pages/addresses.py leaves them out: {', '.join(missing)}")
    pages, reports = ([each for each in kind if only.search(each[1])] for kind in (pages, reports))
    site.launch("web")
    site.launch("worker", ROOT / "benchmarks/pages/agents.py")
    visitors, times = {name: Visitor(site.port, headers[name]) for name in PAGES}, {each: [] for each in addresses}

    def visit(wanted):
        return {each: visitors[each[0]].get(addresses[each])[0] for each in random.sample(wanted, len(wanted))}

    visit(pages)  # Templates are compiled at their first use.
    with polling(site, headers, ids["watched"]) as polls:
        for wanted in [pages] * rounds:
            for each, took in visit(wanted).items():
                times[each].append(took)
    times |= {each: [took] for each, took in visit(reports).items()}
    costs = inside(site, "plans:explain", [(addresses[each], headers[each[0]]) for each in pages])
    rows = [[_name(*each), *spread(times[each]), *cost] for each, cost in zip(pages, costs, strict=True)]
    rows += [[f"an update of {kind}", *spread(took), "", "", "", ""] for kind, took in polls.items() if took]
    rows += [["all pages together", *spread([took for each in pages for took in times[each]]), "", "", "", ""]]
    print("\n{runs:,} runs, {events:,} events, {pending:,} approvals pending. Times are in ms.\n".format(**site.seeded))
    print_table(["address", "p50", "p95", "Python", "PostgreSQL", "queries", "rows read of large tables"], rows)
    print()
    print_table(
        ["part that fills in, with no limit", "once"], [[_name(*each), f"{times[each][0]:.0f}"] for each in reports]
    )
    return [name for name, _, p95, *_ in rows if p95 > LIMIT_MS]


def _name(visitor, address):
    return address if visitor == "admin" else f"{address} ({visitor})"


if __name__ == "__main__":
    main(measure, rounds=100)
