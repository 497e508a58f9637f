"""What the product really has, read from its parsers, its routes and its source."""

import argparse
import re
from functools import cache

from django.core.management import get_commands, load_command_class
from sayso_client import cli as client

from console import settings as console_settings
from console.api import api
from console.cli import COMMANDS
from tests.docs.pages import ROOT

SOURCE = ("sayso", "people", "runs", "approvals", "evaluation", "console", "client/sayso_client")


@cache
def parser(name):
    if name == "sayso-client":
        return client._parser()
    assert name in get_commands(), f"There is no command `sayso {name}`."
    return load_command_class(get_commands()[name], name).create_parser("sayso", name)


def subcommands(of):
    return next((each.choices for each in of._actions if isinstance(each, argparse._SubParsersAction)), {})


def commands():
    """Each command that does something, such as `user add`, with its parser."""
    return {
        f"{name} {action}".strip(): leaf
        for name in (*COMMANDS, "sayso-client")
        for action, leaf in (subcommands(parser(name)) or {"": parser(name)}).items()
    }


def flags(of):
    return set(of._option_string_actions)


@cache
def settings():
    """The variables that the source reads."""
    text = "".join(file.read_text() for package in SOURCE for file in (ROOT / package).rglob("*.py"))
    return {*re.findall(r"""["'](SAYSO_[A-Z_]*[A-Z])["']""", text), *console_settings._KNOWN}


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
