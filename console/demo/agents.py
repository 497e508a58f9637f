"""The demo's tools and agents, written as a user would write them."""

from typing import Annotated, Any

from pydantic import EmailStr, Field

from console.demo import shop
from sayso import Agent, Budget, Context, Happened, NotHappened, Preview, Rejected, ToolCall, ToolError, tool, workflow

INSTRUCTIONS = """You handle support requests for a shop that sells coffee equipment.
Look an order up before you act on it. Then refund it, change its address or email the customer, as the request needs.
Some actions wait for a person's approval. End by saying what really happened, in a sentence or two."""


def _order(order_id: str) -> dict[str, Any]:
    if found := shop.order(order_id):
        return found
    raise ToolError(f"There is no order {order_id}. The shop's orders are 1001 to 1008.")


@tool(effect="read")
def get_order(order_id: str) -> dict[str, Any]:
    """Look up an order by its number."""
    return _order(order_id)


@tool(timeout=30)
def refund(
    order_id: str,
    amount: Annotated[float, Field(ge=0.01, le=1e6, description="In dollars.")],
    reason: str,
    call: ToolCall,
) -> dict[str, Any]:
    """Refund part or all of an order to the customer's card."""
    if not shop.refund(call.key, _order(order_id)["id"], amount, reason):
        raise ToolError("That is more than is left to refund on this order.")
    return {"refunded": amount}


@refund.preview
def _refund_preview(order_id: str, amount: float) -> Preview:
    order = _order(order_id)
    refunded, kept = order["refunded"], order["total"] - order["refunded"]
    return Preview(
        f"Refund ${amount:,.2f} to {order['customer']}",
        changes={
            f"Paid for order {order_id}": (f"${kept:,.2f}", f"${kept - amount:,.2f}"),
            "Refunded so far": (f"${refunded:,.2f}", f"${refunded + amount:,.2f}"),
        },
        basis={"order": order_id, "refunded so far": refunded},
    )


@refund.reconcile
def _find_refund(call: ToolCall) -> Happened | NotHappened:
    found = [each for each in shop.refunds() if each["reference"] == call.key]
    return Happened({"refunded": found[0]["amount"]}) if found else NotHappened()


@tool
def send_email(to: EmailStr, subject: str, body: str, call: ToolCall) -> dict[str, Any]:
    """Send an email to a customer."""
    shop.send_email(call.key, to, subject, body)
    return {"sent_to": to}


@send_email.preview
def _email_preview(to: str, subject: str, body: str) -> Preview:
    return Preview(f"Email {to}: {subject}", code=("text", f"To: {to}\nSubject: {subject}\n\n{body}"))


@tool(effect="idempotent", reversible=True)
def change_address(order_id: str, address: str) -> dict[str, Any]:
    """Change where an order goes. Possible only until it ships."""
    if not shop.change_address(_order(order_id)["id"], address):
        raise ToolError("The order has already left the warehouse.")
    return {"address": address}


@change_address.preview
def _address_preview(order_id: str, address: str) -> Preview:
    order = _order(order_id)
    return Preview(
        f"Send {order['customer']}'s {order['item'].lower()} to a new address",
        changes={"Delivery address": (order["address"], address)},
        basis={"address": order["address"], "status": order["status"]},
    )


def support(model: Any) -> Agent:
    tools = [get_order, refund, send_email, change_address]
    agent = Agent("support", model=model, instructions=INSTRUCTIONS, tools=tools, budget=Budget(steps=40))
    agent.description = (
        "try “Refund $30 on order 1004”, “Ship order 1008 to 3 Elm Road, York” or “Where is order 1004?”"
    )
    return agent


@workflow(budget=Budget(steps=10))
def goodwill(ctx: Context, input: dict[str, str]) -> str:
    """refunds $5 and says sorry by email. Try {"order_id": "1007"}"""
    order = ctx.call(get_order, order_id=input.get("order_id", ""))
    try:
        ctx.call(refund, order_id=order["id"], amount=5, reason="Goodwill")
    except Rejected as no:
        return f"Not refunded: {no.reason}"
    body = f"Dear {order['customer']},\n\nYour {order['item'].lower()} took too long to arrive. We have refunded $5."
    try:
        ctx.call(send_email, to=order["email"], subject="We are sorry about the wait", body=body)
    except Rejected as no:
        return f"Refunded $5, but sent no email: {no.reason}"
    return "Refunded $5 and sent the apology."
