import json
from urllib.error import URLError
from urllib.request import Request, urlopen

from billing.views import signature
from django.core.management.base import BaseCommand, CommandError


class Command(BaseCommand):
    help = "Stand in for the payment provider: send the running application the webhook that says an invoice was paid."
    requires_system_checks = ()  # They would import the tools, which need the signing key.

    def add_arguments(self, parser):
        parser.add_argument("invoices", nargs="+", metavar="INVOICE")
        parser.add_argument("--port", type=int, default=8001)

    def handle(self, *args, invoices, port, **options):
        for number in invoices:
            body = json.dumps({"id": f"evt_{number}", "invoice": number}).encode()
            try:
                urlopen(Request(f"http://127.0.0.1:{port}/payments/webhook/", body, {"Signature": signature(body)}))
            except URLError as error:
                raise CommandError(f"The webhook for {number} was not accepted: {error}") from None
            self.stdout.write(f"{number} is paid.")
