"""A long thread of an outside agent must cost the same however its context changes, and at its end as at its start."""

import sqlite3
import time
from contextlib import closing
from datetime import UTC, datetime
from unittest.mock import patch

import httpx
import psycopg
from sayso_client import Client

from benchmarks.scale.rig import processor_seconds

SAMPLE = 50
HEADER = ["context", "actions", "early ms", "late ms", "times", "bytes sent, late", "bytes stored"]
TARGET = "For each action. The target is the cost of a fixed prompt in every row, and late as early."
_RULES = [f"Rule {n}: be kind to customer number {n}, and check the order before any refund." for n in range(100)]


def _system(*lines):
    return {"role": "system", "content": "\n".join([*lines, *_RULES])}


def _now():
    return f"It is {datetime.now(UTC).isoformat()}."


def _ever_changing(talk):
    """A time and a changing list of tools in the prompt, a summary, a sliding window and a time in the middle."""
    tools = [f"The tool t{n} does job number {n}." for n in range(len(talk) % 7, len(talk) % 5 + 8)]
    summary = {"role": "system", "content": f"In short, {len(talk) // 20} matters are settled."}
    return [_system(_now(), *tools), summary, *talk[-100:-10], {"role": "system", "content": _now()}, *talk[-10:]]


CONTEXTS = {
    "a fixed prompt": lambda talk: [_system(), *talk],
    "a timestamp in the prompt": lambda talk: [_system(_now()), *talk],
    "everything changes": _ever_changing,
}


def note(order_id: str) -> dict:
    return {"order": order_id}


class Agent:
    """Makes allowed writes in one thread, with two new messages before each."""

    def __init__(self, client, name):
        self.client, self.name, self.talk, self.run = client, name, [], None
        self.guarded = client.guard(note)

    def act(self, times):
        for _ in range(times):
            number = len(self.talk)
            self.talk += [{"role": role, "content": f"{number} " + "word " * 40} for role in ("user", "assistant")]
            with self.client.thread(self.name, messages=CONTEXTS[self.name](self.talk)) as thread:
                self.guarded(str(number))
            self.run = thread.run


def stored_bytes(site, run):
    query = "SELECT sum(length(payload)) FROM runs_event WHERE run_id = "
    if site.postgres:
        with psycopg.connect(site.env["SAYSO_DATABASE_URL"]) as database:
            return database.execute(query + "%s", [run]).fetchone()[0]
    [path] = (site.folder / "data").glob("*.sqlite3")
    with closing(sqlite3.connect(path)) as database:
        return database.execute(query + "?", [run]).fetchone()[0]


def long_threads(site, web, token, actions):
    """Returns a row for each kind of context. Processor time is the web process's and the client's together."""
    sent, send = [], httpx.Client.send

    def counting(http, request, **options):
        sent.append(len(request.content))
        return send(http, request, **options)

    def cost(agent, times):
        del sent[:]
        began = processor_seconds(web.pid) + time.process_time()
        agent.act(times)
        return (processor_seconds(web.pid) + time.process_time() - began) * 1000 / times, sum(sent) / times

    rows, sample = [], min(SAMPLE, actions // 3)
    with patch.object(httpx.Client, "send", counting):
        for name in CONTEXTS:
            agent = Agent(Client(site.url, token, agent="bench"), name)
            agent.act(10)
            early, _, late = (cost(agent, times) for times in (sample, actions - 10 - 2 * sample, sample))
            times = [f"{early[0]:.1f}", f"{late[0]:.1f}", f"{late[0] / early[0]:.2f}"]
            rows.append([name, actions, *times, f"{late[1]:,.0f}", f"{stored_bytes(site, agent.run) / actions:,.0f}"])
    return rows
