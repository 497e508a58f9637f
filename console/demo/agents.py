"""The demo's two agents: a model in a loop, and a workflow."""

from typing import Any

from console.demo.tools import change_address, credit_gift_card, get_order, read_ticket, refund, send_email, send_parts
from sayso import Agent, Budget, Context, Rejected, ask_person, workflow

INSTRUCTIONS = """You handle support requests for a shop that sells coffee equipment.
Look an order up before you act on it. Then refund it, change its address or email the customer, as the request needs.
Some actions wait for a person's approval. End by saying what really happened, in a sentence or two."""


def support(model: Any) -> Agent:
    tools = [get_order, read_ticket, refund, send_email, change_address, send_parts, credit_gift_card, ask_person()]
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
