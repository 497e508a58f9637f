"""How quickly the queue and an approval's page answer with 10,000 approvals pending.

python -m benchmarks.queue_pages [PENDING]
"""

import re
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import httpx

from benchmarks.stage import percentile, print_table, stage

POLICIES = "policies: []"
REQUESTS = 100
SEED = Path(__file__).with_name("queue_seed.py")


def milliseconds(client, paths):
    times = []
    for index in range(REQUESTS + 3):
        began = time.perf_counter()
        client.get(paths[index % len(paths)]).raise_for_status()
        times.append((time.perf_counter() - began) * 1000)
    return f"{percentile(times[3:], 0.5):.0f} / {percentile(times[3:], 0.95):.0f} ms"


def measure(site, link, pending):
    web = site.launch("web")
    with httpx.Client(base_url=site.url, trust_env=False, timeout=60) as client:
        queue = client.get(link, follow_redirects=True).text
        assert f"<title>({pending}) Approvals" in queue
        pages = {
            "the queue": ["/approvals/"],
            "the queue's last page": [f"/approvals/?page={pending}"],
            "a search": [f"/approvals/?q=refund+{number}" for number in range(50)],
            "the queue's live update": [f"/approvals/?had={pending}&newest=z"],
            "an approval": re.findall(r'href="(/approvals/\w{20}/)"', queue),
        }
        figures = {name: milliseconds(client, paths) for name, paths in pages.items()}
    web.terminate()
    return figures


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 10_000
    with ExitStack() as stack:
        sites = [stack.enter_context(stage(POLICIES, production=each)) for each in (False, True)]
        for site in sites:
            site.sayso("user", "add", "abe", "--role", "approver", "--group", "finance")
        seed = [sys.executable, SEED, str(count)]
        seeding = [subprocess.Popen(seed, env=site.env, stdout=subprocess.PIPE, text=True) for site in sites]
        links = [process.communicate()[0].strip() for process in seeding]
        embedded, production = (measure(site, link, count) for site, link in zip(sites, links, strict=True))
    rows = [[name, embedded[name], production[name]] for name in embedded]
    print_table([f"{count:,} pending, p50 / p95", "embedded", "PostgreSQL"], rows)
