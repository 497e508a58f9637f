"""Adds about so many events to the installation of this environment, and prints a sign-in link for `ada`.

One run goes through the real engine, with 40 reads, an approval and a write. The others are copies of it, a minute
apart, each with a key and a chain of its own, and stored in bulk. A tenth of all the events are in one long run.
"""

# ruff: noqa: E402
import copy
import os
import sys
from datetime import timedelta

import django

os.environ["DJANGO_SETTINGS_MODULE"] = "console.settings"
django.setup()

from django.db import connection, transaction

from approvals.answering.deciding import Answer, decide
from approvals.gate import BACKENDS
from approvals.models import Approval
from benchmarks.pages.copies import insert
from people.accounts import find_user
from people.keys import wrap
from people.signin import link_for
from runs import ids
from runs.driver import drive
from runs.engine.catalog import Catalog
from runs.engine.workers import LocalWorker
from runs.journal.journal import Journal, _hash, _mac
from runs.journal.swap import EVENT_COLUMNS
from runs.models import Event, Run
from runs.starting import RunRequest, start
from sayso import Preview, tool, workflow

RUNS_AT_ONCE = 500


@tool(effect="read")
def get_order(number: int) -> dict:
    return {"order": f"order-{number}", "customer": f"Customer {number}", "paid": 40, "lines": ["A blue mug"] * 8}


@tool
def refund(order: str, amount: float): ...


refund.preview(lambda order, amount: Preview(f"Refund ${amount:.2f} on {order}", changes={"Paid": (amount, 0)}))


@workflow
def support(ctx, input):
    orders = [ctx.call(get_order, number=number) for number in range(40)]
    ctx.call(refund, order=orders[0]["order"], amount=40)


def real_run(ada):
    worker = LocalWorker(Catalog([support]), BACKENDS)
    worker.publish()
    run = start(ada, RunRequest("support", "My mug arrived broken."))
    drive(worker, run.id)
    decide(ada, run.approvals.get().id, Answer("approve"))
    drive(worker, run.id)
    worker.sign_off()
    Run.objects.update(undigested=False)
    return Run.objects.get()


def opened(run):
    """Each event's columns from its format version on, and its payload in clear."""
    journal = Journal(run)
    rows = run.events.order_by("seq").values_list(*EVENT_COLUMNS)
    return [(rest, journal.cipher.open(bytes(payload), journal._place(seq))) for seq, *rest, payload, _ in rows]


def store_copies(original, events, minutes_ago):
    runs, approvals, rows, asked = [], [], [], original.approvals.get()
    for minutes in minutes_ago:
        run, approval, at = copy.copy(original), copy.copy(asked), original.created_at - timedelta(minutes=minutes)
        run.id, approval.id = (ids.id_at(round(at.timestamp() * 1e6), number) for number in range(2))
        run.conversation = approval.run_id = run.id
        run.created_at = run.updated_at = run.ended_at = at
        run.wrapped_key, run.head_seq, run.head_hash = wrap(os.urandom(32), f"run {run.id}"), 0, b""
        journal, stored_at = Journal(run), connection.ops.adapt_datetimefield_value(at)
        for seq, ((version, _, *clear), data) in enumerate(events, 1):
            clear = [approval.id if each == asked.id else each for each in clear] if asked.id in clear else clear
            payload = journal.cipher.seal(data, journal._place(seq))
            run.head_hash = _hash(run.id, run.head_hash, (seq, version, at, *clear), payload)
            rows.append((run.id, seq, version, stored_at, *clear, payload, run.head_hash))
        run.head_seq = run.digested_seq = len(events)
        run.head_mac = _mac(run)
        runs.append(run)
        approvals.append(approval)
    with transaction.atomic():
        Run.objects.bulk_create(runs)
        Approval.objects.bulk_create(approvals)
        insert(Event, ["run_id", *EVENT_COLUMNS], rows)


def main(count):
    ada = find_user("ada")
    original = real_run(ada.as_actor())
    events = opened(original)
    for left in range(round(count * 0.9 / len(events)), 0, -RUNS_AT_ONCE):
        store_copies(original, events, range(left + 1, max(left - RUNS_AT_ONCE, 0) + 1, -1))
    store_copies(original, [*events[:2], *[events[2]] * (count // 10), *events[2:]], [1])
    if connection.vendor == "postgresql":  # Autovacuum would, within a minute.
        connection.cursor().execute("VACUUM ANALYZE")
    print(link_for(ada))


if __name__ == "__main__":
    main(int(sys.argv[1]))
