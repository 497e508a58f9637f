"""The payment provider's webhook, which records a payment and tells Sayso."""

import hashlib
import hmac
import json
from functools import cache

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.utils import timezone
from django.utils.crypto import constant_time_compare
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST
from sayso_client import Client, Unavailable

from billing.models import Invoice


@cache
def sayso() -> Client:
    return Client(patience=3)  # It reads SAYSO_URL and SAYSO_TOKEN. The provider waits only so long for an answer.


def signature(body: bytes) -> str:
    return hmac.new(settings.PAYMENTS_WEBHOOK_SECRET.encode(), body, hashlib.sha256).hexdigest()


@csrf_exempt
@require_POST
def payment_webhook(request: HttpRequest) -> HttpResponse:
    if not constant_time_compare(request.headers.get("Signature", ""), signature(request.body)):
        return HttpResponse(status=403)
    event = json.loads(request.body)
    invoice = get_object_or_404(Invoice, number=event["invoice"])
    Invoice.objects.filter(number=invoice.number, paid_at=None).update(paid_at=timezone.now())
    try:
        # The provider may deliver an event twice. With the event's id as the key, Sayso counts it once.
        sayso().signal("chase_invoice", f"paid:{invoice.number}", idempotency_key=event["id"])
    except Unavailable:
        return HttpResponse(status=503)  # The payment is recorded, and the provider will deliver the event again.
    return HttpResponse(status=204)
