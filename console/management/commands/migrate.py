"""`sayso migrate`: Django's own, once the keys are known to be usable."""

from typing import Any

from django.core.management.commands import migrate

from console.command import reach_database


class Command(migrate.Command):
    help = "Create or upgrade the database."

    def execute(self, *args: Any, **options: Any) -> Any:
        reach_database()
        return super().execute(*args, **options)
