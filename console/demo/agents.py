"""The demo's agents: a model in a loop, and some workflows."""

from typing import Any

from console.demo import shop
from console.demo.tools import (
    book_courier,
    change_address,
    credit_gift_card,
    get_order,
    read_ticket,
    refund,
    resend_invoice,
    send_email,
    send_parts,
)
from sayso import Agent, Budget, Context, Rejected, ask_person, workflow

INSTRUCTIONS = """You handle support requests for a shop that sells coffee equipment.
Look an order up before you act on it. Then refund it, change its address or email the customer, as the request needs.
Some actions wait for a person's approval. End by saying what really happened, in a sentence or two."""


def support(model: Any) -> Agent:
    tools = [get_order, read_ticket, refund, send_email, change_address, send_parts, credit_gift_card, ask_person()]
    hints = "try “Refund $30 on order 1004”, “Ship order 1008 to 3 Elm Road, York” or “Where is order 1004?”"
    options: dict[str, Any] = {"description": hints, "instructions": INSTRUCTIONS, "budget": Budget(steps=40)}
    return Agent("support", model=model, tools=tools, plan=True, **options)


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


@workflow
def replacement(ctx: Context, input: dict[str, str]) -> str:
    """books a courier, whose answer gets lost. Try {"order_id": "1003"}"""
    ctx.call(book_courier, order_id=input.get("order_id", ""))
    return "The courier is booked."


@workflow
def invoice_copy(ctx: Context, order_id: str) -> str:
    """mails a customer their invoice again. Give an order's number"""
    return f"Sent to {ctx.call(resend_invoice, order_id=order_id)['sent_to']}."


@workflow
def notify(ctx: Context, input: dict[str, str]) -> str:
    """emails one customer, for holiday_notice. Try {"order_id": "1002", "text": "Hello"}"""
    order = ctx.call(get_order, order_id=input.get("order_id", ""))
    body = f"Dear {order['customer']},\n\n{input.get('text', '')}"
    ctx.call(send_email, to=order["email"], subject="Our opening hours", body=body)
    return f"Told {order['customer']}."


@workflow
def holiday_notice(ctx: Context, text: str) -> str:
    """tells every customer something, through a child run for each"""
    outcomes = ctx.map(notify, [{"order_id": order_id, "text": text} for order_id in shop.ORDER_IDS])
    return f"Told {sum(each.state == 'completed' for each in outcomes)} of {len(outcomes)} customers."


WORKFLOWS = (goodwill, replacement, invoice_copy, notify, holiday_notice)
