from django.db import models


class Invoice(models.Model):
    number = models.CharField(primary_key=True, max_length=20)
    customer = models.ForeignKey("people.Customer", models.PROTECT)
    amount = models.DecimalField(max_digits=10, decimal_places=2)
    due_on = models.DateField()
    paid_at = models.DateTimeField(null=True)
    closed_at = models.DateTimeField(null=True)
    # When a morning's run last took this invoice up, and the key of the call that did so.
    taken_at = models.DateTimeField(null=True)
    taken_by = models.CharField(max_length=100, blank=True)

    def __str__(self) -> str:
        return self.number


class Reminder(models.Model):
    """The one reminder that an invoice gets. `sent_at` is empty until the mail server has accepted it."""

    invoice = models.OneToOneField(Invoice, models.PROTECT)
    body = models.TextField()
    sent_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return f"Reminder of {self.invoice_id}"
