"""`sayso token`."""

from datetime import datetime
from typing import Any

from django.core.management import CommandParser

from console.management import base
from people import tokens
from people.models import Group, Token
from people.roles import COMMAND_LINE, group_name
from runs.models.published import known_agents
from sayso.exceptions import NotFound


class Command(base.Command):
    help = "Add, revoke and list API tokens."

    def add_arguments(self, parser: CommandParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        add = actions.add_parser("add", help="print a new token that acts as USER")
        add.add_argument("user")
        add.add_argument("--role", action="append", default=[], help="only this role; may be repeated")
        add.add_argument("--agent", action="append", default=[], help="only this agent; may be repeated")
        unseen = "the same, for an agent that Sayso has yet to see and whose name is like another's"
        add.add_argument("--new-agent", action="append", default=[], metavar="AGENT", help=unseen)
        add.add_argument("--team", help="the group that the outside agents which use it belong to")
        add.add_argument("--days", type=int, help="how long it lasts (default: until it is revoked)")
        add.add_argument("--note", default="", help="what it is for")
        actions.add_parser("revoke", help="end a token").add_argument("token", help="its start, as `list` shows it")
        actions.add_parser("list", help="list the live tokens")

    def do_add(self, user: str, role: list[str], agent: list[str], new_agent: list[str], **options: Any) -> None:
        unseen = tokens.unseen_agents([name.strip() for name in agent], known_agents())
        for name, meant in unseen.items():
            if meant:
                advice = f"Did you mean {meant!r}? If it is a new agent, give it as --new-agent."
                raise NotFound(f"No agent named {name!r} has been seen. {advice}")
        terms = {"roles": role, "agents": agent + new_agent, "days": options["days"], "note": options["note"]}
        team = "" if options["team"] is None else group_name(options["team"])
        self.say(tokens.add_token(COMMAND_LINE, user, team=team, **terms))
        if team and not Group.objects.filter(name=team).exists():
            self.note(f"There is no group {team!r} yet, so only admins and auditors will see its agents' runs.")
        for name in unseen:
            self.note(f"No worker has reported an agent named {name!r} so far.")

    def do_revoke(self, token: str, **options: Any) -> None:
        self.say(f"Revoked {tokens.revoke_token(COMMAND_LINE, token).prefix}.")

    def do_list(self, **options: Any) -> None:
        live = Token.objects.live().select_related("user").order_by("id")
        rows = [
            (
                t.prefix,
                t.user.username,
                ", ".join(t.roles or ["all"]),
                ", ".join(t.agents or ["all"]),
                t.team,
                _time(t.expires_at),
                _time(t.last_used_at),
                t.note,
            )
            for t in live
        ]
        self.table(("TOKEN", "USER", "ROLES", "AGENTS", "TEAM", "EXPIRES", "LAST USED", "NOTE"), rows)


def _time(moment: datetime | None) -> str:
    return f"{moment:%Y-%m-%d %H:%M} UTC" if moment else "never"
