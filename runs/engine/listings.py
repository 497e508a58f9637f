"""Keeps a worker's agents in step with the tools that its applications list.

An agent file may do anything with what `app_tools` returns. So when a listing changes, the worker imports the file
again, and ends up with the same versions as one that has just started. A listing is remembered in the database once
the agents have loaded with it, for when the application is down or lists something that cannot be used.
"""

import hmac
import logging
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import cache
from typing import TYPE_CHECKING

from people.keys import keyring
from runs import clock
from runs.database import share_connection
from runs.engine.catalog import Catalog
from runs.engine.reimporting import AgentModules
from runs.engine.workers import LocalWorker
from runs.models import Listing
from sayso.context import inside_users_code
from sayso.exceptions import DefinitionError, Invalid
from sayso.remote.listed import Loader, loader

if TYPE_CHECKING:
    from sayso.remote.application import Application
    from sayso.remote.mcp_connections import Server

log = logging.getLogger(__name__)
FOLLOW_SECONDS = 10
RETRY_SECONDS = 300
"""How long until it tries again a listing with which the agents did not load.

The wait doubles each time, since each try runs the agent file's top level, which may start a thread or open a pool.
"""

Listings = dict[str, bytes | None]
"""Each application's listing by its URL, or None where there is none to be had."""


def remember(url: str, listing: bytes) -> None:
    if recall(url) != listing:
        signed = {"body": listing, "mac": _mac(url, listing)}
        Listing.objects.update_or_create(application=keyring().keyed_hash("listing", url), defaults=signed)


def recall(url: str) -> bytes | None:
    """Return the listing remembered for a URL. It says which tools need no approval, so an altered one is ignored."""
    if (row := Listing.objects.filter(application=keyring().keyed_hash("listing", url)).first()) is None:
        return None
    if not hmac.compare_digest(bytes(row.mac), _mac(url, bytes(row.body))):
        log.error("The stored listing of an application's tools was altered, and is ignored.")
        return None
    return bytes(row.body)


def _mac(url: str, listing: bytes) -> bytes:
    return keyring().mac("listing", url, listing.hex())


