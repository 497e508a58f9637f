"""`sayso hold`."""

import time
from contextlib import nullcontext
from typing import Any

from django.core.management import CommandParser
from django.db import OperationalError, connection

from console import database
from console.management import base
from console.operations import hold_relay
from people.roles import COMMAND_LINE
from runs import holds
from runs.database import Outage, outage_of
from sayso.exceptions import Misconfigured

PATIENCE_SECONDS = 120


class Command(base.Command):
    help = "Stop an agent or a tool on every worker. Its work waits until `sayso release`."

    def add_arguments(self, parser: CommandParser) -> None:
        add_subject(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        name = holds.EVERYTHING if options["all"] else options["name"]
        if not _try_to_hold(name):
            self.note(f"{Outage.CONNECTIONS_USED_UP} Trying for one, and asking Sayso's running processes to help.")
            _insist(name)
        self.say(f"{name} is held. A call that is under way will finish; no other will start.")


def add_subject(parser: CommandParser) -> None:
    which = parser.add_mutually_exclusive_group(required=True)
    which.add_argument("name", nargs="?")
    which.add_argument("--all", action="store_true", help="every agent and tool, as after a restore")


def _try_to_hold(name: str) -> bool:
    """Place the hold over a single connection. Return False if there is none to be had."""
    try:
        with getattr(connection, "without_pool", nullcontext)():
            database.open_database()
            holds.hold(COMMAND_LINE, name)
    except OperationalError as error:
        if outage_of(error) is not Outage.CONNECTIONS_USED_UP:
            raise
        return False
    return True


def _insist(name: str) -> None:
    """Keep trying to place the hold.

    This is the emergency stop, so it takes the first connection that comes free, or the help of any process.
    """
    request, deadline = hold_relay.HoldRequest(name), time.monotonic() + PATIENCE_SECONDS
    try:
        while not (request.is_placed() or _try_to_hold(name)):
            if time.monotonic() > deadline:
                raise Misconfigured(
                    f"Nothing is held: no connection came free in {PATIENCE_SECONDS} seconds, and no process answered "
                    "through Redis. Stop the workers, which also frees their connections, and run this again."
                )
            time.sleep(0.1)
    finally:
        request.withdraw()
