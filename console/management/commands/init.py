"""`sayso init`, which copies a first agent's files to a folder."""

import os
import shlex
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from django.core.management import CommandParser

from console.management import base
from sayso.exceptions import Invalid

FILES = ("agents.py", "policies.yaml", "cases/refund.yaml", "test_agents.py")
_PACKAGE = Path(__file__).resolve().parents[2]
_IGNORED = b"# Sayso's database and its keys.\n.sayso/\n__pycache__/\n"


def write_to(folder: Path) -> list[str]:
    """Copy the first agent's files to a folder, and return the names that were written.

    The files need each other, so a different one in the way stops them all.
    """
    in_wheel = _PACKAGE / "first_agent"
    source = in_wheel if in_wheel.is_dir() else _PACKAGE.parent / "examples" / "first_agent"
    wanted = {name: (source / name).read_bytes() for name in FILES} | {".gitignore": _IGNORED}
    missing = [name for name in wanted if not os.path.lexists(folder / name)]
    if taken := [name for name in FILES if name not in missing and _content(folder / name) != wanted[name]]:
        raise Invalid(
            f"{folder.absolute()} already has {', '.join(taken)}, so nothing was written. "
            "Name another folder: sayso init FOLDER"
        )
    try:
        for name in missing:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
        for name in missing:
            with (folder / name).open("xb") as file:
                file.write(wanted[name])
    except OSError as error:
        raise Invalid(f"Cannot write to {error.filename or folder}: {error.strerror}. Name another folder.") from None
    return missing


def ignores_data(folder: Path) -> bool:
    return any(line.strip(b" /") == b".sayso" for line in _content(folder / ".gitignore").splitlines())


def _content(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except OSError:
        return b""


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


class Command(base.Command):
    help = "Write an agent, a policy, a case and a test to start from. It overwrites nothing."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("folder", nargs="?", default=".", metavar="FOLDER", help="default: the current one")

    def handle(self, *args: Any, **options: Any) -> None:
        folder = Path(options["folder"]).expanduser()
        written = write_to(folder)
        self.say(f"Wrote {', '.join(written)}." if written else "The files are there already.")
        if not ignores_data(folder):
            self.say("Add .sayso/ to your .gitignore: that folder will hold the database and its keys.")
        first = [] if folder.resolve() == Path.cwd() else [f"cd {shlex.quote(str(folder.absolute()))}"]
        if missing := [needed for module, needed in _NEEDS.items() if not find_spec(module)]:
            first.append(f"pip install {shlex.join(missing)}    # missing from {sys.prefix}")
        if first:
            self.say("\n  ".join(["\nFirst:", *first]))
        self.say(_NEXT)
