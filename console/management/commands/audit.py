"""`sayso audit`."""

import sys
from typing import Any

from django.core.management import CommandParser

from console import command
from people import chain
from people.keys import Tampered
from runs.journal import Journal
from runs.models import Run


class Command(command.Command):
    help = "Check that no record was altered."

    def add_arguments(self, parser: CommandParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        actions.add_parser("verify", help="check every hash chain; exits 1 and names each broken one")

    def do_verify(self, **options: Any) -> None:
        runs = events = broken = 0
        try:
            events += chain.verify()
        except Tampered as error:
            broken += 1
            self.say(str(error))
        for run in Run.objects.order_by("id").iterator():
            runs += 1
            try:
                events += sum(1 for _ in Journal(run).stream())
            except Tampered as error:
                broken += 1
                self.say(str(error))
        if broken:
            self.say(f"Broken chains: {broken:,}.")
            sys.exit(1)
        self.say(f"Intact: the admin chain and {runs:,} runs, {events:,} events in all.")
