"""`sayso migrate`: Django's own, one process at a time, and only with keys that fit."""

from typing import Any

from django.conf import settings
from django.core.management.commands import migrate

from console.database import is_behind, migration_lock, reach_database
from people.keys import keyring


class Command(migrate.Command):
    help = "Create or upgrade the database."

    def execute(self, *args: Any, **options: Any) -> None:
        reach_database()
        with migration_lock():
            if not (was_behind := is_behind()):
                keyring()
            # Django's line for each migration means nothing to an admin, so it takes --verbosity 2.
            is_brief = options["verbosity"] == 1
            super().execute(*args, **options | ({"verbosity": 0} if is_brief else {}))
            if is_brief and not is_behind():
                start = "`sayso serve`" if settings.SAYSO_EMBEDDED else "`sayso web` and `sayso worker`"
                self.stdout.write(f"The database is {'now' if was_behind else 'already'} up to date. Start {start}.")
