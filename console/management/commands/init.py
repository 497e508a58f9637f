"""`sayso init`."""

import shlex
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from django.core.management import CommandParser

from console import command, starter

_NEEDS = {"pytest": "pytest", "openai": "pydantic-ai-slim[openai]"}
_NEXT = """
Check it, with no key or network:
  python -m pytest
  sayso eval agents.py --cases cases --recorded

Run it:
  export OPENAI_API_KEY=...
  export OPENAI_BASE_URL=http://HOST:PORT/v1 OPENAI_MODEL=NAME    # unless you use OpenAI itself
  sayso user add NAME --role admin
  sayso serve agents.py --reload

Then, in another terminal in the same folder:
  sayso policy import policies.yaml
  sayso run support "Please refund order 1001 in full."
"""


class Command(command.Command):
    help = "Write an agent, a policy, a case and a test to start from. It overwrites nothing."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("folder", nargs="?", default=".", metavar="FOLDER", help="default: the current one")

    def handle(self, *args: Any, **options: Any) -> None:
        folder = Path(options["folder"]).expanduser()
        written = starter.write_to(folder)
        self.say(f"Wrote {', '.join(written)}." if written else "The files are there already.")
        if not starter.ignores_data(folder):
            self.say("Add .sayso/ to your .gitignore: that folder will hold the database and its keys.")
        first = [] if folder.resolve() == Path.cwd() else [f"cd {shlex.quote(str(folder.absolute()))}"]
        if missing := [needed for module, needed in _NEEDS.items() if not find_spec(module)]:
            first.append(f"pip install {shlex.join(missing)}    # missing from {sys.prefix}")
        if first:
            self.say("\n  ".join(["\nFirst:", *first]))
        self.say(_NEXT)
