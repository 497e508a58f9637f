"""What the product really has, read from its parsers, its routes and its source.

The docs are checked against it, and so is the list of what has been released.
"""

import argparse
import re
from functools import cache
from pathlib import Path

from django.core.management import get_commands, load_command_class
from sayso_client import cli

from console.api import api
from console.cli import COMMANDS

ROOT = Path(__file__).parents[2]
SOURCE = ("sayso", "people", "runs", "approvals", "evaluation", "console", "client/sayso_client")
ADAPTERS = ("claude", "langgraph", "openai_agents", "pydantic_ai", "serving")
MODULES = ("sayso", "sayso.testing", "sayso_client", *(f"sayso_client.{name}" for name in ADAPTERS))
"""Those that users import."""


def command(name):
    assert name in get_commands(), f"There is no command `sayso {name}`."
    return load_command_class(get_commands()[name], name)


@cache
def parser(name):
    return cli.build_parser() if name == "sayso-client" else command(name).create_parser("sayso", name)


def arguments(of):
    """Return a parser's actions, which argparse has no public way to list."""
    return of._actions  # noqa: SLF001


def subcommands(of):
    return next((each.choices for each in arguments(of) if each.nargs == argparse.PARSER), {})


def commands():
    """Each command that does something, such as `user add`, with its parser."""
    return {
        f"{name} {action}".strip(): leaf
        for name in (*COMMANDS, "sayso-client")
        for action, leaf in (subcommands(parser(name)) or {"": parser(name)}).items()
    }


def flags(of):
    return {flag for each in arguments(of) for flag in each.option_strings}


@cache
def settings():
    """Return the variables that the source reads, each by its name in quotes. A message has more between its quotes."""
    text = "".join(file.read_text() for package in SOURCE for file in (ROOT / package).rglob("*.py"))
    return set(re.findall(r"""["'](SAYSO_[A-Z_]*[A-Z])["']""", text))


@cache
def openapi():
    return api.get_openapi_schema()


def operations():
    """By method and path, as in `GET /runs/{id}`."""
    return {
        f"{method.upper()} {path.removeprefix('/api/v1')}": operation
        for path, methods in openapi()["paths"].items()
        for method, operation in methods.items()
    }
