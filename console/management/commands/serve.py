"""`sayso serve`."""

from typing import Any

from django.core.management import CommandParser

from console import command
from console.processes import serving
from console.processes.web import WebServer
from people.models import User


class Command(command.Command):
    help = "Run the console, a Celery worker and the sweeper in one process. It migrates the database first."

    def add_arguments(self, parser: CommandParser) -> None:
        serving.add_worker_arguments(parser)
        serving.add_web_arguments(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        web = WebServer(options["host"], options["port"])
        worker = serving.worker_for(serving.agent_sources(options["agents"]), options["concurrency"])
        command.open_database(migrate=True)

        def announce() -> None:
            self.say(f"Sayso is ready at {web.url} {serving.serves(worker)}")
            if not User.objects.exists():
                self.say("Nobody can sign in yet. In another terminal: sayso user add NAME --role admin")

        serving.serve(web, worker, announce)
