"""`sayso webhook`."""

from argparse import ArgumentParser, _MutuallyExclusiveGroup
from typing import Any

from django.core.management import CommandParser

from approvals.models import ALL_TEAMS, Channel
from approvals.notifications import destinations
from approvals.notifications.channels.common import address_of
from approvals.notifications.outbox import FOR_WEBHOOKS
from console.management import base
from people.roles import COMMAND_LINE
from sayso.exceptions import Invalid, NotFound


class Command(base.Command):
    help = "Add, change, remove and list signed webhooks."

    def add_arguments(self, parser: CommandParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        add = actions.add_parser("add", help="send events to URL, and print the secret that signs them")
        add.add_argument("url")
        add.add_argument("--name", default="", help="what it is for, to tell it from others on its host")
        only = f"only these, of {', '.join(FOR_WEBHOOKS)}; may be repeated"
        add.add_argument("--event", action="append", default=[], metavar="GLOB", help=only)
        _add_team_options(add)
        team = actions.add_parser("team", help="say whose agents a webhook hears of")
        team.add_argument("id", help="as `list` shows it")
        _add_team_options(team).add_argument("--no-team", action="store_true", help="only the agents that have no team")
        rename = actions.add_parser("rename", help="give a webhook a name, or another")
        rename.add_argument("id", help="as `list` shows it")
        rename.add_argument("name")
        actions.add_parser("remove", help="stop and erase a webhook").add_argument("id", help="as `list` shows it")
        actions.add_parser("list", help="list the webhooks, and why any is failing")

    def do_add(self, url: str, name: str, event: list[str], audience: str | None, **options: Any) -> None:
        whose = audience or ""
        _, address = destinations.add(COMMAND_LINE, Channel.WEBHOOK, url, name=name, events=event, audience=whose)
        self.say(address.secret)

    def do_team(self, id: str, audience: str | None, no_team: bool, **options: Any) -> None:
        if not (audience or no_team):
            raise Invalid("Say which with --team NAME, --all-teams or --no-team.")
        changed = destinations.set_team(COMMAND_LINE, _webhook(id), audience or "")
        self.say(f"From now on it hears of {changed.whose}.")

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
                each.whose,
                each.name,
            )
            for each in destinations.existing().filter(channel=Channel.WEBHOOK)
        ]
        self.table(("ID", "HOST", "EVENTS", "STATE", "FOR", "NAME"), rows)


def _add_team_options(parser: ArgumentParser) -> _MutuallyExclusiveGroup:
    either = parser.add_mutually_exclusive_group()
    one = "only this team's agents (default: only those that have no team)"
    either.add_argument("--team", dest="audience", metavar="NAME", type=_team_audience, help=one)
    either.add_argument("--all-teams", dest="audience", action="store_const", const=ALL_TEAMS, help="every agent")
    return either


def _team_audience(name: str) -> str:
    return f"team:{name.strip().lower()}"


def _webhook(id: str) -> str:
    if destinations.find(COMMAND_LINE, id).channel != Channel.WEBHOOK:
        raise NotFound(f"{id} is not a webhook. `sayso webhook list` shows those that are.")
    return id
