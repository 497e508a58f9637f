"""`sayso erase`."""

from typing import Any

from django.core.management import CommandParser

from console import command
from console.data import erasing
from people.roles import COMMAND_LINE
from sayso.words import counted


class Command(command.Command):
    help = "Destroy the content of a run, with its whole conversation and all children. Its trail stays, and verifies."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("run", metavar="RUN", help="the id of any run of the conversation")
        parser.add_argument("--reference", default="", help="such as a ticket's number; it is kept for good")
        parser.add_argument("--dry-run", action="store_true", help="list what would be erased")

    def act(self, **options: Any) -> None:
        if options["dry_run"]:
            conversation = erasing.find_any_run(options["run"]).conversation
            runs = erasing.runs_of(conversation)
            rows = [(run.id, run.agent, "erased" if run.erased_at else run.state) for run in runs]
            self.table(("run", "agent", "state"), rows)
            self.say(erasing.obstacle(conversation) or "Without --dry-run, these are erased.")
            forks = erasing.forks_of(conversation)
        else:
            done = erasing.erase(COMMAND_LINE, options["run"], options["reference"])
            self.say(f"Erased {counted(done.runs, 'run')}." if done.runs else "It was erased already.")
            forks = done.forks
        if forks:
            self.say(f"These forks have their own copies, and are erased one by one: {', '.join(forks)}.")
