"""`sayso team`."""

from typing import Any

from django.core.management import CommandParser

from console.management import base
from people import teams
from people.models import AgentTeam
from people.roles import COMMAND_LINE
from runs.teams import move


class Command(base.Command):
    help = "List the agents' teams, or change the team of an agent whose code names none."

    def add_arguments(self, parser: CommandParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        actions.add_parser("list", help="print each agent that has a team")
        give = actions.add_parser("set", help="give an agent, with all its runs, to a team")
        give.add_argument("agent")
        give.add_argument("group")
        actions.add_parser("remove", help="open an agent, with all its runs, to everyone").add_argument("agent")

    def do_list(self, **options: Any) -> None:
        orphans = teams.without_group()
        rows = [
            (each.agent, each.team, "yes" if each.in_code else "no", "no such group" * (each.team in orphans))
            for each in AgentTeam.objects.order_by("team", "agent")
        ]
        self.table(("AGENT", "TEAM", "IN ITS CODE", "PROBLEM"), rows)

    def do_set(self, agent: str, group: str, **options: Any) -> None:
        changed, team = move(COMMAND_LINE, agent := agent.strip(), group), teams.team_of(agent)
        self.say(f"{agent} and its runs now belong to {team}." if changed else "It was so already.")
        if team in teams.without_group():
            self.note(f"There is no group {team!r} yet, so only admins and auditors see its runs.")

    def do_remove(self, agent: str, **options: Any) -> None:
        changed = move(COMMAND_LINE, agent := agent.strip(), None)
        self.say(f"{agent} has no team, so its runs are open to everyone by role." if changed else "It had no team.")
