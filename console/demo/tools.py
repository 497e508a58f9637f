"""The demo's tools, written as a user would write them."""

from datetime import date
from typing import Annotated, Any, Literal

from pydantic import BaseModel, EmailStr, Field

from console.demo import shop
from sayso import File, Happened, NotHappened, Preview, ToolCall, ToolError, tool


def pdf(order: dict[str, Any]) -> bytes:
    """Return an order's receipt as a one-page PDF, so that the demo has a document to attach."""
    lines = [
        f"Receipt for order {order['id']}",
        order["customer"],
        f"1 x {order['item']}",
        f"Paid: ${order['total']:,.2f}",
    ]
    text = f"BT /F 14 Tf 30 150 Td 28 TL {' '.join(f'({line}) Tj T*' for line in lines)} ET"
    font = "<</Font <</F <</Type /Font /Subtype /Type1 /BaseFont /Helvetica>> >> >>"
    objects = [
        "<</Type /Catalog /Pages 2 0 R>>",
        "<</Type /Pages /Kids [3 0 R] /Count 1>>",
        f"<</Type /Page /Parent 2 0 R /MediaBox [0 0 320 200] /Contents 4 0 R /Resources {font}>>",
        f"<</Length {len(text)}>>\nstream\n{text}\nendstream",
    ]
    body, index = "%PDF-1.4\n", "xref\n0 5\n0000000000 65535 f \n"
    for number, content in enumerate(objects, 1):
        index += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{content}\nendobj\n"
    return f"{body}{index}trailer <</Size 5 /Root 1 0 R>>\nstartxref\n{len(body)}\n%%EOF\n".encode("latin-1")


def _order(order_id: str) -> dict[str, Any]:
    if found := shop.order(order_id):
        return found
    raise ToolError(f"There is no order {order_id}. The shop's orders are 1001 to 1008.")


def _dollars(amount: float) -> str:
    return f"{'-' if round(amount, 2) < 0 else ''}${abs(amount):,.2f}"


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
            f"Paid for order {order_id}": (f"${kept:,.2f}", _dollars(kept - amount)),
            "Refunded so far": (f"${refunded:,.2f}", f"${refunded + amount:,.2f}"),
        },
        basis={"order": order_id, "refunded so far": refunded},
        links={"The shop's orders": f"{shop.address}/shop/"},
        attachments=[File(f"receipt-{order_id}.pdf", pdf(order), "application/pdf")],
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
def _email_preview(to: str, subject: str) -> Preview:
    return Preview(f"Email {to}: {subject}")


@tool(effect="idempotent")
def change_address(order_id: str, address: str) -> dict[str, Any]:
    """Change where an order goes. Possible only until it ships."""
    order = _order(order_id)
    if not shop.change_address(order["id"], address):
        raise ToolError("The order has already left the warehouse.")
    return {"address": address, "was": order["address"]}


@change_address.undo
def _restore_address(order_id: str, result: dict[str, Any]) -> None:
    """Sends the order to its earlier address again, unless it has shipped."""
    if not shop.change_address(order_id, result["was"]):
        raise ToolError("The order has already left the warehouse.")


@change_address.preview
def _address_preview(order_id: str, address: str) -> Preview:
    order = _order(order_id)
    return Preview(
        f"Send {order['customer']}'s {order['item'].lower()} to a new address",
        changes={"Delivery address": (order["address"], address)},
        basis={"address": order["address"], "status": order["status"]},
    )


class Part(BaseModel):
    name: str
    quantity: int = Field(default=1, ge=1, le=10)


@tool
def send_parts(
    order_id: str, parts: list[Part], ship_on: date, speed: Literal["standard", "express"] = "standard"
) -> dict[str, Any]:
    """Send spare parts for an order, free of charge."""
    contents = f"{', '.join(f'{part.quantity} × {part.name}' for part in parts)}, {speed}, on {ship_on}"
    shop.send_parcel(_order(order_id)["id"], contents)
    return {"parcel": contents}


@tool
def book_courier(order_id: str) -> None:
    """Have a courier take a replacement to the customer."""
    shop.send_parcel(_order(order_id)["id"], "a replacement, by courier")
    raise ConnectionResetError("The courier's service hung up before it answered.")


@book_courier.preview
def _courier_preview(order_id: str) -> Preview:
    return Preview(f"Send {_order(order_id)['customer']} a replacement by courier")


@tool
def resend_invoice(order_id: str) -> dict[str, Any]:
    """Mail a customer their invoice again."""
    order = _order(order_id)
    shop.send_email(order_id, order["email"], f"Your invoice for order {order_id}", f"${order['total']:,.2f}, paid.")
    return {"sent_to": order["email"]}


@tool(secret=["card_code"])
def credit_gift_card(order_id: str, card_code: str, amount: Annotated[float, Field(ge=0.01, le=500)]) -> dict[str, Any]:
    """Add store credit to a customer's gift card."""
    shop.credit_gift_card(card_code, amount)
    return {"credited": amount}


@credit_gift_card.preview
def _credit_preview(order_id: str, amount: float) -> Preview:
    return Preview(f"Add ${amount:,.2f} to {_order(order_id)['customer']}'s gift card")


@tool(effect="read", untrusted=True)
def read_ticket(number: str) -> dict[str, Any]:
    """Read what someone wrote in the shop's public contact form."""
    if number not in shop.TICKETS:
        raise ToolError(f"There is no ticket {number}. Try ticket 7.")
    return {"ticket": shop.TICKETS[number]}
