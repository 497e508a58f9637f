"""One workflow with a call of each kind: a read, and writes that are allowed, denied, asked about and idempotent."""

import json
import os
from contextlib import suppress
from urllib.request import ProxyHandler, build_opener

from sayso import Happened, NotHappened, Rejected, Retry, ToolCall, tool, workflow

OPTIONS = {"timeout": 2 * float(os.environ["LEASE_SECONDS"]), "retry": Retry(attempts=10, delay=0.2)}
_opener = build_opener(ProxyHandler({}))


def outside(operation, **body):
    with _opener.open(f"{os.environ['LEDGER_URL']}/{operation}", json.dumps(body).encode()) as answer:
        return json.load(answer)


@tool(effect="read", **OPTIONS)
def look(order: int):
    return outside("look", order=order)


@tool(**OPTIONS)
def reserve(order: int):
    """Allowed by the policy. It has no `reconcile`, so a person settles its unknown outcomes."""
    return outside("reserve", order=order)


@tool(**OPTIONS)
def erase(order: int):
    """Denied by the policy."""
    return outside("erase", order=order)


@tool(**OPTIONS)
def pay(order: int, amount: int):
    """Put to a person."""
    return outside("pay", order=order, amount=amount)


@pay.reconcile
def _(order: int):
    return Happened("done") if outside("was_paid", order=order) else NotHappened()


@tool(effect="idempotent", **OPTIONS)
def ship(order: int, call: ToolCall):
    """Allowed. The other side drops repeats of a key."""
    return outside("ship", order=order, key=call.key)


@workflow
def fulfil(ctx, order):
    ctx.call(look, order=order)
    ctx.call(reserve, order=order)
    with suppress(Rejected):
        ctx.call(erase, order=order)
    try:
        ctx.call(pay, order=order, amount=100)
    except Rejected:
        return "rejected"
    ctx.call(ship, order=order)
    return "shipped"
