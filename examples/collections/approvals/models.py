from django.db import models


class Escalation(models.Model):
    """An unpaid invoice on the credit controller's desk, who may approve passing it to a collection agency."""

    invoice = models.OneToOneField("billing.Invoice", models.PROTECT)
    opened_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return f"Escalation of {self.invoice_id}"
