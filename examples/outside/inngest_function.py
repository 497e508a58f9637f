"""An Inngest function behind Sayso, served by Django. Needs inngest, Django, and `npx inngest-cli dev`.

export WEBHOOK_SECRET=...    # from `sayso webhook add http://127.0.0.1:8001/sayso --event action.decided`
INNGEST_DEV=1 python inngest_function.py 8001

Then send Inngest the event `shop/refund.requested`, with the data {"order_id": "1001", "amount": 30}. While a person
decides, the function waits in Inngest, and holds no request open.
"""

import os
import sys
from datetime import timedelta

import inngest
import inngest.django
from django.conf import settings
from django.core.management import execute_from_command_line
from django.http import HttpRequest, HttpResponse
from django.urls import path
from django.views.decorators.csrf import csrf_exempt
from sayso_client import BadSignature, Client, Failed, Invalid, Pending, Rejected, ToolError, verify_webhook

WEBHOOK_SECRET = os.environ["WEBHOOK_SECRET"]
client = Client(agent="inngest-refunds")
shop = inngest.Inngest(app_id="shop")


@client.guard(wait=0)
def refund(order_id: str, amount: float) -> str:
    """Refund part or all of an order."""
    if amount > 100:
        raise ToolError("Only $100.00 was paid for this order.")
    print(f"Refunding ${amount:.2f} on order {order_id}", flush=True)
    return f"Refunded ${amount:.2f}"


@shop.create_function(fn_id="goodwill", trigger=inngest.TriggerEvent(event="shop/refund.requested"))
def goodwill(ctx: inngest.ContextSync) -> str:
    def attempt() -> dict:
        # Every attempt names the same thread and step, so all of them meet one action in Sayso.
        with client.thread(ctx.run_id, step="refund"):
            try:
                return {"outcome": refund(ctx.event.data["order_id"], ctx.event.data["amount"])}
            except Pending as pending:  # It is returned, because Inngest retries a step that raises only a few times.
                return {"waiting": pending.action.id}
            except Rejected as no:
                return {"outcome": f"Not refunded: {no.reason}"}
            except (Failed, Invalid, ToolError) as error:
                raise inngest.NonRetriableError(str(error)) from error

    # Inngest does not keep an event for a wait that has not begun. So the first wait is short, and each one ends with
    # another attempt, which finds a decision whose event was missed.
    timeout = timedelta(seconds=5)
    while action := (answer := ctx.step.run("refund", attempt)).get("waiting"):
        match = f"async.data.action == '{action}'"
        ctx.step.wait_for_event("decided", event="sayso/action.decided", if_exp=match, timeout=timeout)
        timeout = min(timeout * 2, timedelta(hours=1))
    return answer["outcome"]


@csrf_exempt
def forward_webhook(request: HttpRequest) -> HttpResponse:
    """Pass Sayso's webhook on to Inngest. The event only wakes the function, which then asks Sayso itself."""
    try:
        event = verify_webhook(WEBHOOK_SECRET, request.body, request.headers)
    except BadSignature:
        return HttpResponse(status=400)
    shop.send_sync(inngest.Event(id=event.id, name=f"sayso/{event.type}", data={"action": event.action}))
    return HttpResponse(status=204)


urlpatterns = [inngest.django.serve(shop, [goodwill]), path("sayso", forward_webhook)]

if __name__ == "__main__":
    settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["127.0.0.1", "localhost"])
    execute_from_command_line([sys.argv[0], "runserver", "--noreload", *sys.argv[1:]])
