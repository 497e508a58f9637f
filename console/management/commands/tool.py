"""`sayso tool`."""

from typing import Any

from django.core.management import CommandParser

from console.management import base
from people.roles import COMMAND_LINE
from runs.actions import tools
from runs.models import PublishedTool


class Command(base.Command):
    help = "List the known tools, or let outside agents declare one more mildly than they have before."

    def add_arguments(self, parser: CommandParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        actions.add_parser("list", help="print each tool, with the traits that it is held to")
        loosen = actions.add_parser("loosen", help="accept a milder declaration of an outside agent's tool")
        loosen.add_argument("name", metavar="TOOL")
        loosen.add_argument("--effect", choices=tools.MILDEST_FIRST[:-1], default="", help="its effect may be this")
        loosen.add_argument("--reversible", action="store_true", help="its calls can be undone")
        loosen.add_argument("--trusted", action="store_true", help="its results need not taint the thread")
        loosen.add_argument(
            "--not-secret", action="append", default=[], metavar="ARGUMENT", help="this argument may be shown"
        )

    def do_list(self, **options: Any) -> None:
        rows = [
            (
                tool.name,
                "outside" if tool.outside else "hosted",
                tool.effect,
                "yes" if tool.reversible else "no",
                "untrusted" if tool.untrusted else "trusted",
                ", ".join(tool.secret or ()),
            )
            for tool in PublishedTool.objects.order_by("name")
        ]
        self.table(("tool", "runs", "effect", "reversible", "results", "secret"), rows)

    def do_loosen(self, name: str, **options: Any) -> None:
        wanted = {option: options[option] for option in ("effect", "reversible", "trusted", "not_secret")}
        changed = tools.loosen(COMMAND_LINE, name, **wanted)
        self.say(f"{name} is loosened, until an agent declares it more strictly." if changed else "It was so already.")
