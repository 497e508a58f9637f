"""Times search and the filtered lists with 1,000,000 events and 20 teams, and with a tenth of the events.

python -m benchmarks.search [--runs 10000 100000] [--rounds 40] [--keep FOLDER] [--only PATTERN]

Each address is fetched from a real web process as a member of one team who is an operator, as an approver of that team
and as an admin, one request at a time. It exits 1 if any of them misses the limit at p95.
"""

import random

from benchmarks.pages.command import LIMIT_MS, main, spread
from benchmarks.pages.consoles import Visitor
from benchmarks.pages.installation import inside
from benchmarks.stage import print_table

TEAMS = 20
# The order is in one run and the address in one of 5,000. Half of the runs have "refund", and nearly all have "order".
ADDRESSES = """
    /search/?q={order} /search/?q={email} /search/?q=nothing /search/?q=refund /search/?q=order
    /search/?q=refund+{email} /search/?q=please+refund+the+sofa /search/?q=parcel+closed /search/?q=415-555-0132
    /api/v1/runs?q={order} /api/v1/runs?q=refund /api/v1/approvals?q=refund /api/v1/approvals?q=nothing
    /runs/ /runs/?q={email} /runs/?q=refund&state=failed /runs/?state=failed /runs/?agent=support-7
    /runs/?agent=support-8 /runs/?label=customer:c-17 /runs/?tool=refund&since=7d /runs/?behaviour=tool_error
    /approvals/ /approvals/?q=refund /approvals/?agent=support-7 /approvals/?show=closed
    /approvals/?show=closed&q=refund /approvals/?show=closed&q=nothing
"""


def measure(site, rounds, only):
    """Prints the figures, and gives the addresses that missed the limit."""
    headers, rare = inside(site, "visitors:invite_to_team", "team7")
    site.launch("web")
    visitors = {name: Visitor(site.port, each) for name, each in headers.items()}
    times = {(address, name): [] for address in ADDRESSES.split() if only.search(address) for name in visitors}
    for name in ("member", "admin"):  # Or it could be quick because the index is empty.
        assert b"<mark>" in visitors[name].get("/search/?q={order}".format(**rare))[1], f"The {name} finds nothing."
    for _ in range(rounds + 1):
        for address, name in random.sample(list(times), len(times)):
            times[address, name].append(visitors[name].get(address.format(**rare))[0])
    times = {each: took[1:] for each, took in times.items()}  # Templates are compiled at their first use.
    costs = inside(site, "plans:explain", [(address.format(**rare), headers[name]) for address, name in times])
    rows = [[*each, *spread(took), *cost] for (each, took), cost in zip(times.items(), costs, strict=True)]
    for name in visitors:
        together = [ms for (_, visitor), took in times.items() if visitor == name for ms in took]
        rows.append(["all together", name, *spread(together), "", "", "", ""])
    print("\n{runs:,} runs, {events:,} events, {pending:,} approvals pending. Times are in ms.\n".format(**site.seeded))
    print_table(["address", "as", "p50", "p95", "Python", "PostgreSQL", "queries", "rows read of large tables"], rows)
    return [f"{address} as {name}" for address, name, _, p95, *_ in rows if p95 > LIMIT_MS]


if __name__ == "__main__":
    main(measure, rounds=40, teams=TEAMS)
