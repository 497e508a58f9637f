"""Adds about so many events to an installation, and prints a sign-in link for `ada`.

One run goes through the real engine, with 40 reads, an approval and a write. The others are given its events, in one
append each. A tenth of all the events are in a single long run.
"""

import dataclasses
import os
import sys

import django

from sayso import Preview, tool, workflow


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


def real_entries(ada):
    from approvals.deciding import Answer, decide
    from runs.catalog import Catalog
    from runs.engine.driver import drive
    from runs.engine.workers import LocalWorker
    from runs.journal import Entry, Journal
    from runs.starting import Request, start

    worker = LocalWorker(Catalog([support]))
    worker.publish()
    run = start(ada, Request("support", "My mug arrived broken."))
    drive(worker, run.id)
    decide(ada, run.approvals.get().id, Answer("approve"))
    drive(worker, run.id)
    run.refresh_from_db()
    names = [each.name for each in dataclasses.fields(Entry)]
    return [Entry(*(getattr(record, name) for name in names)) for record in Journal(run).read()]


def main(count):
    from django.db import connection, transaction

    from people.accounts import find_user
    from people.signin import link_for
    from runs.journal import Change, Journal
    from runs.models import Run
    from runs.starting import new_run

    ada = find_user("ada").as_actor()
    entries = real_entries(ada)
    for left in range(round(count * 0.9 / len(entries)), 0, -100):
        with transaction.atomic():
            for _ in range(min(left, 100)):
                Journal.create(new_run(ada, "support", {})).append(Change(tuple(entries)))
    with transaction.atomic():
        long = Journal.create(new_run(ada, "support", {}))
        long.append(Change(tuple(entries[:2])))
    for step in range(1, count // 10, 100):
        long.append(Change(tuple(dataclasses.replace(entries[2], step=step + more) for more in range(100))))
    long.append(entries[-1])
    Run.objects.update(undigested=False)
    if connection.vendor == "postgresql":  # Autovacuum would, within a minute.
        connection.cursor().execute("VACUUM ANALYZE")
    print(link_for(find_user("ada")))


if __name__ == "__main__":
    os.environ["DJANGO_SETTINGS_MODULE"] = "console.settings"
    django.setup()
    main(int(sys.argv[1]))
