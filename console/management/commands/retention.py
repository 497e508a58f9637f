"""`sayso retention`."""

from collections import Counter
from typing import Any

from django.core.management import CommandParser

from console import command
from console.data import cleaning, erasing, retention
from people.roles import COMMAND_LINE


class Command(command.Command):
    help = "How long after their end an agent's conversations are erased. Without a period they are kept for ever."

    def add_arguments(self, parser: CommandParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        setting = actions.add_parser("set", help="set a period")
        for action in (setting, actions.add_parser("unset", help="remove a period")):
            action.add_argument("agent", metavar="AGENT", help="a name, or '*' for every other agent")
        setting.add_argument("period", metavar="PERIOD", help="like 90d or 7y, or forever")
        setting.add_argument("--dry-run", action="store_true", help="only count what it would erase")
        actions.add_parser("list", help="print the periods")
        actions.add_parser("apply", help="erase and clean up now, as a running Sayso does every ten minutes")

    def do_set(self, agent: str, period: str, dry_run: bool, **options: Any) -> None:
        agent, length = retention.known_agent(agent), retention.read_period(period)
        due = sum(1 for _ in retention.expired(retention.periods() | {agent: length}))
        if not dry_run:
            retention.set_period(COMMAND_LINE, agent, length)
        how_long = f"for {retention.in_words(length)}" if length else "for ever"
        kept = f"{'would be' if dry_run else 'are'} kept {how_long}"
        self.say(f"Runs of {retention.whose(agent)} {kept}. Conversations due for erasure now: {due:,}.")

    def do_unset(self, agent: str, **options: Any) -> None:
        retention.unset_period(COMMAND_LINE, agent)
        self.do_list()

    def do_list(self, **options: Any) -> None:
        kept = retention.periods()
        agents = [*sorted(kept.keys() - {retention.DEFAULT}), retention.DEFAULT]
        self.table(("agent", "kept"), [(retention.whose(each), retention.in_words(kept.get(each))) for each in agents])

    def do_apply(self, **options: Any) -> None:
        erased = Counter(retention.erase_expired(COMMAND_LINE))
        erasing.empty_write_ahead_log()
        self.say(f"Conversations erased: {erased[True]:,}. Due, but unsettled or altered: {erased[False]:,}.")
        self.say(f"Deleted: {', '.join(f'{count:,} {what}' for what, count in cleaning.clean().items())}.")
