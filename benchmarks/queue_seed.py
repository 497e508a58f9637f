"""Fills an installation with pending approvals through the real engine, and prints a sign-in link for `abe`."""

import os
import sys

import django

from sayso import Preview, tool, workflow


@tool(effect="read")
def get_order(number: int) -> dict:
    return {"order": f"order-{number}", "customer": f"Customer {number}", "paid": number % 500 + 10}


@tool
def refund(order: str, amount: float, reason: str): ...


@refund.preview
def _(order: str, amount: float):
    return Preview(f"Refund ${amount:.2f} on {order}", changes={"Paid": (amount, 0)}, basis=order)


@workflow
def support(ctx, input):
    order = ctx.call(get_order, number=input)
    ctx.call(refund, order=order["order"], amount=order["paid"], reason="It arrived broken.")


def main(count):
    from django.db import connection

    from approvals.notifications.routing import route
    from people.accounts import find_user
    from people.signin import link_for
    from runs.catalog import Catalog
    from runs.engine.driver import drive
    from runs.engine.workers import LocalWorker
    from runs.starting import Request, start

    worker, requester = LocalWorker(Catalog([support])), find_user("ada").as_actor()
    worker.publish()
    for number in range(count):
        drive(worker, start(requester, Request("support", number)).id)
    while route():  # A running server would have emptied the outbox as it filled.
        pass
    if connection.vendor == "postgresql":  # Autovacuum would, within a minute.
        connection.cursor().execute("VACUUM ANALYZE")
    print(link_for(find_user("abe")))


if __name__ == "__main__":
    os.environ["DJANGO_SETTINGS_MODULE"] = "console.settings"
    django.setup()
    main(int(sys.argv[1]))
