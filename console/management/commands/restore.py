"""`sayso restore`."""

from typing import Any

from console.management.commands import backup
from console.operations import backups
from runs.models import Run
from runs.states import ENDED

_SHOWN = 50


class Command(backup.Command):
    help = "Fill an empty database from a backup. All work is held until `sayso release --all`."

    def handle(self, *args: Any, **options: Any) -> None:
        backups.restore(options["file"])
        self.say("Restored, with all work held. Whatever happened after the backup is forgotten.")
        unfinished = Run.objects.exclude(state__in=ENDED).order_by("id")
        if count := unfinished.count():
            self.say("These runs had not ended. If they went on since, releasing them would repeat their writes:")
            rows = [
                (run.id, run.agent, f"{run.state} {run.reason}", str(run.steps), f"{run.updated_at:%Y-%m-%d %H:%M:%S}")
                for run in unfinished[:_SHOWN]
            ]
            self.table(("run", "agent", "state", "steps", "last event (UTC)"), rows)
            if count > _SHOWN:
                self.say(f"The console lists the other {count - _SHOWN:,}.")
            self.say("Look for each in the systems that it writes to, and cancel those that went on.")
        self.say("Repeat any later revocation, change of policy or erasure. Then: sayso release --all")
