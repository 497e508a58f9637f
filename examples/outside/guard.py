"""A plain function behind Sayso. Run it again with the same ticket, and the refund is not repeated."""

import sys

from sayso_client import Client, Preview, Rejected

client = Client(agent="refund-script")
PAID = {"1001": 80.0}


def preview_refund(order_id: str, amount: float) -> Preview:
    paid = PAID[order_id]
    return Preview(f"Refund ${amount:.2f} on order {order_id}", changes={"Paid": (paid, paid - amount)}, basis=paid)


@client.guard(preview=preview_refund)
def refund(order_id: str, amount: float) -> str:
    """Refund part or all of an order."""
    PAID[order_id] -= amount
    return f"Refunded ${amount:.2f}"


with client.thread(sys.argv[1] if sys.argv[1:] else "ticket-9", context={"customer": "c-17"}) as thread:
    thread.say("user", "My kettle arrived dented.")
    print("Asking. Decide in Sayso's queue.")
    try:
        outcome = refund("1001", 30)
    except Rejected as no:
        outcome = f"Not refunded: {no.reason}"
client.finish(thread, outcome)
print(outcome)