class AgentFiles(Loader):
    """One worker's agent files. `open_database` is called before the database is first needed."""

    def __init__(self, sources: Sequence[str], open_database: Callable[[], None] = lambda: None) -> None:
        self._modules, self._open_database = AgentModules(sources), cache(open_database)
        self.applications: dict[str, Application] = {}
        self._in_use: Listings = {}
        self._offered: Listings = {}
        """What the import under way, or else the latest, is given."""
        self._asked: set[str] = set()
        self._fetched: dict[str, bytes] = {}
        self._unlisted: dict[str, str] = {}
        """Why the latest request to each application gave no listing."""
        self._pending: Catalog | None = None
        """What the latest import made, until the worker has switched to it."""
        self._refusal = ""
        self._retry_at: datetime | None = None
        self._retry_seconds = RETRY_SECONDS
        self._servers: dict[tuple[str, int], Server] = {}
        self._servers_asked: Counter[str] = Counter()

    def load(self) -> Catalog:
        """Import the agents at start-up, or raise `Invalid`."""
        try:
            catalog = self._import({})
        except Invalid as error:
            latest = self._offered
            earlier = {url: self._recall(url) or listing for url, listing in latest.items()}
            if earlier == latest:
                raise
            try:
                catalog = self._import(earlier)
            except Invalid:
                raise error from None
            log.warning("The agents do not load with today's listing, so they use the last one. %s", error)
        self._in_use = dict(self._offered)
        self._remember()
        return catalog

    def follow(self, worker: LocalWorker) -> None:
        """Ask each application for its listing, and give the worker new agents if one has changed."""
        if worker.draining:
            return
        latest = {url: self._latest(each) or self._in_use.get(url) for url, each in self.applications.items()}
        refusal = "" if latest == self._in_use else self._switch(worker, latest)
        self._remember()
        problem = " ".join(filter(None, [*self._unlisted.values(), refusal]))
        if problem != worker.problem:
            said = f"This worker keeps the tools that it has. {problem}" if problem else "The tools are up to date."
            log.warning("%s", said)
        worker.problem = problem

    def listing_of(self, application: "Application") -> bytes:
        url = str(application.url)
        self.applications[url] = application
        self._asked.add(url)
        self._modules.note_dependants()
        if url not in self._offered:
            self._offered[url] = self._latest(application)
            if url in self._unlisted and self._offered[url]:
                log.warning("%s Its tools are as it last listed them.", self._unlisted[url])
        if (listing := self._offered[url]) is None:
            raise DefinitionError(f"{self._unlisted[url]} No earlier listing of its tools is stored.")
        return listing

    def server_for(self, settings: str, make: "Callable[[], Server]") -> "tuple[Server, bool]":
        """Return the same servers to each import, so that none is started twice."""
        self._servers_asked[settings] += 1
        key = (settings, self._servers_asked[settings])
        if is_new := key not in self._servers:
            self._servers[key] = make()
        return self._servers[key], is_new

    def _switch(self, worker: LocalWorker, latest: Listings) -> str:
        """Give the worker the agents that go with these listings, or return why not."""
        is_refused = self._retry_at is not None and clock.now() < self._retry_at
        if latest != self._offered or not (self._pending or is_refused):
            is_retry = self._retry_at is not None and latest == self._offered
            self._retry_seconds = self._retry_seconds * 2 if is_retry else RETRY_SECONDS
            self._pending = self._retry_at = None
            try:
                share_connection()
                self._pending = self._import_again(latest, worker.catalog)
            except Invalid as error:
                self._refusal = f"A listing has changed, and the agents cannot be loaded with it: {error}"
                self._retry_at = clock.after(self._retry_seconds)
        if self._pending is None:
            return self._refusal
        before, after = worker.catalog, self._pending
        if not worker.switch_to(after):
            return "A listing has changed, and is left to the workers that have a newer version of the agents."
        self._in_use, self._pending = dict(self._offered), None
        added, gone = after.tools.keys() - before.tools.keys(), before.tools.keys() - after.tools.keys()
        names = [", ".join(sorted(each)) or "none" for each in (added, gone)]
        log.warning("A listing has changed, so the agents were loaded again. New tools: %s. Tools gone: %s.", *names)
        return ""

    def _import_again(self, listings: Listings, before: Catalog) -> Catalog:
        self._asked.clear()
        catalog = self._import(listings)
        if any(url not in self._asked and listings[url] != self._in_use.get(url) for url in listings):
            raise Invalid("What app_tools returned is cached in a module that stays imported. Restart the worker.")
        if changed := ", ".join(sorted(catalog.agents.keys() ^ before.agents.keys())):
            raise Invalid(f"It adds or removes agents ({changed}). Restart the worker.")
        return catalog

    def _import(self, listings: Listings) -> Catalog:
        self._offered = dict(listings)
        self._servers_asked.clear()
        entered = loader.set(self)
        try:
            return self._modules.load()
        finally:
            loader.reset(entered)

    def _latest(self, application: "Application") -> bytes | None:
        """Return what an application lists now, or else what any worker last remembered of it."""
        url = str(application.url)
        self._fetched.pop(url, None)
        share_connection()
        try:
            self._fetched[url] = application.fetch()
        except DefinitionError as error:
            self._unlisted[url] = str(error)
            return self._recall(url)
        self._unlisted.pop(url, None)
        return self._fetched[url]

    def _recall(self, url: str) -> bytes | None:
        entered = inside_users_code.set(False)  # It may have been reached from the agent file.
        try:
            self._open_database()
            return recall(url)
        finally:
            inside_users_code.reset(entered)

    def _remember(self) -> None:
        for url, listing in self._fetched.items():
            if listing == self._in_use.get(url):
                self._open_database()
                remember(url, listing)
