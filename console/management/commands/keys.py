"""`sayso keys`."""

import sys
from typing import Any

from django.core.management import CommandParser

from console import database, environment
from console.management import base
from console.management.base import ProgressLine
from console.operations import erasure, key_rotation
from people import keys
from people.roles import COMMAND_LINE
from sayso.exceptions import Invalid
from sayso.text import counted

_NAMED = 20


class Command(base.Command):
    help = "Make a key for SAYSO_ENCRYPTION_KEYS or SAYSO_SECRET_KEY, or change the encryption key."

    def add_arguments(self, parser: CommandParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        actions.add_parser("generate", help="print a new key")
        actions.add_parser("rotate", help="wrap everything with a new key, while Sayso runs; can be stopped and rerun")
        actions.add_parser("status", help="say which keys are still needed")

    def handle(self, *args: Any, **options: Any) -> None:
        if options["action"] != "generate":  # The database may need the very key that is being made.
            database.open_database()
        self.act(**options)

    def do_generate(self, **options: Any) -> None:
        self.say(environment.new_key())

    def do_rotate(self, **options: Any) -> None:
        if file := keys.own_file():
            key_rotation.begin_in(file)
        elif len(keys.ids()) == 1:
            raise Invalid(
                "SAYSO_ENCRYPTION_KEYS has one key, so there is none to change to. Make one with "
                "`sayso keys generate`, restart every process with OLD,NEW, then with NEW,OLD, and run this again."
            )
        progress = ProgressLine("Wrapping", key_rotation.left_behind().count(), "runs")
        done = key_rotation.rotate(COMMAND_LINE, progress.advance)
        progress.clear()
        self.say(f"Wrapped the keys of {counted(done.runs, 'run')} anew.")
        for problem in done.problems[:_NAMED]:
            self.say(problem)
        if file and (retired := key_rotation.finish_in(file)):
            erasure.empty_write_ahead_log()
            self.say(f"Back up the new {file}. Only earlier backups need the old key, which is now in {retired}.")
        elif not file:
            self.do_status()
        left = {"runs": key_rotation.left_behind().count(), "signals": key_rotation.signals_left_behind().count()}
        if named := " and ".join(f"{count:,} {what}" for what, count in left.items() if count):
            why = (
                "could not be opened" if done.problems else "were started meanwhile by a process with another key first"
            )
            sys.exit(f"sayso: {named} {why}. Keep the old key, put that right, and run this again.")

    def do_status(self, **options: Any) -> None:
        used, configured = key_rotation.usage(), keys.ids()
        rows = []
        for key_id in dict.fromkeys([*configured, *used]):
            if key_id in configured:
                place = str(configured.index(key_id) + 1)
                standing = "current" if key_id == configured[0] else "needed" if key_id in used else "not needed"
            else:
                place, standing = "-", "missing"
            rows.append((place, key_id.hex(), f"{used.get(key_id, 0):,}", standing))
        self.table(("key", "id", "wraps", ""), rows)
