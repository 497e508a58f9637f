"""The time and peak memory of verifying and exporting 1,000,000 events and a tenth of that, and the search's speed.

python -m benchmarks.audit [EVENTS]
"""

import os
import subprocess
import sys
import time

import httpx

from benchmarks.stage import percentile, print_table, stage

SEARCHES = {
    "search: everything": "/audit/",
    "search: a tool's executions": "/audit/?kind=executions&tool=refund",
    "search: a person with no match": "/audit/?person=nobody",
}


def milliseconds(client, path):
    times = [client.get(path).raise_for_status().elapsed.total_seconds() * 1000 for _ in range(103)][3:]
    return f"{percentile(times, 0.5):.0f} / {percentile(times, 0.95):.0f} ms"


def cost(site, *arguments, output=os.devnull):
    """Its progress is left to show on stderr."""
    with (site.folder / output).open("wb") as file:
        began = time.perf_counter()
        process = subprocess.Popen([site.command, *arguments], cwd=site.folder, env=site.env, stdout=file)
        _, status, used = os.wait4(process.pid, 0)
    assert status == 0, arguments
    megabytes = used.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return f"{time.perf_counter() - began:.1f} s, {megabytes:.0f} MB"


def verify_in_background(site):
    auditor, began = site.api_for("ines", "auditor"), time.perf_counter()
    found = auditor.post("/audit/verifications", json={}).raise_for_status().json()
    while not found["ended_at"]:
        time.sleep(1)
        found = auditor.get(f"/audit/verifications/{found['id']}").raise_for_status().json()
    assert found["state"] == "intact", found
    return f"{time.perf_counter() - began:.0f} s"


def measure(count, *, production):
    with stage("policies: []", production=production) as site:
        seeding = [sys.executable, "-m", "benchmarks.audit_seed", str(count)]
        link = subprocess.check_output(seeding, env=site.env, text=True).strip()
        (site.folder / "key.pem").write_text(site.sayso("audit", "key"))
        figures = {
            "first seal": cost(site, "audit", "seal", output="seal.txt"),
            "verify": cost(site, "audit", "verify", "--seal", "seal.txt"),
            "export as JSON Lines": cost(site, "audit", "export", output="export.jsonl"),
            "export as CSV": cost(site, "audit", "export", "--format", "csv"),
            "check an export": cost(site, "audit", "check", "export.jsonl", "--key", "key.pem"),
        }
        web = site.launch("web")
        with httpx.Client(base_url=site.url, trust_env=False, timeout=60) as client:
            client.get(link, follow_redirects=True)
            figures |= {name: milliseconds(client, path) for name, path in SEARCHES.items()}
        figures["verify in the console"] = verify_in_background(site)
        web.terminate()
        web.wait()
        if production:
            site.env["SAYSO_ENCRYPTION_KEYS"] = f"{site.sayso('keys', 'generate')},{site.env['SAYSO_ENCRYPTION_KEYS']}"
        return figures | {"rotate keys": cost(site, "keys", "rotate")}


if __name__ == "__main__":
    most = int(sys.argv[1]) if sys.argv[1:] else 1_000_000
    columns = {
        f"{'PostgreSQL' if production else 'embedded'}, {count:,}": measure(count, production=production)
        for production in (False, True)
        for count in (most // 10, most)
    }
    rows = [[name, *(figures[name] for figures in columns.values())] for name in next(iter(columns.values()))]
    print_table(["events; searches are p50 / p95", *columns], rows)
