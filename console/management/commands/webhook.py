"""`sayso webhook`."""

from typing import Any

from django.core.management import CommandParser

from approvals.models import Channel
from approvals.notifications import destinations
from approvals.notifications.addresses import address_of
from approvals.notifications.topics import FOR_WEBHOOKS
from console import command
from people.refusals import NotFound
from people.roles import COMMAND_LINE


class Command(command.Command):
    help = "Add, remove and list signed webhooks."

    def add_arguments(self, parser: CommandParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        add = actions.add_parser("add", help="send events to URL, and print the secret that signs them")
        add.add_argument("url")
        only = f"only these, of {', '.join(FOR_WEBHOOKS)}; may be repeated"
        add.add_argument("--event", action="append", default=[], metavar="GLOB", help=only)
        actions.add_parser("remove", help="stop and erase a webhook").add_argument("id", help="as `list` shows it")
        actions.add_parser("list", help="list the webhooks, and why any is failing")

    def do_add(self, url: str, event: list[str], **options: Any) -> None:
        _, address = destinations.add(COMMAND_LINE, Channel.WEBHOOK, url, events=event)
        self.say(address.secret)

    def do_remove(self, id: str, **options: Any) -> None:
        if destinations.find(COMMAND_LINE, id).channel != Channel.WEBHOOK:
            raise NotFound(f"{id} is not a webhook. `sayso webhook list` shows those that are.")
        destinations.remove(COMMAND_LINE, id)
        self.say(f"Removed {id}.")

    def do_list(self, **options: Any) -> None:
        rows = [
            (each.id, address_of(each).shown, ", ".join(each.events or ["*"]), (each.on and each.error) or each.state)
            for each in destinations.existing().filter(channel=Channel.WEBHOOK)
        ]
        self.table(("ID", "HOST", "EVENTS", "STATE"), rows)
