"""The tools of both versions: a read, and writes that are allowed, denied, asked about and idempotent."""

import asyncio
import json
import os
import sys
import time
from urllib.request import ProxyHandler, build_opener

from sayso import Happened, NotHappened, Rejected, Retry, ToolCall, tool

OPTIONS = {"timeout": 2 * float(os.environ["LEASE_SECONDS"]), "retry": Retry(attempts=10, delay=0.2)}
_opener = build_opener(ProxyHandler({}))


def outside(operation, **body):
    with _opener.open(f"{os.environ['LEDGER_URL']}/{operation}", json.dumps(body).encode()) as answer:
        return json.load(answer)


@tool(effect="read", **OPTIONS)
async def look(order: int):
    """Now and then it blocks the loop that the async writes share, or starts a task that stops it."""
    if order % 7 == 0:
        time.sleep(0.5)
    if order % 23 == 0:
        asyncio.create_task(_exit()).add_done_callback(asyncio.Task.exception)
    return await asyncio.to_thread(outside, "look", order=order)


async def _exit():
    sys.exit(1)


@tool(**OPTIONS)
async def reserve(order: int):
    """Allowed by the policy. It has no `reconcile`, so a person settles its unknown outcomes."""
    return await asyncio.to_thread(outside, "reserve", order=order)


@tool(**OPTIONS)
def erase(order: int):
    """Denied by the policy."""
    return outside("erase", order=order)


@tool(**OPTIONS)
async def pay(order: int, amount: int):
    """Put to a person."""
    return await asyncio.to_thread(outside, "pay", order=order, amount=amount)


@pay.reconcile
def _(order: int):
    return Happened("done") if outside("was_paid", order=order) else NotHappened()


@tool(effect="idempotent", **OPTIONS)
def ship(order: int, call: ToolCall):
    """Allowed. The other side drops repeats of a key."""
    return outside("ship", order=order, key=call.key)


def pay_and_ship(ctx, order):
    try:
        ctx.call(pay, order=order, amount=100)
    except Rejected:
        return "rejected"
    ctx.call(ship, order=order)
    return "shipped"
