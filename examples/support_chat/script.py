"""Stands in for a model, so that the example needs no key. It matches a few words, and writes a word at a time."""

import asyncio
import json
import re
from collections.abc import AsyncIterator

from pydantic_ai.messages import ModelMessage, ToolReturnPart, UserPromptPart
from pydantic_ai.models.function import AgentInfo, DeltaToolCall, DeltaToolCalls, FunctionModel


def reply_to(said: list[str], results: list[dict], has_photo: bool) -> tuple[str, str, dict]:
    """Return the words to write, and a tool to call with its arguments. `results` are those of this turn."""
    orders = re.findall(r"order\D{0,10}(\d{4})\b", " ".join(said), re.IGNORECASE)
    amount = re.search(r"\$(\d+(?:\.\d+)?)", said[-1])
    if re.search(r"never mind|keep it|cancel", said[-1], re.IGNORECASE):
        return "Of course. I will not ask for anything more.", "", {}
    if not orders or not (amount or re.search(r"refund|money back", said[-1], re.IGNORECASE)):
        return "I am a script, and no AI. Name an order and ask for a refund, as in “Please refund order 1001”.", "", {}
    if not results:
        thanks = "Thank you for the photo. " if has_photo else ""
        return (
            f"{thanks}I am sorry to hear that. Let me look at order {orders[-1]}.",
            "get_order",
            {"order_id": orders[-1]},
        )
    last = results[-1].get("result", results[-1])
    if "item" in last:
        dollars = float(amount[1]) if amount else last["total"] - last["refunded"]
        if dollars <= 0:
            return "There is nothing to refund on that order.", "", {}
        asked = {"order_id": orders[-1], "amount": dollars, "reason": said[-1][:120]}
        return f"I will ask for a refund of ${dollars:.2f} for your {last['item'].lower()}.", "refund", asked
    if "refunded" in last:
        return f"Good news: I have refunded ${last['refunded']:.2f} to your card.", "", {}
    if last.get("status") == "rejected":
        return "I am sorry, but the refund was not approved.", "", {}
    return f"I am sorry, but I could not do that for order {orders[-1]}.", "", {}


async def write(messages: list[ModelMessage], info: AgentInfo) -> AsyncIterator[str | DeltaToolCalls]:
    said: list[str] = []
    results: list[dict] = []
    has_photo = False
    for part in (part for message in messages for part in message.parts):
        if isinstance(part, UserPromptPart):
            text, *files = [part.content] if isinstance(part.content, str) else part.content
            said.append(str(text).partition("\n\n")[0])  # It reads no further than the first paragraph.
            results, has_photo = [], bool(files)
        elif isinstance(part, ToolReturnPart):
            results.append(json.loads(str(part.content)))
    words, tool, args = reply_to(said, results, has_photo)
    for word in re.findall(r"\S+\s*", words):
        await asyncio.sleep(0.06)
        yield word
    if tool:
        yield {0: DeltaToolCall(tool, json.dumps(args))}


model = FunctionModel(stream_function=write, model_name="scripted")
