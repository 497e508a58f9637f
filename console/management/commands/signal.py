"""`sayso signal`."""

import sys
from typing import Any

from django.core.management import CommandParser

from console.management import base
from people.accounts import find_user
from people.roles import COMMAND_LINE
from runs.control import signalling
from runs.control.typed_values import typed_data


class Command(base.Command):
    help = "Send a signal to the runs of an agent that wait for its key, now or later. Prints the signal's id."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("agent")
        parser.add_argument("key")
        parser.add_argument("data", nargs="?", default="", help="text or JSON; - reads standard input")
        parser.add_argument("--as", dest="user", metavar="USER", help="the sender (default: an operator)")
        parser.add_argument("--idempotency-key", default="", help="with the same one again, nothing more is sent")

    def act(self, **options: Any) -> None:
        actor = find_user(options["user"]).as_actor() if options["user"] else COMMAND_LINE
        text = sys.stdin.buffer.read().decode("utf-8-sig", "replace") if options["data"] == "-" else options["data"]
        once = options["idempotency_key"].strip()
        self.say(signalling.send(actor, options["agent"], options["key"], typed_data(text), idempotency_key=once).id)
