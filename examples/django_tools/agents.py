"""Sayso's side of `shop.py`. Try it with: sayso run goodwill '{"order_id": "A-1001", "amount": 20}'"""

import os

from sayso import Context, Tool, workflow

URL = os.environ.get("SHOP_URL", "http://127.0.0.1:8001/sayso")
KEY = os.environ["SHOP_SIGNING_KEY"]

get_order = Tool.http(
    name="get_order",
    description="Look up an order.",
    schema={"properties": {"order_id": {"type": "string"}}, "required": ["order_id"]},
    effect="read",
    url=URL,
    signing_key=KEY,
)
refund = Tool.http(
    name="refund",
    description="Refund part or all of an order.",
    schema={
        "properties": {"order_id": {"type": "string"}, "amount": {"type": "number", "exclusiveMinimum": 0}},
        "required": ["order_id", "amount"],
    },
    effect="write",
    url=URL,
    preview_url=URL,
    reconcile_url=URL,
    signing_key=KEY,
)


@workflow
def goodwill(ctx: Context, input: dict) -> str:
    made = ctx.call(refund, order_id=input["order_id"], amount=input["amount"])
    order = ctx.call(get_order, order_id=input["order_id"])
    return f"{made}; ${order['paid']} stays paid."
