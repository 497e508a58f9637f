"""`sayso slack`."""

import json
import re
from typing import Any

from django.core.management import CommandParser

from approvals.slack import linking
from approvals.slack.manifest import manifest
from console.management import base
from people.roles import COMMAND_LINE
from sayso.exceptions import Invalid


class Command(base.Command):
    help = "Print the Slack app's manifest, or unlink a person's Slack account."

    def add_arguments(self, parser: CommandParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        printing = actions.add_parser("manifest", help="print the manifest from which Slack creates the app")
        printing.add_argument("--url", help="the console's public address, for signed requests (default: Socket Mode)")
        actions.add_parser("unlink", help="unlink a person's Slack account").add_argument("name")

    def handle(self, *args: Any, **options: Any) -> None:
        if options["action"] == "manifest":
            self.act(**options)
        else:
            super().handle(*args, **options)

    def do_manifest(self, url: str | None, **options: Any) -> None:
        site = re.fullmatch(r"(https://[^\s/?#@]+)(/slack/interactions)?/?", (url or "").strip())
        if url is not None and not site:
            raise Invalid("--url must be an HTTPS address without a path, like https://sayso.example.com.")
        self.say(json.dumps(manifest(site[1] if site else ""), indent=2))

    def do_unlink(self, name: str, **options: Any) -> None:
        self.say(f"Unlinked the Slack account of {linking.unlink(COMMAND_LINE, name).username}.")
