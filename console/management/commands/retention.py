"""`sayso retention`."""

import sys
from collections import Counter
from typing import Any

from django.core.management import CommandParser

from console.management import base
from console.operations import erasure, retention
from people.roles import COMMAND_LINE
from sayso.exceptions import Refusal


class Command(base.Command):
    help = "How long after their end an agent's conversations are erased. Without a period they are kept for ever."

    def add_arguments(self, parser: CommandParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        setting = actions.add_parser("set", help="set a period")
        for action in (setting, actions.add_parser("unset", help="remove a period")):
            action.add_argument("agent", metavar="AGENT", help="a name, or '*' for every other agent")
            action.add_argument("--yes", action="store_true", help="do not ask, even if it makes conversations due")
        setting.add_argument("period", metavar="PERIOD", help="like 90d, 6mo or 7y, or forever")
        setting.add_argument("--dry-run", action="store_true", help="only count what it would erase")
        actions.add_parser("list", help="print the periods")
        actions.add_parser("apply", help="erase and clean up now, as a running Sayso does every ten minutes")

    def do_set(self, agent: str, period: str, dry_run: bool, yes: bool, **options: Any) -> None:
        agent, length = retention.known_agent(agent), retention.read_period(period)
        self._state(agent, retention.periods() | {agent: length}, asks=not (yes or dry_run))
        if not dry_run:
            retention.set_period(COMMAND_LINE, agent, length)
        self.say("Nothing was saved." if dry_run else "Saved.")

    def do_unset(self, agent: str, yes: bool, **options: Any) -> None:
        if (agent := agent.strip()) in (kept := retention.periods()):
            self._state(agent, {name: period for name, period in kept.items() if name != agent}, asks=not yes)
        retention.unset_period(COMMAND_LINE, agent)
        self.do_list()

    def _state(self, agent: str, wanted: retention.Periods, *, asks: bool) -> None:
        """Say what the change means. If it would erase anything at once, a person at a terminal must agree."""
        due = retention.count_due(wanted)
        self.say(f"{retention.sentence(agent, wanted, 'would be')} Conversations due for erasure now: {due:,}.")
        if due and asks and sys.stdin.isatty():
            self.note("They are erased within ten minutes, and that cannot be undone. Type yes to go on.")
            if sys.stdin.readline().strip().lower() not in ("y", "yes"):
                raise Refusal("Nothing was saved.")

    def do_list(self, **options: Any) -> None:
        kept = retention.periods()
        agents = [*sorted(kept.keys() - {retention.DEFAULT}), retention.DEFAULT]
        self.table(("agent", "kept"), [(retention.whose(each), retention.in_words(kept.get(each))) for each in agents])

    def do_apply(self, **options: Any) -> None:
        for agent in sorted(kept := retention.periods(), reverse=True):
            self.say(retention.sentence(agent, kept))
        erased = Counter(retention.erase_expired(COMMAND_LINE))
        erasure.empty_write_ahead_log()
        self.say(f"Conversations erased: {erased[True]:,}. Due, but unsettled or altered: {erased[False]:,}.")
        self.say(f"Deleted: {', '.join(f'{count:,} {what}' for what, count in retention.clean().items())}.")
