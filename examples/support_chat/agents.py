"""A support agent that customers talk to. It acts only on the orders of the customer in the run's context."""

import os

import script

from sayso import Agent, Preview, ToolCall, ToolError, tool

# Stands in for your shop, and starts afresh with the process.
ORDERS = {
    "1001": {"customer": "ana", "item": "espresso machine", "total": 480.0, "refunded": 0.0},
    "1002": {"customer": "ana", "item": "mug", "total": 14.0, "refunded": 0.0},
    "1003": {"customer": "ben", "item": "grinder", "total": 129.0, "refunded": 0.0},
}


def own_order(order_id: str, call: ToolCall) -> dict:
    # The shop's server fixed the context when it asked for the token. Neither the page nor the model can change it.
    order = ORDERS.get(order_id)
    if order is None or order["customer"] != call.context.get("customer"):
        raise ToolError(f"You have no order {order_id}.")
    return order


@tool(effect="read")
def get_order(order_id: str, call: ToolCall) -> dict:
    """Look up one of the customer's orders."""
    return own_order(order_id, call)


@tool
def refund(order_id: str, amount: float, reason: str, call: ToolCall) -> dict:
    """Refund part or all of an order."""
    order = own_order(order_id, call)
    if not 0 < amount <= order["total"] - order["refunded"]:
        raise ToolError("A refund must be above 0, and at most what is left to refund on the order.")
    order["refunded"] += amount  # Give a real payment service `call.key` as its reference.
    return {"refunded": amount}


@refund.preview
def _(order_id: str, amount: float, call: ToolCall) -> Preview:
    order = own_order(order_id, call)
    changes = {"Refunded so far": (f"${order['refunded']:.2f}", f"${order['refunded'] + amount:.2f}")}
    return Preview(f"Refund ${amount:.2f} for the {order['item']}", changes=changes, basis=order["refunded"])


support = Agent(
    "support",
    model=os.environ.get("CHAT_MODEL") or script.model,
    instructions=(
        "You talk to a customer of a shop that sells coffee equipment. Look an order up before you refund it, and say "
        "that a manager must approve the refund. If one is rejected, say so without repeating the manager's reason."
    ),
    tools=[get_order, refund],
    stream=True,
)
