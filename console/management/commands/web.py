"""`sayso web`."""

from typing import Any

from django.core.management import CommandParser

from console.management import base
from console.processes import serving
from console.processes.web import WebServer


class Command(base.Command):
    help = "Run the console and the API alone. It imports no agent code, so it needs no tool's credentials."

    def add_arguments(self, parser: CommandParser) -> None:
        serving.add_web_arguments(parser)

    def act(self, **options: Any) -> None:
        web = WebServer(options["host"], options["port"])
        serving.serve(web, None, lambda: self.say(f"Sayso is ready at {web.url}{serving.how_to_get_in()}"))
