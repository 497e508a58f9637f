"""`sayso migrate`: Django's own, one process at a time, and only with keys that fit."""

from typing import Any

from django.core.management.commands import migrate

from console.database import is_behind, migration_lock, reach_database
from people.keys import keyring


class Command(migrate.Command):
    help = "Create or upgrade the database."

    def execute(self, *args: Any, **options: Any) -> Any:
        reach_database()
        with migration_lock():
            if not is_behind():
                keyring()
            return super().execute(*args, **options)
