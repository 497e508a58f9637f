"""Fills the installation of this environment with past runs. `benchmarks.history` calls it.

A run of each kind goes through the real engine. The rest are copies with other ids, keys, people, times and usage,
sealed and chained by the real journal and counted by the real digesters, but stored in bulk.
"""

# ruff: noqa: E402
import copy
import gc
import multiprocessing
import os
import random
import sys
from dataclasses import dataclass
from datetime import timedelta
from unittest.mock import patch

import django

os.environ["DJANGO_SETTINGS_MODULE"] = "console.settings"
os.environ["SAYSO_LEASE_SECONDS"] = "600"  # It also limits a pause inside a transaction, and a batch is slow.
django.setup()

from django.db import connection, connections, transaction

from approvals.deciding import Answer, decide
from approvals.models import Approval, Decision
from approvals.notifications.routing import route
from benchmarks.history_agents import AGENTS, WAYS
from people.accounts import add_user, find_user
from people.keys import wrap
from people.roles import COMMAND_LINE
from runs import clock, digests, ids, wiring
from runs.catalog import Catalog
from runs.engine.driver import drive
from runs.engine.workers import LocalWorker
from runs.journal import Change, Entry, Journal, Record, Type
from runs.journal.journal import _mac
from runs.journal.swap import EVENT_COLUMNS
from runs.models import Event, Run
from runs.starting import Request, start

DAYS, REQUESTERS, BATCH = 90, 20, 2000
chance = random.Random(1)


@dataclass
class Original:
    run: Run
    appends: list[list[Record]]
    approvals: list[Approval]
    decisions: list[Decision]


def originals():
    """Each with its weight."""
    worker, ada = LocalWorker(Catalog(AGENTS)), find_user("ada").as_actor()
    worker.publish()
    for rank, agent in enumerate(AGENTS):
        for way, share in WAYS.items():
            run = start(ada, Request(agent.name, way))
            drive(worker, run.id)
            for approval in run.approvals.all():
                decide(ada, approval.id, Answer("approve"))
                drive(worker, run.id)
            run.refresh_from_db()
            assert run.ended, f"{agent.name} is {run.state} on {way!r}."
            appends = {}
            for record in Journal(run).read():
                appends.setdefault(record.at, []).append(record)
            decisions = list(Decision.objects.filter(approval__run=run))
            yield Original(run, list(appends.values()), list(run.approvals.all()), decisions), share / (rank + 2)
    while route() or digests.digest_due():
        pass
    worker.sign_off()


