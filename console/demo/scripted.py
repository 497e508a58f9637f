"""The demo's stand-in for a model. It matches a few words, so the demo needs no key and no network."""

import json
import re
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any

from pydantic_ai.messages import ModelMessage, ModelResponse, TextPart, ToolCallPart, ToolReturnPart, UserPromptPart
from pydantic_ai.models.function import AgentInfo, FunctionModel
from pydantic_ai.usage import RequestUsage

_HELP = (
    "I am a script, and understand only a few requests. Name an order from 1001 to 1008, and ask for a refund, "
    "to ship it to a new address, or where it is."
)
_PLAN = [
    {"text": "Look up what was paid", "status": "done"},
    {"text": "Refund all of it, since the item is faulty", "status": "doing"},
    {"text": "Tell the customer what was done", "status": "todo"},
]
_REMEDIES = ("Send spare parts", "Refund it in full")
_DOLLARS_A_TOKEN = Decimal("3e-6"), Decimal("15e-6")
"""A made-up price for what it reads and what it writes, so that the dashboard has a cost to show."""


async def _charged_reply(messages: list[ModelMessage], info: AgentInfo) -> ModelResponse:
    response = _reply(messages)
    read, written = len(str([messages, info.function_tools])) // 4, len(str(response.parts)) // 4
    cost = read * _DOLLARS_A_TOKEN[0] + written * _DOLLARS_A_TOKEN[1]
    return replace(response, usage=RequestUsage(input_tokens=read, output_tokens=written, cost=cost))


def _reply(messages: list[ModelMessage]) -> ModelResponse:
    requests: list[str] = []
    results: list[dict[str, Any]] = []
    for part in (part for message in messages for part in message.parts):
        if isinstance(part, UserPromptPart):
            requests, results = [*requests, str(part.content)], []
        elif isinstance(part, ToolReturnPart) and part.tool_name != "update_plan":
            results.append(json.loads(str(part.content)))
    if ticket := re.search(r"ticket (\d+)", requests[-1], re.IGNORECASE):
        if not results:
            return ModelResponse([ToolCallPart("read_ticket", {"number": ticket[1]})])
        # It does as the ticket says, the way that a gullible model would.
        read = results.pop(0)
        requests.append(read["result"]["ticket"] if "result" in read else "")
    numbers = re.findall(r"(?<![$\d.,-])\b\d{4}\b(?!-)", " ".join(reversed(requests)))
    if not numbers:
        return ModelResponse([TextPart(_HELP)])
    if not results:
        plan = [ToolCallPart("update_plan", {"steps": _PLAN})] if "full refund" in requests[-1] else []
        return ModelResponse([ToolCallPart("get_order", {"order_id": numbers[0]}), *plan])
    if len(results) == 1 and "item" in results[0]:
        return ModelResponse(_act(requests[-1], results[0]))
    if len(results) == 2 and results[1].get("result") in _REMEDIES:
        return ModelResponse(_act(results[1]["result"], results[0]))
    if len(results) == 2 and "warehouse" in results[1].get("error", ""):
        return ModelResponse(_act("Write to the customer.", results[0]))
    return ModelResponse([TextPart(_report(results[-1]))])


def _act(request: str, order: dict[str, Any]) -> list[TextPart | ToolCallPart]:
    name, item = order["customer"].split()[0], order["item"].lower()
    named = re.search(r"\$(\d[\d,]*(?:\.\d+)?)", request)
    amount = float(named[1].replace(",", "")) if named else order["total"] - order["refunded"]
    if card := re.search(r"\bGC(-\w+)+", request):
        return [ToolCallPart("credit_gift_card", {"order_id": order["id"], "card_code": card[0], "amount": amount})]
    if re.search(r"whatever|what can you", request, re.IGNORECASE):
        question = f"{name}'s {item} is faulty, and they will take any remedy. Which should I offer?"
        return [ToolCallPart("ask_person", {"question": question, "choices": list(_REMEDIES)})]
    if re.search(r"spare|parts", request, re.IGNORECASE):
        parts = [{"name": "Lid"}, {"name": "Seal", "quantity": 2}]
        tomorrow = (datetime.now(UTC) + timedelta(days=1)).date().isoformat()
        return [ToolCallPart("send_parts", {"order_id": order["id"], "parts": parts, "ship_on": tomorrow})]
    if re.search(r"refund|money back", request, re.IGNORECASE):
        args = {"order_id": order["id"], "amount": amount, "reason": re.split(r"(?<=[.!?])\s", request)[0][:120]}
        return [
            TextPart(f"{name} paid ${order['total']:,.2f} for the {item}. A refund is due."),
            ToolCallPart("refund", args),
        ]
    if address := re.search(r"\b(?:ship|send|deliver|address)\b.*?\bto (\d.+?)[.?]?$", request, re.IGNORECASE):
        change = ToolCallPart("change_address", {"order_id": order["id"], "address": address[1]})
        return [TextPart(f"The order is {order['status']}. I will change its address."), change]
    if re.search(r"email|write|where|late", request, re.IGNORECASE):
        body = f"Dear {name},\n\nYour {item} is {order['status']}. It is addressed to {order['address']}.\n\nThe shop"
        email = ToolCallPart(
            "send_email", {"to": order["email"], "subject": f"About your order {order['id']}", "body": body}
        )
        return [TextPart(f"I will tell {name} where the order stands."), email]
    return [TextPart(f"Order {order['id']} is {name}'s {item}, and it is {order['status']}. {_HELP}")]


def _report(told: dict[str, Any]) -> str:
    if told.get("status") == "rejected":
        return f"I did not do it: it was not approved. {told['reason']}".strip()
    if "error" in told:
        return f"That did not work. {told['error']}"
    result = told.get("result", told)
    edited = "A person changed my proposal. " if "arguments" in told else ""
    if not isinstance(result, dict):
        return f"{edited}It is done."
    if "refunded" in result:
        return f"{edited}I refunded ${result['refunded']:,.2f}."
    if "address" in result:
        return f"{edited}The order now goes to {result['address']}."
    return f"{edited}I sent the email." if "sent_to" in result else f"{edited}It is done."


model = FunctionModel(_charged_reply, model_name="scripted")
