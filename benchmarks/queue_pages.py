"""How quickly the queue and an approval's page answer with 10,000 approvals pending.

python -m benchmarks.queue_pages [PENDING]
"""

import re
import subprocess
import sys
import time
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


def measure(pending, *, production):
    with stage(POLICIES, production=production) as site:
        site.sayso("user", "add", "abe", "--role", "approver", "--group", "finance")
        link = subprocess.check_output([sys.executable, SEED, str(pending)], env=site.env, text=True).strip()
        site.launch("web")
        with httpx.Client(base_url=site.url, trust_env=False, timeout=60) as client:
            queue = client.get(link, follow_redirects=True).text
            assert f"<title>({pending}) Approvals" in queue
            pages = {
                "the queue": ["/approvals/"],
                "the queue's last page": [f"/approvals/?page={pending // 50}"],
                "a search": [f"/approvals/?q=refund+{number}" for number in range(50)],
                "the queue's live update": [f"/approvals/?had={pending}&newest=z"],
                "an approval": re.findall(r'href="(/approvals/\w{20}/)"', queue),
            }
            return {name: milliseconds(client, paths) for name, paths in pages.items()}


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 10_000
    embedded, production = measure(count, production=False), measure(count, production=True)
    rows = [[name, embedded[name], production[name]] for name in embedded]
    print_table([f"{count:,} pending, p50 / p95", "embedded", "PostgreSQL"], rows)
