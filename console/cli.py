"""The `sayso` command: Django's management commands behind a short help text and plain error messages."""

import os
import sys
import tempfile
from pathlib import Path

COMMANDS = {
    "demo": "run a sample shop with work waiting",
    "serve": "run the console and a worker in one process",
    "run": "start a run and follow it",
    "web": "run the console alone (PostgreSQL and Redis)",
    "worker": "run a worker alone (PostgreSQL and Redis)",
    "migrate": "create or upgrade the database",
    "user": "add, change, disable and list people",
    "token": "add, revoke and list API tokens",
    "policy": "import, export and test policies",
    "hold": "stop an agent or a tool everywhere",
    "release": "let a held agent or tool go on",
    "audit": "check that no record was altered",
    "keys": "make an encryption key",
}


def main() -> None:
    arguments = sys.argv[1:]
    if Path(sys.argv[0]).name != "manage.py" and arguments in ([], ["-h"], ["--help"], ["help"]):
        listing = "\n".join(f"  {name:<9}{text}" for name, text in COMMANDS.items())
        print(f"usage: sayso COMMAND [options]\n\n{listing}\n\n`sayso COMMAND --help` says more.")
    elif arguments == ["--version"]:
        from importlib.metadata import version

        print(f"sayso {version('sayso')}")
    elif arguments[:1] in (["keys"], ["help"], []) or {"-h", "--help"} & set(arguments):
        # Loading the settings makes a data folder, which these have no use for.
        with tempfile.TemporaryDirectory() as scratch:
            _embed(scratch)
            _execute()
    else:
        if arguments[0] == "demo":
            _embed(os.environ.get("SAYSO_DATA") or ".sayso-demo")
        _execute()


def _embed(folder: str) -> None:
    os.environ["SAYSO_DATA"] = folder
    for name in ("SAYSO_DATABASE_URL", "SAYSO_REDIS_URL"):
        os.environ.pop(name, None)


def _execute() -> None:
    import django
    from django.core.management import execute_from_command_line
    from django.db import OperationalError

    from people.refusals import Refusal

    os.environ["DJANGO_SETTINGS_MODULE"] = "console.settings"
    try:
        django.setup()
        execute_from_command_line()
    except Refusal as refusal:
        _fail(str(refusal))
    except OperationalError as error:
        _fail(f"The database did not answer: {str(error).strip().splitlines()[0]}. Check SAYSO_DATABASE_URL.")
    except KeyboardInterrupt:
        sys.exit(130)


def _fail(message: str) -> None:
    from console.text import for_terminal

    sys.exit(f"sayso: {for_terminal(message)}")
