"""A support agent with two tools. Put your own functions in their place."""

import os

from sayso import Agent, Preview, ToolCall, ToolError, tool

# The endpoint is OPENAI_BASE_URL, and its key OPENAI_API_KEY.
MODEL = os.environ.get("OPENAI_MODEL") or "gpt-4.1-mini"

# Stands in for your shop, and starts afresh with the process.
PAID = {"1001": 480.0, "1002": 15.0}


def paid_for(order_id: str) -> float:
    if order_id not in PAID:
        raise ToolError(f"There is no order {order_id}.")  # Nothing happened, and the model is told why.
    return PAID[order_id]


@tool(effect="read")  # A read runs at once.
def get_order(order_id: str) -> dict:
    """Look up what was paid for an order."""
    return {"id": order_id, "paid": paid_for(order_id)}


@tool  # Anything else waits for a person, unless a policy allows it.
def refund(order_id: str, amount: float, call: ToolCall) -> dict:
    """Refund part or all of an order."""
    if not 0 < amount <= paid_for(order_id):
        raise ToolError(f"A refund must be above 0, and at most the {PAID[order_id]:.2f} that was paid.")
    PAID[order_id] -= amount  # Give a real payment service `call.key` as its reference.
    return {"refunded": amount}


@refund.preview  # What the approver sees. If `basis` has changed by the time of the call, they are asked again.
def _(order_id: str, amount: float) -> Preview:
    paid = paid_for(order_id)
    changes = {"Paid": (f"${paid:.2f}", f"${paid - amount:.2f}")}
    return Preview(f"Refund ${amount:.2f} on order {order_id}", changes=changes, basis=paid)


support = Agent(
    "support",
    model=f"openai-chat:{MODEL}",
    instructions="You handle refunds for a shop. Look an order up before you refund it.",
    tools=[get_order, refund],
)
