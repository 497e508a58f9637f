"""`sayso keys`."""

from typing import Any

from django.core.management import CommandParser

from console import command, environment


class Command(command.Command):
    help = "Make a key for SAYSO_ENCRYPTION_KEYS or SAYSO_SECRET_KEY."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_subparsers(dest="action", required=True).add_parser("generate", help="print a new key")

    def handle(self, *args: Any, **options: Any) -> None:
        self.say(environment.new_key())
