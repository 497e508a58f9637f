from billing.models import Invoice
from django.core.management.base import BaseCommand


class Command(BaseCommand):
    help = "List the invoices, with what has happened to each."
    requires_system_checks = ()  # They would import the tools, which need the signing key.

    def handle(self, *args, **options):
        columns = {"reminded": "reminder__sent_at", "paid": "paid_at", "closed": "closed_at", "escalated": "escalation"}
        for row in Invoice.objects.order_by("number").values("number", "customer__name", *columns.values()):
            happened = ", ".join(word for word, column in columns.items() if row[column])
            self.stdout.write(f"{row['number']}  {row['customer__name']:<22}{happened}".rstrip())
