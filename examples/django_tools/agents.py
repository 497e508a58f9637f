"""Sayso's side of `shop.py`. Try it with: sayso run goodwill '{"order_id": "A-1001", "amount": 20}'"""

import os

from sayso import Context, app_tools, workflow

shop = app_tools(os.environ.get("SHOP_URL", "http://127.0.0.1:8001/sayso/"), signing_key=os.environ["SHOP_SIGNING_KEY"])
get_order, refund = shop["get_order"], shop["refund"]


@workflow
def goodwill(ctx: Context, input: dict) -> str:
    made = ctx.call(refund, order_id=input["order_id"], amount=input["amount"])
    order = ctx.call(get_order, order_id=input["order_id"])
    return f"{made}; ${order['paid']} stays paid."
