from datetime import timedelta
from decimal import Decimal
from itertools import product

from billing.models import Invoice
from django.core.management.base import BaseCommand
from django.utils import timezone

from people.models import Customer

PLACES = ["Harbour", "Hillside", "Northgate", "Riverside", "Station Road"]
TRADES = ["Bakery", "Books", "Cycles", "Dental", "Florist", "Garage", "Joinery", "Print"]


class Command(BaseCommand):
    help = "Add 40 made-up invoices, INV-1001 to INV-1040. The first 35 are overdue."

    def handle(self, *args, **options):
        for index, (trade, place) in enumerate(product(TRADES, PLACES)):
            name = f"{place} {trade}"
            customer, _ = Customer.objects.get_or_create(
                name=name, email=f"{name.lower().replace(' ', '.')}@example.com"
            )
            amount, due_on = Decimal("120.50") + index * 37, timezone.localdate() + timedelta(days=index - 35)
            facts = {"customer": customer, "amount": amount, "due_on": due_on}
            Invoice.objects.get_or_create(number=f"INV-{1001 + index}", defaults=facts)
        self.stdout.write(f"There are {Invoice.objects.count()} invoices.")
