"""`sayso hold`."""

from typing import Any

from django.core.management import CommandParser

from console import command
from people.roles import COMMAND_LINE
from runs.control import holds


class Command(command.Command):
    help = "Stop an agent or a tool on every worker. Its work waits until `sayso release`."

    def add_arguments(self, parser: CommandParser) -> None:
        which = parser.add_mutually_exclusive_group(required=True)
        which.add_argument("name", nargs="?")
        which.add_argument("--all", action="store_true", help="every agent and tool, as after a restore")

    def act(self, **options: Any) -> None:
        name = holds.EVERYTHING if options["all"] else options["name"]
        holds.hold(COMMAND_LINE, name)
        self.say(f"{name} is held. A call that is under way will finish; no other will start.")
