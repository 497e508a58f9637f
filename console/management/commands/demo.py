"""`sayso demo`."""

import multiprocessing
from contextlib import suppress
from multiprocessing.process import BaseProcess
from threading import Thread
from typing import Any

from django.conf import settings
from django.core.management import CommandParser
from django.db import DatabaseError
from django.urls import get_resolver
from django.utils.html import format_html

from console import database
from console.management import base
from console.processes import serving
from console.processes.web import WebServer
from people.signin import link_for
from runs.worker import DEFAULT_CONCURRENCY
from sayso.exceptions import DefinitionError, Invalid, Refusal


class Command(base.Command):
    help = "Run a sample shop with work waiting. It keeps its data in ./.sayso-demo; delete that to start over."

    def add_arguments(self, parser: CommandParser) -> None:
        serving.add_web_arguments(parser, host="localhost")  # Passkeys do not work at an IP address.
        parser.add_argument("--model", help="a real model in place of the script, such as openai:gpt-4.1-mini")

    def handle(self, *args: Any, **options: Any) -> None:
        web, model = WebServer(options["host"], options["port"]), options["model"]
        migrating = _migrate_meanwhile()
        from console.demo import inboxes, opening, past, shop

        shop.address = web.url
        inboxes.catch_mail()
        try:
            catalog = opening.catalog(model)
        except DefinitionError as error:
            raise Invalid(str(error)) from None
        settings.ROOT_URLCONF = "console.demo.urls"
        settings.LOGIN_REDIRECT_URL = "tour"
        said = (
            f"New steps use the model {model}; the sample runs were scripted."
            if model
            else "The model is scripted, not an AI."
        )
        settings.SAYSO_BANNER = format_html(
            'Demo with sample data. {} <a href="/demo/">Things to try</a> · <a href="/shop/">The shop</a>', said
        )
        get_resolver().url_patterns  # noqa: B018  (More imports, for as long as the other process is busy.)
        migrating.join()
        database.open_database()
        history = past.PastProcess(opening.catalog()) if opening.is_new() else None
        user, password = opening.open_shop()
        welcome = (
            f"The Sayso demo is ready at {web.url}\n\n"
            f"  One-time link: {web.url}{link_for(user)}\n"
            f"  Username: {user.username}\n"
            f"  Password: {password}\n\n"
            f"Ctrl-C stops it. Its data is in {settings.SAYSO_DATA}; delete that to start over."
        )

        def announce() -> None:
            self.say(welcome)
            Thread(target=opening.fill_in, args=[web.url, history], name="sayso-demo", daemon=True).start()

        serving.serve(web, serving.build_worker(catalog, DEFAULT_CONCURRENCY), announce)


def _migrate_meanwhile() -> BaseProcess:
    """Migrate in a second process, since a new database takes as long as the imports. This one reports any fault."""

    def migrate() -> None:
        with suppress(Refusal, DatabaseError):
            database.open_database()

    process = multiprocessing.get_context("fork").Process(target=migrate)
    process.start()
    return process
