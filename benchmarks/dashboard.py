"""How quickly the dashboard, the list of runs and a run's page answer with 100,000 runs and 1,000,000 events.

python -m benchmarks.dashboard [RUNS] [--embedded]
"""

import argparse
import re

import httpx

from benchmarks.history import history, sign_in_link
from benchmarks.queue_pages import milliseconds
from benchmarks.stage import print_table

PAGES = {
    "the dashboard": ["/"],
    "the dashboard, 30 days": ["/?period=30d"],
    "the dashboard, 26 weeks": ["/?period=26w"],
    "an agent, 30 days": ["/agents/support/?period=30d"],
    "the tools, 30 days": ["/tools/?period=30d"],
    "a tool, 30 days": ["/tools/refund/?period=30d"],
    "the workers": ["/workers/"],
    "the list of runs": ["/runs/"],
    "by agent and state": ["/runs/?agent=renewals&state=failed"],
    "by a label of 1 run in 5,000": [f"/runs/?label=customer:c-{number}" for number in range(20)],
    "by requester and tool": ["/runs/?requester=user7&tool=refund"],
    "by a version that none has": ["/runs/?version=000000000000"],
    "by a flag that none has": ["/runs/?flag=tainted"],
    "started on one day": [f"/runs/?since={days + 1}d&until={days}d" for days in range(0, 90, 9)],
    "called one tool more than 3 times": ["/runs/?behaviour=repeated_tool"],
    "a write failed but the run completed": ["/runs/?behaviour=write_failed_but_completed"],
}


def measure(site):
    site.launch("web")
    with httpx.Client(base_url=site.url, trust_env=False, timeout=60) as client:
        client.get(sign_in_link(site, "ada"))
        links = re.findall(r'href="(/runs/\?[^"]+)"', client.get("/?period=30d").text)
        runs = re.findall(r'href="(/runs/\w{20}/)"', client.get("/runs/?until=1d").text)
        pages = PAGES | {
            "the runs behind a figure": [link.replace("&amp;", "&") for link in links[:: len(links) // 100 + 1]],
            "a later page of the list": [f"/runs/?cursor={path.split('/')[2]}" for path in runs],
            "a run": runs,
        }
        rows = [[name, milliseconds(client, paths)] for name, paths in pages.items()]
        client.get(sign_in_link(site, "user3"))
        rows.append(["the dashboard of a requester, 30 days", milliseconds(client, ["/?period=30d"])])
        rows.append(["the list of a requester", milliseconds(client, ["/runs/"])])
        client.headers["Authorization"] = f"Bearer {site.sayso('token', 'add', 'ada')}"
        return [*rows, ["/metrics", milliseconds(client, ["/metrics"])]]


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("runs", nargs="?", type=int, default=100_000)
    parser.add_argument("--embedded", action="store_true", help="on SQLite in place of PostgreSQL")
    options = parser.parse_args()
    with history(options.runs, production=not options.embedded) as site:
        print_table([f"{site.runs:,} runs, {site.events:,} events", "p50 / p95"], measure(site))
