"""The agents whose runs a release stores. Its copy of this file, under `stored/`, is a user's code: never edit that.

In the current folder, `ledger.txt` has a line for each payment, and a file `outage` makes three tools fail.
"""

import time
from datetime import date
from decimal import Decimal
from pathlib import Path

from pydantic_ai.exceptions import ModelHTTPError
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import FunctionModel

from sayso import (
    Agent,
    Breaker,
    File,
    Preview,
    Rejected,
    Retry,
    Retryable,
    Schedule,
    TimedOut,
    ToolCall,
    ToolError,
    Workspace,
    tool,
    workflow,
)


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


@tool(effect="workspace")
def write_note(text: str, call: ToolCall) -> None:
    (call.workspace / "note.txt").write_text(text)


@tool(effect="read")
def read_note(call: ToolCall) -> str:
    return (call.workspace / "note.txt").read_text()


@workflow(workspace=Workspace())
def noting(ctx):
    ctx.call(write_note, text="A note")
    ctx.sleep(3600)
    return ctx.call(read_note)


@workflow
def paying_each(ctx, refs):
    """Makes the last payment an hour after the others."""
    try:
        paid = [ctx.call(pay, ref=ref, amount=13) for ref in refs[:-1]]
        ctx.sleep(3600)
        return [*paid, ctx.call(pay, ref=refs[-1], amount=13)]
    except Rejected:
        return "rejected"


@workflow
def sizing(ctx):
    try:
        return ctx.ask("How many?", answer=int)
    except Rejected:
        return "rejected"


@tool
def book(ref: str) -> str:
    return enter(ref)


@book.undo
def _(result: str) -> str:
    """Cancels the booking."""
    return enter(f"un{result.split()[1]}")


@workflow
def booking(ctx, ref):
    return ctx.call(book, ref=ref)


@workflow(team="finance", schedule=Schedule("0 7 * * MON", tz="Europe/London", input={"for": "Monday"}))
def weekly(ctx, input):
    return input["for"]


@tool(effect="read")
def spare(call: ToolCall) -> str:
    call.progress("Nearly there.")
    time.sleep(0.5)  # So that the worker records that before the result.
    return "spared"


@tool(effect="read", retry=Retry(delay=0), breaker=Breaker(failures=1, cooldown=3600), fallback=spare)
def down() -> str:
    raise Retryable("It is down.")


@workflow
def dozing(ctx):
    ctx.sleep(30)
    return ctx.call(down)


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


def _refusing(messages, info):
    fail_in_outage(ModelHTTPError(400, "refusing", "It cannot be done."))
    return ModelResponse([TextPart("answered")])


def _circling(messages, info):
    return ModelResponse([TextPart("unstuck") if "Go on." in str(messages) else ToolCallPart("look", {})])


support = Agent("support", model=FunctionModel(_support), instructions="Pay what is due.", tools=[read_mail, pay])
refusing = Agent("refusing", model=FunctionModel(_refusing))
circling = Agent("circling", model=FunctionModel(_circling), tools=[look])
