"""`sayso hold`."""

from typing import Any

from django.core.management import CommandParser

from console import command
from people.roles import COMMAND_LINE
from runs import holds


class Command(command.Command):
    help = "Stop an agent or a tool on every worker. Its work waits until `sayso release`."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("name")

    def act(self, **options: Any) -> None:
        holds.hold(COMMAND_LINE, options["name"])
        self.say(f"{options['name']} is held. A call that is under way will finish; no other will start.")
