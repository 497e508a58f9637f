"""`sayso redact`."""

from typing import Any

from django.core.management import CommandParser

from console.management import base
from people.roles import COMMAND_LINE
from runs.redaction import patterns


class Command(base.Command):
    help = "Regular expressions whose matches are cut from tools' results, and hidden wherever a run is shown."

    def add_arguments(self, parser: CommandParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        actions.add_parser("add", help="add a pattern").add_argument("pattern")
        actions.add_parser("remove", help="remove a pattern").add_argument("pattern")
        actions.add_parser("list", help="print the patterns, one a line")

    def do_add(self, pattern: str, **options: Any) -> None:
        patterns.add(COMMAND_LINE, pattern)
        self.say("Added. Its matches are hidden on every page now, and cut from results from here on.")

    def do_remove(self, pattern: str, **options: Any) -> None:
        patterns.remove(COMMAND_LINE, pattern)
        self.say("Removed. What it has cut from results stays cut.")

    def do_list(self, **options: Any) -> None:
        for pattern in patterns.patterns():
            self.say(pattern.pattern)
        for slow in patterns.slow_patterns():
            self.stderr.write(f"RE2 cannot run {slow}, so it is slow on long text. Add a simpler one, and remove it.")
