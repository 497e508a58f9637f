"""`sayso release`."""

from typing import Any

from django.core.management import CommandParser

from console.management import base
from console.management.commands import hold
from people.roles import COMMAND_LINE
from runs import holds


class Command(base.Command):
    help = "Let a held agent or tool go on."

    def add_arguments(self, parser: CommandParser) -> None:
        hold.add_subject(parser)

    def act(self, **options: Any) -> None:
        name = holds.EVERYTHING if options["all"] else options["name"]
        self.say(f"{name} is released." if holds.release(COMMAND_LINE, name) else f"{name} was not held.")
