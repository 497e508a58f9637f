"""The tools of both versions: a read, and writes that are allowed, denied, asked about, granted, delayed and undone."""

import asyncio
import json
import os
import sys
import time
from contextlib import suppress
from urllib.request import ProxyHandler, build_opener

from sayso import Happened, NotHappened, Rejected, Retry, ToolCall, tool

OPTIONS = {"timeout": 2 * float(os.environ["LEASE_SECONDS"]), "retry": Retry(attempts=10, delay=0.2)}
_opener = build_opener(ProxyHandler({}))


def outside(operation, **body):
    sent = json.dumps(body | {"pid": os.getpid()}).encode()
    with _opener.open(f"{os.environ['LEDGER_URL']}/{operation}", sent) as answer:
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


@reserve.undo
def _(order: int):
    return outside("reserve.undo", order=order)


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


@pay.undo
async def _(order: int):
    return await asyncio.to_thread(outside, "pay.undo", order=order)


@tool(effect="idempotent", **OPTIONS)
def ship(order: int, call: ToolCall):
    """Allowed. The other side drops repeats of a key."""
    return outside("ship", order=order, key=call.key)


@tool(**OPTIONS)
def tip(order: int, number: int):
    """Put to a person, who approves an order's first with a grant for some of the rest."""
    return outside(f"tip{number}", order=order)


@tool(**OPTIONS)
def mail(order: int):
    """Allowed after a delay."""
    return outside("mail", order=order)


def pay_and_ship(ctx, order):
    try:
        ctx.call(pay, order=order, amount=100)
    except Rejected:
        ctx.undo()
        return "rejected"
    ctx.call(ship, order=order)
    with suppress(Rejected):
        if order % 4 == 1:  # The grant releases the second, covers the third, and has no room for the fourth.
            ctx.call_all(tip, [{"order": order, "number": number} for number in (0, 1)])
            ctx.call(tip, order=order, number=2)
            ctx.call(tip, order=order, number=3)
        elif order % 4 == 2:
            ctx.call(mail, order=order)
    return "shipped"
