"""How quickly the pages of one long run answer. Its steps are writes, which have two events each, with 1 KB results.

python -m benchmarks.run_page [STEPS]
"""

import sys
from pathlib import Path

import httpx

from benchmarks.queue_pages import milliseconds
from benchmarks.stage import print_table, stage

AGENTS = Path(__file__).with_name("step_agents.py")
POLICIES = "policies: [{name: allowed, tools: [allowed_write], then: allow}]"
PASSWORD = "only for this benchmark"


def sign_in(site, client):
    site.sayso("user", "add", "opal", "--role", "operator", "--password-stdin", input=PASSWORD)
    client.get("/accounts/login/")
    form = {"login": "opal", "password": PASSWORD, "csrfmiddlewaretoken": client.cookies["sayso_csrf"]}
    assert client.post("/accounts/login/", data=form).is_redirect


def measure(steps, *, production):
    with stage(POLICIES, production=production) as site, httpx.Client(base_url=site.url, trust_env=False) as client:
        if production:
            site.launch("web")
        site.launch("worker" if production else "serve", AGENTS)
        run = site.ada.start("repeat", {"tool": "allowed_write", "times": steps})
        site.ada.await_output(run)
        sign_in(site, client)
        page, head = f"/runs/{run}/", len(site.ada.every(f"/runs/{run}/events"))
        assert f"step {steps}<" in client.get(page, timeout=60).text
        pages = {
            "the run's page": [page],
            "a jump into the middle": [f"{page}?at={head * tenth // 10}" for tenth in range(1, 10)],
            "what went wrong": [f"{page}?show=wrong"],
            "a poll with no news": [f"{page}?seen={head}"],
            "a poll with 10 new events": [f"{page}?seen=1&after={head - 10}&room=100"],
            "the waterfall": [f"{page}waterfall/"],
        }
        return {name: milliseconds(client, paths) for name, paths in pages.items()}


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 10_000
    embedded, production = (measure(count, production=each) for each in (False, True))
    rows = [[name, embedded[name], production[name]] for name in embedded]
    print_table([f"{count:,} steps, p50 / p95", "embedded", "PostgreSQL"], rows)
