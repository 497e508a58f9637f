"""What a durable step costs, and how soon a run goes on after its approval, in real processes with fsync on.

python -m benchmarks.steps
"""

from datetime import datetime
from itertools import pairwise
from pathlib import Path
from statistics import median

from benchmarks.stage import percentile, print_table, stage

AGENTS = Path(__file__).with_name("step_agents.py")
POLICIES = "policies: [{name: allowed, tools: [allowed_write], then: allow}]"
STEPS, ROUNDS, APPROVALS, BACKLOG, BACKLOG_STEPS = 1000, 5, 100, 300, 10


def step_ms(ada, tool):
    spans = [ada.await_output(ada.start("repeat", {"tool": tool, "times": STEPS + 1})) for _ in range(ROUNDS)]
    return median((last - first) / STEPS * 1000 for first, last in spans)


def approval_ms(ada):
    """From the time in the decision's event, which is taken before its commit, to the first line of the tool."""
    run = ada.start("ask", "")
    ada.decide(ada.get(f"/runs/{run}", wait=30)["waiting_on"])
    began = ada.await_output(run)
    decided = next(event for event in ada.every(f"/runs/{run}/events") if event["type"] == "approval.decided")
    return (began - datetime.fromisoformat(decided["at"]).timestamp()) * 1000


def backlog(site, worker):
    """Queues runs while no worker is alive, and then starts one."""
    worker.terminate()
    worker.wait()
    web = None if site.postgres else site.launch("web")
    runs = [site.ada.start("repeat", {"tool": "read", "times": BACKLOG_STEPS}) for _ in range(BACKLOG)]
    if web:
        web.terminate()
        web.wait()
    site.launch("worker" if site.postgres else "serve", AGENTS)
    site.ada.await_output(runs[-1])  # Asking about the others meanwhile would take the worker's processor.
    times = sorted(moment for run in runs for moment in site.ada.await_output(run))
    return BACKLOG * BACKLOG_STEPS / (times[-1] - times[0]), max(b - a for a, b in pairwise(times)) * 1000


def measure(*, production):
    with stage(POLICIES, production=production) as site:
        if production:
            site.launch("web")
        worker = site.launch("worker" if production else "serve", AGENTS)
        reads, writes = step_ms(site.ada, "read"), step_ms(site.ada, "allowed_write")
        approvals = [approval_ms(site.ada) for _ in range(APPROVALS)]
        rate, stall = backlog(site, worker)
    return {
        "a read step, 1 KB result": f"{reads:.2f} ms",
        "an allowed write step, 1 KB result": f"{writes:.2f} ms",
        "approval to next step, p50": f"{percentile(approvals, 0.5):.0f} ms",
        "approval to next step, p95": f"{percentile(approvals, 0.95):.0f} ms",
        f"a backlog of {BACKLOG} runs, one worker": f"{rate:,.0f} steps a second",
        "longest pause in that backlog": f"{stall:.0f} ms",
    }


if __name__ == "__main__":
    embedded, production = measure(production=False), measure(production=True)
    print_table(
        ["", "embedded", "PostgreSQL and Redis"], [[name, embedded[name], production[name]] for name in embedded]
    )
