"""`sayso erase`."""

from typing import Any

from django.core.management import CommandParser

from console.management import base
from console.operations import erasure
from console.operations.erasure import conversations_reached
from people.roles import COMMAND_LINE
from sayso.text import counted


class Command(base.Command):
    help = "Destroy the content of a run, with its whole conversation and every copy. Its trail stays, and verifies."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("run", metavar="RUN", help="the id of any run of the conversation")
        parser.add_argument("--reference", default="", help="such as a ticket's number; it is kept for good")
        parser.add_argument("--dry-run", action="store_true", help="list what would be erased")

    def act(self, **options: Any) -> None:
        if options["dry_run"]:
            self._list(erasure.find_any_run(options["run"]).conversation)
            return
        done = erasure.erase(COMMAND_LINE, options["run"], options["reference"])
        self.say(f"Erased {counted(done.runs, 'run')}." if done.runs else "It was erased already.")
        if done.copies:
            self.say(f"That includes these conversations, which held copies: {', '.join(done.copies)}.")

    def _list(self, conversation: str) -> None:
        reached = conversations_reached(conversation)
        rows = [
            (run.id, run.agent, "erased" if run.erased_at else run.state, reached[run.conversation])
            for run in erasure.runs_of(*reached).order_by("conversation", "lineage", "id")
        ]
        self.table(("run", "agent", "state", "why"), rows)
        self.say(erasure.why_not_erasable(*reached) or "Without --dry-run, these are erased.")
