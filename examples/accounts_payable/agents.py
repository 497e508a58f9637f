"""Pays a day's invoices. Each is a child run, so one that waits for signatures or fails holds up no other."""

from decimal import Decimal

import books

from sayso import Context, File, Happened, NotHappened, Preview, Rejected, ToolCall, ToolError, tool, workflow


@tool(effect="read")
def open_invoices() -> list[str]:
    """The numbers of the invoices that are not yet paid."""
    return books.unpaid()


@tool(effect="read")
def get_invoice(number: str) -> books.Invoice:
    """An invoice, with the amount of its purchase order."""
    return books.invoice(number)


@tool(agent="pay_invoice", key=lambda args: args["number"], dedupe_window=365 * 86400, timeout=5)
def transfer(number: str, iban: str, amount: Decimal, call: ToolCall) -> str:
    """Pay an invoice by bank transfer."""
    if not iban.startswith("DE"):
        raise ToolError(f"The bank does not know the account {iban}.")
    return books.transfer(call.key, number, iban, amount)


@transfer.preview
def _(number: str, amount: Decimal) -> Preview:
    invoice = books.invoice(number)
    return Preview(
        f"Pay €{amount:,.2f} to {invoice.supplier}",
        changes={f"Owed on {number}": (f"€{invoice.amount:,.2f}", f"€{invoice.amount - amount:,.2f}")},
        basis={"owed": invoice.amount, "account": invoice.iban},
        attachments=[File(f"{number}.pdf", books.scan(invoice), "application/pdf")],
    )


@transfer.reconcile
def _(call: ToolCall) -> Happened | NotHappened:
    return Happened(call.key) if books.has_transfer(call.key) else NotHappened()


@workflow
def pay_invoice(ctx: Context, number: str) -> str:
    """Pays one invoice, if it matches its purchase order."""
    invoice = ctx.call(get_invoice, number=number)
    if invoice.amount != invoice.ordered:
        return f"Not paid: €{invoice.ordered} was ordered."
    try:
        ctx.call(transfer, number=number, iban=invoice.iban, amount=invoice.amount)
    except Rejected as no:
        return f"Not paid: {no.reason}"
    return "Paid."


@workflow
def payment_run(ctx: Context) -> dict:
    """Pays every open invoice."""
    numbers = ctx.call(open_invoices)
    outcomes = dict(zip(numbers, ctx.map(pay_invoice, numbers, concurrency=10), strict=True))
    # The sum comes from the children's journals, not from what they say.
    paid = [Decimal(write.args["amount"]) for outcome in outcomes.values() for write in outcome.writes]
    unpaid = {number: each.error or each.output for number, each in outcomes.items() if each.output != "Paid."}
    return {"paid": len(paid), "total": sum(paid), "unpaid": unpaid}
