"""`sayso worker`."""

from typing import Any

from django.conf import settings
from django.core.management import CommandParser

from console.management import base
from console.processes import serving


class Command(base.Command):
    help = "Run a worker and the sweeper alone. SIGTERM lets the calls under way finish."

    def add_arguments(self, parser: CommandParser) -> None:
        serving.add_worker_arguments(parser)

    def act(self, **options: Any) -> None:
        worker = serving.worker_for(serving.agent_sources(options["agents"]), options["concurrency"])
        if not settings.SAYSO_REDIS_URL:
            self.note("SAYSO_REDIS_URL is not set, so this worker finds its work only by polling the database.")
        serving.serve(None, worker, lambda: self.say(f"The worker is ready {serving.serves(worker)}"))
