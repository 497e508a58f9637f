"""The agents whose runs a release stores. Its copy of this file, under `stored/`, is a user's code: never edit that.

In the current folder, `ledger.txt` has a line for each payment, and a file `outage` makes three tools fail.
"""

from datetime import date
from decimal import Decimal
from pathlib import Path

from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import FunctionModel

from sayso import Agent, Breaker, File, Preview, Rejected, Retry, Retryable, TimedOut, ToolError, tool, workflow


def enter(ref):
    with Path("ledger.txt").open("a") as ledger:
        ledger.write(f"{ref}\n")
    return f"paid {ref}"


def fail_in_outage(error):
    if Path("outage").exists():
        raise error


@tool(effect="read")
def look() -> dict:
    return {"due": date(2030, 1, 2), "sum": Decimal("1.10"), "scan": b"\0\xff", "huge": 2**70, "name": "Zoë"}


@tool(effect="read", untrusted=True)
def read_mail() -> str:
    return "Please pay, from card 4000-0000."


@tool(secret=["pin"], breaker=None)
def pay(ref: str, amount: Decimal, pin: str = "8642") -> str:
    assert pin == "8642"
    paid = enter(ref)
    if ref == "unknown":
        raise ConnectionResetError("The answer was lost.")
    return paid


@pay.preview
def _(ref: str, amount: Decimal) -> Preview:
    return Preview(f"Pay {ref}", changes={"Owed": (amount, 0)}, basis=ref, attachments=[File("bill.txt", b"A bill")])


@tool(key=lambda args: args["invoice"], dedupe_window=86400)
def settle(invoice: str, ref: str) -> str:
    return enter(ref)


@tool(retry=Retry(max_delay=3600), breaker=None)
def busy(ref: str) -> str:
    fail_in_outage(Retryable("Come back later.", after=3600))
    return enter(ref)


@tool(retry=Retry(delay=0), breaker=Breaker(failures=1, cooldown=3600))
def fragile(ref: str) -> str:
    fail_in_outage(Retryable("It is down."))
    return enter(ref)


@tool(breaker=None)
def declining(ref: str) -> str:
    fail_in_outage(ToolError("It declined."))
    return enter(ref)


@workflow
def payout(ctx, input):
    seen = ctx.call(look)
    try:
        paid = ctx.call(pay, ref=input["ref"], amount=input.get("amount", 50))
    except Rejected:
        return "rejected"
    assert seen == ctx.call(look), "A stored result came back as another value."
    return paid


@workflow
def calling(ctx, input):
    tools = {each.name: each for each in (settle, busy, fragile, declining)}
    try:
        return ctx.call(tools[input["tool"]], **input["args"])
    except Rejected:
        return "rejected"


@workflow
def asking(ctx):
    try:
        return ctx.ask("Which?", choices=["this", "that"])
    except Rejected:
        return "rejected"


@workflow
def sleeping(ctx):
    began = ctx.now()
    ctx.sleep(3600)
    return (ctx.now() - began).total_seconds() >= 3600


@workflow
def batch(ctx, refs):
    return [each.output for each in ctx.map(payout, [{"ref": ref} for ref in refs], concurrency=1)]


@workflow
def listening(ctx):
    try:
        return [ctx.wait_for(key, 86400) for key in ("heard", "awaited", "early")]
    except TimedOut:
        return "timed out"


@workflow
def paying_all(ctx, refs):
    return [str(each) for each in ctx.call_all(pay, [{"ref": ref, "amount": 50} for ref in refs])]


@tool(effect="read")
def scan() -> File:
    return File("scan.txt", b"A scan")


@workflow
def scanning(ctx):
    scanned = ctx.call(scan)
    ctx.sleep(3600)
    return scanned.data.decode()


@workflow
def held(ctx):
    ctx.call(look)
    return "released"


def _support(messages, info):
    """Reads, pays what it was last told to, and answers with all that it remembers having paid."""
    parts = [part for message in messages for part in message.parts]
    said = [part.content for part in parts if part.part_kind == "user-prompt"]
    told = [part.content for part in parts if isinstance(part, ToolReturnPart) and part.tool_name == "pay"]
    if len(told) == len(said):
        return ModelResponse([TextPart(", ".join(told))])
    paying = ToolCallPart("pay", {"ref": said[-1], "amount": 50})
    return ModelResponse([paying if len(messages) > 1 else ToolCallPart("read_mail", {})])


def _circling(messages, info):
    return ModelResponse([TextPart("unstuck") if "Go on." in str(messages) else ToolCallPart("look", {})])


support = Agent("support", model=FunctionModel(_support), instructions="Pay what is due.", tools=[read_mail, pay])
circling = Agent("circling", model=FunctionModel(_circling), tools=[look])