class Batch:
    """Stands in for the clock and the database while the journal appends."""

    def __init__(self):
        self.digests, self.events, self.approvals, self.decisions = [], [], [], []

    def now(self):
        return self.moment

    def swap(self, before, after, events, authority):
        self.events += [(after.id, *event) for event in events]
        return b""

    def new_id(self):
        return ids.id_at(round(self.moment.timestamp() * 1e6), chance.getrandbits(45))

    def add(self, original, began, requester):
        self.moment, records = began, []
        run_id, labels = self.new_id(), {"customer": f"c-{chance.randrange(5000)}", "team": chance.choice("abcd")}
        run = Run(id=run_id, conversation=run_id, agent=original.run.agent, requester=requester, labels=labels)
        run.wrapped_key, run.created_at, run.updated_at = wrap(os.urandom(32), f"run {run_id}"), began, began
        journal, renamed = Journal(run), {each.id: self.new_id() for each in original.approvals}
        for append in original.appends:
            entries = [self.varied(record, renamed, requester, labels) for record in append]
            records += journal.append(Change(tuple(entries)))
        journal.run.head_mac = _mac(journal.run)
        journal.run.undigested, journal.run.digested_seq = False, journal.run.head_seq
        self.digests.append(digests.Digest(journal.run, records))
        for approval in map(copy.copy, original.approvals):
            opened, *_, closed = [each for each in records if each.type.startswith("approval.")]
            approval.id, approval.run_id = opened.approval, run_id
            approval.created_at, approval.closed_at = opened.at, closed.at
            self.approvals.append(approval)
        for decision in map(copy.copy, original.decisions):
            decision.id, decision.approval_id = None, renamed[decision.approval_id]
            decision.at = records[decision.seq - 1].at
            self.decisions.append(decision)

    def varied(self, record, renamed, requester, labels):
        changes = {"approval": renamed[record.approval]} if record.approval else {}
        if record.type is Type.CREATED:
            changes |= {"actor": requester.username, "data": record.data | {"labels": labels}}
        elif record.type is Type.DECIDED:
            self.moment += timedelta(seconds=min(3000, chance.lognormvariate(5.5, 1)))
        else:
            took = round(chance.lognormvariate(6.8 if record.type is Type.REPLIED else 4.5 if record.step else 3, 0.7))
            self.moment += timedelta(milliseconds=took)
            changes |= {"duration_ms": took} if record.duration_ms is not None else {}
        if record.input_tokens is not None:
            asked, said = chance.randrange(600, 3000), chance.randrange(40, 400)
            changes |= {"input_tokens": asked, "output_tokens": said, "cost_micros": asked * 2 + said * 8}
        return Entry(**{name: getattr(record, name) for name in Entry.__slots__} | changes)

    @transaction.atomic
    def store(self):
        fields, database = Run._meta.concrete_fields, connections["default"]
        rows = ([f.get_db_prep_save(getattr(each.run, f.attname), database) for f in fields] for each in self.digests)
        insert(Run, [field.column for field in fields], rows)
        moment = connection.ops.adapt_datetimefield_value
        insert(Event, ["run_id", *EVENT_COLUMNS], ((*row[:3], moment(row[3]), *row[4:]) for row in self.events))
        Approval.objects.bulk_create(self.approvals)
        Decision.objects.bulk_create(self.decisions)
        for digester in wiring.digesters:
            digester(self.digests)


def insert(model, columns, rows):
    target = f"{model._meta.db_table} ({', '.join(map(connection.ops.quote_name, columns))})"
    with connection.cursor() as cursor:
        if connection.vendor != "postgresql":
            return cursor.executemany(f"INSERT INTO {target} VALUES ({', '.join(['%s'] * len(columns))})", list(rows))
        with cursor.cursor.copy(f"COPY {target} FROM STDIN") as stream:
            for row in rows:
                stream.write_row(row)
    return None


def fill(times, kinds, weights, people):
    chance.seed(times[0].timestamp())
    batch = Batch()
    with (
        patch("runs.clock.now", batch.now),
        patch("runs.journal.journal.swap", batch.swap),
        patch("runs.journal.journal._mac", lambda run: b""),  # Only the last is kept.
        patch.object(Run, "__copy__", lambda run: run, create=True),
        patch("django.db.transaction.on_commit", lambda hook: None),
    ):
        for began in times:
            batch.add(chance.choices(kinds, weights)[0], began, chance.choice(people))
    batch.store()
    gc.collect()


def main(count):
    kinds, weights = zip(*originals(), strict=True)
    people = [add_user(COMMAND_LINE, f"user{n}", roles=["requester"]) for n in range(REQUESTERS)]
    last, left = clock.now() - timedelta(hours=1), count - len(kinds)
    # Use grows over time, so the latest days are the busiest.
    times = sorted(last - timedelta(days=DAYS * (1 - chance.random() ** 0.6)) for _ in range(left))
    batches = [(times[first : first + BATCH], kinds, weights, people) for first in range(0, left, BATCH)]
    connection.close()
    if connection.vendor == "postgresql":
        connection.close_pool()
    gc.freeze()
    gc.disable()
    with multiprocessing.get_context("fork").Pool(None if connection.vendor == "postgresql" else 1) as pool:
        pool.starmap(fill, batches, chunksize=1)
    # Autovacuum would, within a minute.
    connection.cursor().execute("VACUUM ANALYZE" if connection.vendor == "postgresql" else "ANALYZE")
    print(Run.objects.count(), Event.objects.count())


if __name__ == "__main__":
    main(int(sys.argv[1]))
