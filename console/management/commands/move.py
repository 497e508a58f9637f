"""`sayso move`."""

from pathlib import Path
from typing import Any

from django.core.management import CommandParser

from console.management import base
from console.operations import move
from runs.models import Run
from runs.states import ENDED


class Command(base.Command):
    help = "Move a stopped embedded installation, waiting runs and all, to the new database in SAYSO_DATABASE_URL."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("folder", type=Path, help="its data folder, such as .sayso")

    def handle(self, *args: Any, **options: Any) -> None:
        move.move(options["folder"], lambda table, rows: self.note(f"{table}: {rows:,}"))
        runs, unfinished = Run.objects.count(), Run.objects.exclude(state__in=ENDED).count()
        self.say(f"Moved. Runs: {runs:,}, with {unfinished:,} still to end. Start `sayso web` and `sayso worker`.")
