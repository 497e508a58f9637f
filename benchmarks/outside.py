"""What Sayso costs an outside agent: an allowed call, a long thread whose context changes, and waiting long polls.

python -m benchmarks.outside [--calls 1000] [--actions 1000] [--polls 1000] [--only embedded|production]
"""

import argparse
import asyncio
import json
import re
import resource
import time
from contextlib import suppress
from pathlib import Path

import psycopg
from sayso_client import Client, Pending

from benchmarks import outside_threads
from benchmarks.stage import percentile, print_table, stage

POLICIES = """policies:
  - {name: small, tools: [refund], when: args.amount <= 20, then: allow}
  - {name: notes, tools: [note], then: allow}
"""
WARM_UP = 10
SERVING_THREADS = 20
"""As many as `console.long_polls` may use at once, however many polls wait."""


def refund(order_id: str, amount: float) -> dict:
    return {"order": order_id, "refunded": amount}


def allowed_calls(client, count):
    """Milliseconds for each of many writes in one thread, from the call to its return, report included."""
    guarded, times = client.guard(refund), []
    with client.thread("allowed"):
        for number in range(WARM_UP + count):
            began = time.perf_counter()
            guarded(str(number), 5)
            times.append((time.perf_counter() - began) * 1000)
    return times[WARM_UP:]


def pending_actions(client, count):
    guarded, actions = client.guard(wait=0)(refund), []
    for number in range(count):
        try:
            with client.thread(f"waiting-{number}"):
                guarded(str(number), 500)
        except Pending as pending:
            actions.append(pending.action)
    return actions


def status(process, name):
    return int(re.search(rf"{name}:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1])


def holdings(site, web):
    """The web process's threads, database connections and megabytes. Linux only."""
    if site.postgres:
        with psycopg.connect(site.env["SAYSO_DATABASE_URL"]) as database:
            others = "datname = current_database() AND pid <> pg_backend_pid()"
            connections = database.execute(f"SELECT count(*) FROM pg_stat_activity WHERE {others}").fetchone()[0]
    else:
        connections = 0
        for link in Path(f"/proc/{web.pid}/fd").iterdir():
            with suppress(FileNotFoundError):
                connections += link.readlink().name.endswith("-wal")  # Each SQLite connection opens the log.
    return status(web, "Threads"), connections, status(web, "VmRSS") // 1024


async def long_polls(site, web, token, actions):
    """One poll for each action. Then the last is approved, which must wake that poll and no other."""

    async def send(action, seconds):
        reader, writer = await asyncio.open_connection("127.0.0.1", site.port)
        lines = [f"GET /api/v1/actions/{action.id}?wait={seconds} HTTP/1.1", "Host: 127.0.0.1", "Connection: close"]
        writer.write("\r\n".join([*lines, f"Authorization: Bearer {token}", "", ""]).encode())
        return writer, asyncio.create_task(reader.read())

    async def taken_in(action):
        """A poll has a thread while its first answer is worked out. Wait for that, but not for ever."""
        writer, answer = await send(action, 0)  # A writer that is dropped hangs up.
        assert (await answer).startswith(b"HTTP/1.1 200")
        writer.close()
        deadline = time.monotonic() + 10
        while status(web, "Threads") > before[0] + SERVING_THREADS + 5 and time.monotonic() < deadline:
            await asyncio.sleep(0.02)

    before, polls = holdings(site, web), []
    for number, action in enumerate(actions, 1):
        polls.append(await send(action, 30))
        if number % 50 == 0 or number == len(actions):
            await taken_in(action)
    during, waiting = holdings(site, web), sum(not answer.done() for _, answer in polls)

    began = time.perf_counter()
    await asyncio.to_thread(site.ada.decide, {"id": actions[-1].approval})
    answer = await polls[-1][1]
    woken = (time.perf_counter() - began) * 1000
    assert json.loads(re.search(rb"\{.*\}", answer)[0])["state"] == "allowed"
    for writer, _ in polls:
        writer.close()
    return [waiting, *(f"{was} → {now}" for was, now in zip(before, during, strict=True)), f"{woken:.0f}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=1000)
    parser.add_argument("--actions", type=int, default=1000, help="of each long thread, at least 40; 0 for none")
    parser.add_argument("--polls", type=int, default=1000)
    parser.add_argument("--only", choices=["embedded", "production"])
    options = parser.parse_args()
    if 0 < options.actions < 40:
        parser.error("--actions must be 0, or at least 40.")
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 65_536), most))

    calls, threads, polls = [], [], []
    for way in [options.only] if options.only else ["embedded", "production"]:
        with stage(POLICIES, production=way == "production") as site:
            site.sayso("user", "add", "agent", "--role=requester")
            token = site.sayso("token", "add", "agent")
            web = site.launch("web" if way == "production" else "serve")
            client = Client(site.url, token, agent="bench")
            times = allowed_calls(client, options.calls)
            calls.append([way, len(times), *(f"{percentile(times, share):.1f}" for share in (0.5, 0.95, 0.99))])
            if options.actions:
                threads += [[way, *row] for row in outside_threads.long_threads(site, web, token, options.actions)]
            polls.append([way, *asyncio.run(long_polls(site, web, token, pending_actions(client, options.polls)))])
    print_table(["", "allowed calls", "p50 ms", "p95 ms", "p99 ms"], calls)
    print()
    if threads:
        print_table(["", *outside_threads.HEADER], threads)
        print(f"\n{outside_threads.TARGET}\n")
    print_table(["", "polls waiting", "threads", "connections", "memory MB", "decision to answer, ms"], polls)


if __name__ == "__main__":
    main()
