"""The `sayso` command: Django's management commands behind a short help text and plain error messages."""

import gc
import os
import sys
from pathlib import Path

COMMANDS = {
    "demo": "run a sample shop with work waiting",
    "init": "write an agent, a policy, a case and a test to start from",
    "serve": "run the console and a worker in one process",
    "run": "start a run and follow it",
    "signal": "send a signal to the runs that wait for it",
    "web": "run the console alone (PostgreSQL and Redis)",
    "worker": "run a worker alone (PostgreSQL and Redis)",
    "migrate": "create or upgrade the database",
    "doctor": "check the settings and services, and say how to mend them",
    "backup": "copy the database to a file, while it is in use",
    "restore": "fill an empty database from a backup, with all work held",
    "move": "move an embedded installation to PostgreSQL",
    "drill": "play cases under injected faults",
    "user": "add, change, disable and list people",
    "token": "add, revoke and list API tokens",
    "team": "list the agents' teams, and change one that no code names",
    "policy": "check, test, import and export policies",
    "tool": "list tools, and loosen one that an outside agent declared",
    "case": "save runs as regression cases",
    "eval": "play cases through today's agents, and score them",
    "webhook": "add, remove and list signed webhooks",
    "slack": "print the Slack app's manifest, and unlink an account",
    "redact": "hide text that matches a pattern, everywhere",
    "hold": "stop an agent or a tool everywhere",
    "release": "let a held agent or tool go on",
    "audit": "verify, export and seal the record",
    "keys": "make and rotate encryption keys",
    "retention": "set how long each agent's runs are kept",
    "erase": "destroy the content of a run's conversation",
}
# Django's own commands that expect the tables to be there.
_NEED_TABLES = ("changepassword", "clearsessions", "createsuperuser", "dbshell", "dumpdata", "runserver", "shell")
_NEED_NOTHING: tuple[list[str], ...] = (
    [], ["keys"], ["keys", "generate"], ["audit", "check"], ["policy", "check"], ["slack", "manifest"],
)  # fmt: skip


def main() -> None:
    arguments = sys.argv[1:]
    if Path(sys.argv[0]).name != "manage.py" and arguments in ([], ["-h"], ["--help"], ["help"]):
        listing = "\n".join(f"  {name:<11}{text}" for name, text in COMMANDS.items())
        print(f"usage: sayso COMMAND [options]\n\n{listing}\n\n`sayso COMMAND --help` says more.")
    elif arguments == ["--version"]:
        from importlib.metadata import version

        print(f"sayso {version('sayso')}")
    elif arguments[:2] in _NEED_NOTHING or arguments[:1] == ["help"] or {"-h", "--help"} & set(arguments):
        for name in [name for name in os.environ if name.startswith("SAYSO_")]:
            del os.environ[name]  # These must work while the settings are still wrong.
        _execute(None)
    else:
        if arguments[0] == "demo":
            os.environ["SAYSO_DATA"] = os.environ.get("SAYSO_DATA") or ".sayso-demo"
            # Connected to a real Slack app, the demo would be sent a share of its clicks.
            slack = [name for name in os.environ if name.startswith("SAYSO_SLACK_")]
            for name in ("SAYSO_DATABASE_URL", "SAYSO_REDIS_URL", *slack):
                os.environ.pop(name, None)
        _execute(arguments[0])


def _execute(name: str | None) -> None:
    gc.set_threshold(50_000)  # At the usual 700, a sixth of start-up goes on searching new modules for garbage.
    import django
    from django.conf import settings
    from django.core.management import execute_from_command_line
    from django.db import DatabaseError, OperationalError

    from console import environment
    from sayso.exceptions import Refusal

    users_own = os.environ.get("DJANGO_SETTINGS_MODULE")
    os.environ["DJANGO_SETTINGS_MODULE"] = "console.settings"
    environment.keys_can_wait = True
    try:
        if name == "doctor":
            from console.doctor.mistakes import set_aside_mistakes

            set_aside_mistakes()
        django.setup()
        if name in COMMANDS:
            environment.withhold()
            del os.environ["DJANGO_SETTINGS_MODULE"]  # Or a tool that runs `manage.py flush` would flush Sayso.
            if users_own not in (None, "console.settings"):
                os.environ["DJANGO_SETTINGS_MODULE"] = str(users_own)
        elif name:
            _prepare_for(name)
        execute_from_command_line()
    except Refusal as refusal:
        _fail(str(refusal))
    except DatabaseError as error:
        from runs.database import Outage, outage_of

        if (outage := outage_of(error)) is not Outage.UNREACHABLE:
            _fail(f"{outage} {outage.advice}")
        if type(error) not in (DatabaseError, OperationalError):  # The others are Sayso's fault, not the database's.
            raise
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        if settings.SAYSO_EMBEDDED:
            _fail(f"{settings.DATABASES['default']['NAME']} cannot be used: {cause}. Check SAYSO_DATA and that file.")
        _fail(f"The database did not answer: {cause}. Check SAYSO_DATABASE_URL.")
    except KeyboardInterrupt:
        sys.exit(130)


def _prepare_for(name: str) -> None:
    """Make the data folder ready for one of Django's own commands, which know nothing of it."""
    from django.conf import settings
    from django.core.management import get_commands

    from console import database
    from sayso.exceptions import suggest

    if name not in get_commands():
        _fail(f"There is no command {name!r}. {suggest(name, COMMANDS)}")
    if settings.SAYSO_EMBEDDED:
        database.open_database() if name in _NEED_TABLES else database.make_data_folder()


def _fail(message: str) -> None:
    from sayso.text import for_terminal

    sys.exit(f"sayso: {for_terminal(message)}")
