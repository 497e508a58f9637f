"""What the team had before Sayso: two tools and a model. Nothing here knows of approvals."""

import os
import re
from pathlib import Path

from langchain.chat_models import init_chat_model
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool

PRICES = {"1001": 480.0, "1002": 15.0}
REFUNDS = Path("refunds.txt")


def paid_for(order_id: str) -> float:
    lines = [line.split() for line in REFUNDS.read_text().splitlines()] if REFUNDS.exists() else []
    return PRICES.get(order_id, 0) - sum(float(amount) for order, amount in lines if order == order_id)


@tool
def get_order(order_id: str) -> float:
    """Look up what was paid for an order."""
    return paid_for(order_id)


@tool
def refund(order_id: str, amount: float) -> str:
    """Refund part or all of an order."""
    if not 0 < amount <= paid_for(order_id):
        return f"Not refunded: ${paid_for(order_id):.2f} is paid on that order."
    with REFUNDS.open("a") as file:
        print(order_id, amount, file=file)
    return f"Refunded ${amount:.2f}."


def scripted(messages: list) -> AIMessage:
    """Stands in for a model: it looks the order up, refunds it, and repeats the result."""
    last = messages[-1]
    order = re.search(r"\d+", next(each.text for each in reversed(messages) if each.type == "human"))
    if not order:
        return AIMessage("Which order is it?")
    if last.type == "human":
        call = {"name": "get_order", "args": {"order_id": order[0]}}
    elif last.name == "get_order" and last.status == "success":
        call = {"name": "refund", "args": {"order_id": order[0], "amount": float(last.text)}}
    else:
        return AIMessage(last.text)
    return AIMessage("", tool_calls=[call | {"id": f"call-{len(messages)}"}])


tools = [get_order, refund]
model = init_chat_model(name).bind_tools(tools) if (name := os.environ.get("MODEL")) else RunnableLambda(scripted)
