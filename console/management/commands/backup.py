"""`sayso backup`."""

from pathlib import Path
from typing import Any

from django.core.management import CommandParser
from django.template.defaultfilters import filesizeformat

from console.management import base
from console.operations import backups


class Command(base.Command):
    help = "Copy the database to a new file, while it is in use. The file does not hold the encryption key."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path)

    def handle(self, *args: Any, **options: Any) -> None:
        file = options["file"]
        backups.back_up(file)
        self.say(f"Wrote {file} ({filesizeformat(file.stat().st_size)}). Keep the encryption key too, somewhere else.")
