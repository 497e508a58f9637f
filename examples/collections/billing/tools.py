"""What Sayso's agents may do in this application. These functions run here, with its ORM and its settings."""

import os
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal

from django.core.mail import send_mail
from django.db import transaction
from django.utils import timezone
from sayso_client.serving import Call, Happened, NotHappened, Preview, ToolError, Tools

from approvals.models import Escalation
from billing.models import Invoice, Reminder

tools = Tools(os.environ["BILLING_SIGNING_KEY"])

PUT_OFF = timedelta(days=7)
"""How long an invoice that was taken up but not reminded is left alone. It is longer than a review may take."""


@dataclass
class Overdue:
    number: str
    customer: str
    amount: Decimal
    due_on: date


@tools.tool(effect="idempotent")
def take_overdue_invoices(limit: int, call: Call) -> list[Overdue]:
    """Take up the oldest overdue invoices that have had no reminder, and that no other run is working on."""
    invoices, now = Invoice.objects.order_by("due_on", "number"), timezone.now()
    taken = invoices.filter(taken_by=call.key).select_related("customer")
    with transaction.atomic():
        if not taken.exists():  # A repeat of this call gets the same invoices.
            free = invoices.filter(paid_at=None, due_on__lt=timezone.localdate(), reminder=None)
            free = free.exclude(taken_at__gt=now - PUT_OFF).select_for_update(of=["self"])
            invoices.filter(number__in=[each.number for each in free[:limit]]).update(taken_at=now, taken_by=call.key)
    return [Overdue(each.number, each.customer.name, each.amount, each.due_on) for each in taken]


@tools.tool(effect="write")
def send_reminder(invoice: str, body: str) -> str:
    """Email the customer a reminder, unless the invoice has been paid by now."""
    found = _find(invoice)
    if found.paid_at:
        raise ToolError(f"Not sent, because {invoice} has been paid.")
    reminder, _ = Reminder.objects.get_or_create(invoice=found, defaults={"body": body})
    if not reminder.sent_at:
        send_mail(f"Invoice {invoice} is overdue", body, None, [found.customer.email])
        Reminder.objects.filter(invoice=found).update(body=body, sent_at=timezone.now())
    return "Sent."


@send_reminder.preview
def _(invoice: str) -> Preview:
    found = _find(invoice)
    return Preview(
        f"Remind {found.customer.name} ({found.customer.email}) of £{found.amount:,.2f} on {invoice}",
        basis={"to": found.customer.email, "amount": found.amount},  # If either changes, the approver is asked again.
    )


@send_reminder.reconcile
def _(invoice: str) -> Happened | NotHappened | None:
    reminder = Reminder.objects.filter(invoice=invoice).first()
    if reminder is None:
        return NotHappened()
    return Happened("Sent.") if reminder.sent_at else None  # It was cut off while sending, so a person has to look.


@tools.tool(effect="idempotent")
def close_or_escalate(invoice: str) -> str:
    """Close the invoice if it has been paid, or pass it to the credit controller if its reminder went unheeded."""
    with transaction.atomic():
        found = _find(invoice, lock=True)
        if found.paid_at:
            Invoice.objects.filter(number=invoice, closed_at=None).update(closed_at=timezone.now())
            return "closed"
        if not Reminder.objects.filter(invoice=found).exists():
            return "put off"
        Escalation.objects.get_or_create(invoice=found)
        return "escalated"


def _find(number: str, *, lock: bool = False) -> Invoice:
    invoices = Invoice.objects.select_for_update() if lock else Invoice.objects
    if found := invoices.filter(number=number).first():
        return found
    raise ToolError(f"There is no invoice {number}.")
