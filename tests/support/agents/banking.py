"""Agents whose tools call the bank in `tests/support/bank.py`."""

import json
import os
import signal
from urllib.request import ProxyHandler, build_opener

from runs import faults
from sayso import Preview, Rejected, tool, workflow

_opener = build_opener(ProxyHandler({}))


def bank(operation, ref):
    body = json.dumps({"ref": ref, "pid": os.getpid()}).encode()
    with _opener.open(f"{os.environ['BANK_URL']}/{operation}", body) as answer:
        return json.load(answer)


@tool(effect="read")
def balance(ref: str) -> str:
    """Look at an account."""
    return bank("balance", ref)


@tool(timeout=150)
def note(ref: str) -> str:
    """A write that the policy allows."""
    return bank("note", ref)


@tool(timeout=150)
def pay(ref: str) -> str:
    """A write that needs a person."""
    return bank("pay", ref)


@pay.preview
def _(ref: str) -> Preview:
    return Preview(f"Pay invoice {ref}")


@workflow
def payout(ctx, ref):
    ctx.call(balance, ref=ref)
    ctx.call(note, ref=ref)
    try:
        return ctx.call(pay, ref=ref)
    except Rejected as no:
        return f"not paid: {no.reason}"


@workflow
def notes(ctx, refs):
    return [ctx.call(note, ref=ref) for ref in refs]


@workflow
def broken(ctx):
    raise RuntimeError("out of order")


def _kill_at(point):
    if point == os.environ.get("KILL_AT"):
        os.kill(os.getpid(), signal.SIGKILL)


faults.hook = _kill_at
