"""`sayso serve`."""

from typing import Any

from django.core.management import CommandParser

from console import database
from console.management import base
from console.processes import serving
from console.processes.reloading import Parent, Supervisor
from console.processes.web import WebServer, listen
from runs.worker import WorkerService
from sayso.exceptions import Invalid


def _migrate() -> None:
    database.open_database(migrate=True)


class Command(base.Command):
    help = "Run the console, a worker and the sweeper in one process. It migrates the database first."

    def add_arguments(self, parser: CommandParser) -> None:
        serving.add_worker_arguments(parser)
        serving.add_web_arguments(parser)
        parser.add_argument("--reload", action="store_true", help="pick up edits to the agents' code; for development")

    def handle(self, *args: Any, **options: Any) -> None:
        host, port, sources = options["host"], options["port"], serving.agent_sources(options["agents"])
        if not options["reload"]:
            self._serve(WebServer(host, port), serving.worker_for(sources, options["concurrency"], _migrate))
        elif not sources:
            raise Invalid("--reload has nothing to watch. Name an agent file: sayso serve agents.py --reload")
        elif parent := Parent.of_this_process():
            with parent.loading():
                worker = serving.worker_for(sources, options["concurrency"], _migrate)
            self._serve(WebServer(host, port, parent.listener), worker, parent)
        else:
            Supervisor(listen(host, port), sources, self.note).run()

    def _serve(self, web: WebServer, worker: WorkerService, parent: Parent | None = None) -> None:
        _migrate()

        def announce() -> None:
            if parent:
                parent.take_over()
            self.say(f"Sayso is ready at {web.url} {serving.serves(worker)}{serving.how_to_get_in()}")

        serving.serve(web, worker, announce, parent.gone if parent else None)
