"""`sayso webhook`."""

from typing import Any

from django.core.management import CommandParser

from approvals.models import Channel
from approvals.notifications import destinations
from approvals.notifications.channels.common import address_of
from approvals.notifications.outbox import FOR_WEBHOOKS
from console.management import base
from people.roles import COMMAND_LINE
from sayso.exceptions import NotFound


class Command(base.Command):
    help = "Add, rename, remove and list signed webhooks."

    def add_arguments(self, parser: CommandParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        add = actions.add_parser("add", help="send events to URL, and print the secret that signs them")
        add.add_argument("url")
        add.add_argument("--name", default="", help="what it is for, to tell it from others on its host")
        only = f"only these, of {', '.join(FOR_WEBHOOKS)}; may be repeated"
        add.add_argument("--event", action="append", default=[], metavar="GLOB", help=only)
        rename = actions.add_parser("rename", help="give a webhook a name, or another")
        rename.add_argument("id", help="as `list` shows it")
        rename.add_argument("name")
        actions.add_parser("remove", help="stop and erase a webhook").add_argument("id", help="as `list` shows it")
        actions.add_parser("list", help="list the webhooks, and why any is failing")

    def do_add(self, url: str, name: str, event: list[str], **options: Any) -> None:
        _, address = destinations.add(COMMAND_LINE, Channel.WEBHOOK, url, name=name, events=event)
        self.say(address.secret)

    def do_rename(self, id: str, name: str, **options: Any) -> None:
        self.say(f"It is now called {destinations.rename(COMMAND_LINE, _webhook(id), name).title}.")

    def do_remove(self, id: str, **options: Any) -> None:
        destinations.remove(COMMAND_LINE, _webhook(id))
        self.say(f"Removed {id}.")

    def do_list(self, **options: Any) -> None:
        rows = [
            (
                each.id,
                address_of(each).shown,
                ", ".join(each.events or ["*"]),
                (each.on and each.error) or each.state,
                each.name,
            )
            for each in destinations.existing().filter(channel=Channel.WEBHOOK)
        ]
        self.table(("ID", "HOST", "EVENTS", "STATE", "NAME"), rows)


def _webhook(id: str) -> str:
    if destinations.find(COMMAND_LINE, id).channel != Channel.WEBHOOK:
        raise NotFound(f"{id} is not a webhook. `sayso webhook list` shows those that are.")
    return id
