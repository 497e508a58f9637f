"""The agents of `benchmarks.scale`. Each call is entered in the ledger, under the tag that its run was given."""

import asyncio
import secrets
import time
from contextlib import suppress

from benchmarks.scale.ledger import enter
from sayso import Agent, Budget, Preview, Rejected, Retry, Retryable, ToolCall, ToolError, tool, workflow

AMPLE = Budget(steps=100_000)


def _work(call, tag, number, seconds=0):
    enter(tag, call.run_id, number)
    if seconds:
        time.sleep(seconds)
    return {"number": number, "text": secrets.token_urlsafe(768)}  # 1 KB that does not compress.


@tool(effect="read", timeout=600)
def read(tag: str, number: int, call: ToolCall, seconds: float = 0) -> dict:
    """Read a page."""
    return _work(call, tag, number, seconds)


@tool(timeout=600)
def allowed_write(tag: str, number: int, call: ToolCall, seconds: float = 0) -> dict:
    """Write a page."""
    return _work(call, tag, number, seconds)


@tool(timeout=600)
def asked_write(tag: str, number: int, call: ToolCall) -> dict:
    """Publish a page."""
    return _work(call, tag, number)


asked_write.preview(lambda tag, number: Preview(f"Publish page {number}", changes={"State": ("draft", "public")}))


@tool(effect="read", timeout=0.5, retry=Retry(attempts=3, delay=0.1), breaker=None)
async def unreliable(call: ToolCall) -> None:
    """Is busy, then hangs, and then refuses. A breaker would rightly keep its runs waiting."""
    if call.attempt == 1:
        raise Retryable("It is busy.")
    await asyncio.sleep(60 if call.attempt == 2 else 0)
    raise ToolError("It is closed.")


def _follow(ctx, input):
    """Makes its `reads`, its allowed `writes`, and then the writes for which it `asks`, perhaps `together`."""
    for key, step in (("reads", read), ("writes", allowed_write)):
        for number in range(input.get(key, 0)):
            ctx.call(step, tag=f"{input['tag']}-{key}", number=number, seconds=input.get("seconds", 0))
    if input.get("together"):
        ctx.call_all(asked_write, [{"tag": f"{input['tag']}-asks", "number": each} for each in range(input["asks"])])
        return
    for number in range(input.get("asks", 0)):
        with suppress(Rejected):
            ctx.call(asked_write, tag=f"{input['tag']}-asks", number=number)


clerk, bystander = (workflow(name=name, budget=AMPLE)(_follow) for name in ("clerk", "bystander"))


@workflow
def parent(ctx, input):
    ctx.map(clerk, [input] * 3, concurrency=2)


@workflow
def listener(ctx, input):
    ctx.wait_for(input["tag"], 30 * 86400)
    _follow(ctx, input)


@workflow
def sleeper(ctx):
    ctx.sleep(2)


@workflow
def failing(ctx):
    ctx.call(unreliable)


talker = Agent("talker", model="openai-chat:gpt-4o", tools=[read, asked_write], budget=AMPLE, window=8000, timeout=600)
# Ten turns fill its window, so that its tenth prompt is as long as its thousandth.
writer = Agent("writer", model="openai-chat:gpt-4o", tools=[asked_write], budget=AMPLE, window=3000, timeout=600)


narrow, wide = (
    Agent(name, model="openai-chat:gpt-4o", tools=[read, allowed_write, asked_write], **options)
    for name, options in (("narrow", {"window": 4000}), ("wide", {}))
)
