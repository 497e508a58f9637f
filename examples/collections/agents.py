"""Chases overdue invoices every weekday morning. Sayso runs this file, which imports nothing from the application."""

import os
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

from sayso import Context, Rejected, Schedule, TimedOut, ToolError, app_tools, workflow

billing = app_tools(
    os.environ.get("BILLING_URL", "http://127.0.0.1:8001/sayso/"), signing_key=os.environ["BILLING_SIGNING_KEY"]
)
SECONDS_TO_PAY = float(os.environ.get("SECONDS_TO_PAY", 3 * 24 * 3600))


@dataclass
class Invoice:
    number: str
    customer: str
    amount: Decimal
    due_on: date


def draft(invoice: Invoice) -> str:
    return (
        f"Dear {invoice.customer},\n\n"
        f"Invoice {invoice.number} for £{invoice.amount:,.2f} was due on {invoice.due_on:%d %B %Y}, and we have not "
        "received your payment. Please pay it within three days, or reply to tell us what is wrong.\n\n"
        "Kind regards,\nAccounts"
    )


@workflow
def chase_invoice(ctx: Context, invoice: Invoice) -> str:
    """Reminds one customer, waits for their payment, and then closes the invoice or escalates it."""
    # The reviewer may drop the reminder, the application refuses one for a paid invoice, and a customer may never pay.
    with suppress(Rejected, ToolError, TimedOut):
        ctx.call(billing["send_reminder"], invoice=invoice.number, body=draft(invoice))
        # If the payment has come by now, its signal was kept and is heard at once.
        ctx.wait_for(f"paid:{invoice.number}", timeout=SECONDS_TO_PAY, senders=["billing"])
    # The signal only ends the wait. The application's own records say whether the invoice was paid.
    return ctx.call(billing["close_or_escalate"], invoice=invoice.number)


# A morning's run lasts for days, so the next morning's has to start beside it.
@workflow(schedule=Schedule("0 7 * * mon-fri", tz="Europe/London", overlap="allow"))
def collections(ctx: Context) -> dict:
    """Chases up to 30 overdue invoices. Each is a child run, so one that is not paid delays no other."""
    invoices = ctx.call(billing["take_overdue_invoices"], limit=30)
    return Counter(outcome.output or outcome.state for outcome in ctx.map(chase_invoice, invoices))
