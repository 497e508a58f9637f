"""The shop's back office, with a schedule, a grant, a signal, a batch and a diff."""

from typing import Annotated, Any

from pydantic import Field

from console.demo import shop
from console.demo.tools import get_order, refund, send_email
from sayso import Context, Preview, Rejected, Schedule, TimedOut, tool, workflow

_SUPPLIES = {"Paper filters": 40, "Descaler": 12, "Kettle seals": 20, "Gift boxes": 30}
_FORTNIGHT = 14 * 86400


@tool
def order_supplies(item: str, quantity: Annotated[int, Field(ge=1, le=100)]) -> dict[str, Any]:
    """Order stock from the wholesaler."""
    shop.order_supplies(item, quantity)
    return {"ordered": quantity}


@order_supplies.preview
def _supplies_preview(item: str, quantity: int) -> Preview:
    return Preview(f"Order {quantity} × {item.lower()} from the wholesaler")


@workflow(schedule=Schedule("0 7 * * MON", tz="Europe/London", requester="help-desk"))
def restock(ctx: Context) -> str:
    """orders the week's supplies one by one, every Monday. One approval with a grant covers the rest"""
    for item, quantity in _SUPPLIES.items():
        try:
            ctx.call(order_supplies, item=item, quantity=quantity)
        except Rejected as no:
            return f"Stopped at {item.lower()}: {no.reason}"
    return f"Ordered {len(_SUPPLIES)} kinds of supplies."


@workflow
def take_back(ctx: Context, input: dict[str, str]) -> str:
    """waits for the warehouse to scan a returned parcel, and then refunds it. Try {"order_id": "1006"}"""
    order_id = ctx.call(get_order, order_id=input.get("order_id", ""))["id"]
    try:
        ctx.wait_for(f"parcel-{order_id}", _FORTNIGHT)
        order = ctx.call(get_order, order_id=order_id)
        if (left := order["total"] - order["refunded"]) <= 0:
            return "The parcel is back, and the order had already been refunded."
        ctx.call(refund, order_id=order_id, amount=left, reason="Returned to the warehouse")
    except TimedOut:
        return "The parcel never came."
    except Rejected as no:
        return f"Not refunded: {no.reason}"
    return f"The parcel is back, and ${left:,.2f} is refunded."


@workflow
def ask_for_reviews(ctx: Context) -> str:
    """asks each customer whose order has been delivered for a review, as one batch of emails"""
    orders = ctx.call_all(get_order, [{"order_id": order_id} for order_id in shop.ORDER_IDS])
    emails = [
        {
            "to": order["email"],
            "subject": f"How is your {order['item'].lower()}?",
            "body": f"Dear {order['customer']},\n\nWould you tell other customers what you think of it?\n\nThe shop",
        }
        for order in orders
        if order["status"] == "delivered"
    ]
    sent = [each for each in ctx.call_all(send_email, emails) if not isinstance(each, Exception)]
    return f"Asked {len(sent)} of {len(emails)} customers."


@tool(effect="read")
def read_terms() -> dict[str, str]:
    """Read the shop's terms for returns."""
    return {"text": shop.terms()}


@tool(effect="idempotent")
def publish_terms(text: str) -> None:
    """Replace the shop's terms for returns."""
    shop.publish_terms(text)


@publish_terms.preview
def _terms_preview(text: str) -> Preview:
    return Preview("Publish new terms for returns", diff={"returns.md": (shop.terms(), text)})


@workflow
def extend_returns(ctx: Context) -> str:
    """rewrites the shop's terms to give customers longer for a return"""
    text = ctx.call(read_terms)["text"]
    longer = text.replace("within 30 days", "within 60 days").replace("You pay", "We pay")
    if longer == text:
        return "The terms already give 60 days."
    try:
        ctx.call(publish_terms, text=longer)
    except Rejected as no:
        return f"The terms stay as they are: {no.reason}"
    return "Customers now have 60 days, and free postage."


WORKFLOWS = (restock, take_back, ask_for_reviews, extend_returns)
