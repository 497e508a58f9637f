"""A console with something on every page, and a walk that finds each of its forms."""

import re
import sqlite3
from collections import deque
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from urllib.parse import parse_qsl, urlsplit

import pytest
from django.apps import apps
from django.db import connection
from django.urls import resolve

from approvals.models import Channel
from approvals.notifications import destinations
from console.operations import retention
from people.signin.sessions import SINGLE_SIGN_ON
from people.tokens import add_token
from runs import holds
from sayso import ToolError, workflow
from tests.console.routes import evaluation, schedules
from tests.support.forms import Page, browser_of, copy_of
from tests.support.shop import Shop, then_raise
from tests.support.visiting import PASSWORD

POLICIES = """
policies:
  - {name: tiny, tools: [refund], when: args.amount > 0 && args.amount < 2, then: allow, limit: {max: 9, window: 1h}}
  - {name: others, tools: [refund], then: ask, bulk: true}
"""


@pytest.fixture
def walk(engine, cast, site):
    shop = Shop()

    @workflow
    def stumbles(ctx, input):
        with suppress(ToolError):
            ctx.call(shop.get_order, order_id="none")
        ctx.call(shop.get_order, order_id="none either")

    @workflow
    def wonders(ctx, input):
        return ctx.ask("Which colour?")

    engine.load(shop.goodwill, stumbles, wonders, policies=POLICIES)
    done = engine.work(engine.start(shop.goodwill, 1))
    shop.faults = [then_raise]
    for agent, input in [(shop.goodwill, 1), (shop.goodwill, 5), (stumbles, 1), (wonders, 1)]:
        engine.work(engine.start(agent, input))
    engine.digest()
    evaluation.ids(engine, cast, engine.start(shop.goodwill, 6).id)
    schedules.ids(engine, cast, done.id)
    holds.hold(cast.ada, "stumbles")
    destinations.add(cast.ada, Channel.WEBHOOK, f"{site}/healthz")
    retention.set_period(cast.ada, "goodwill", 86400)
    add_token(cast.ada, "rae")
    return Walk(site, [f"/audit/runs/{done.id}/", "/agents/nightly/"])


class Walk:
    """Follows every link as an admin. Nothing that it sends to an address can leave the test's own server."""

    def __init__(self, site, also):
        self.client, self.starts = browser_of("ada"), ["/", *also]
        session = self.client.session
        session["method"] = SINGLE_SIGN_ON  # So that requiring an authenticator app does not shut her out.
        session.save()
        self.typed = {
            "comment": "Hm.", "reason": "No.", "answer": "Blue.", "input": "1", "arg-amount": "3", "period": "7 years",
            "name": "new", "username": "rae", "target": f"{site}/healthz", "text": "policies: []", "sure": "on",
            "oldpassword": PASSWORD, "password1": "another horse", "password2": "another horse", "user": "rae",
        }  # fmt: skip

    def pages(self):
        """One of each kind."""
        seen, queue = set(), deque(self.starts)
        while queue:
            if (kind := _kind_of_link(address := queue.popleft())) is None or kind in seen:
                continue
            seen.add(kind)
            response = self.client.get(address, follow=True)
            if not response.streaming and response["Content-Type"].startswith("text/html"):
                page = Page(response)
                queue += page.links
                yield page

    def forms(self):
        """One of each kind, by its address, its fields and its buttons."""
        found = {}
        for page in self.pages():
            found = {kind_of(form): form for form in page.forms} | found
        behind = [form.send(words, **self.filled(form)) for form in found.values() for words in _bulk_buttons(form)]
        return list(({kind_of(form): form for page in behind for form in Page(page).forms} | found).values())

    def filled(self, form):
        """What a person would type into the form's empty fields for it to be accepted."""
        empty = {name: control for name, control in form.visible.items() if not any(control.values)}
        ticked = {"id": form.controls["id"].choices} if "id" in empty else {}
        return {name: self.typed[name] for name in empty if name in self.typed} | ticked

    @contextmanager
    def trying(self, form):
        """Gives the form in a browser of its own, and afterwards puts the database back as it was."""
        with closing(sqlite3.connect(":memory:")) as saved:
            connection.connection.backup(saved)
            yield replace(form, client=copy_of(form.client))
            saved.backup(connection.connection)


def kind_of(form):
    route = resolve(urlsplit(form.action).path)
    if route.url_name in ("policy_edit", "policy_trial"):  # Their buttons add and remove fields, without end.
        return route.route, any(form.values.get("editing", ()))
    words = [value for name, value in route.kwargs.items() if name in ("change", "channel")]
    buttons = {(name, re.sub(r".*\d.*", "", value)) for _, fields in form.buttons for name, value in fields.items()}
    return route.route, *words, frozenset(form.visible), frozenset(buttons)


def rows():
    return {model: list(model.objects.values()) for model in apps.get_models(include_auto_created=True)}


def _bulk_buttons(form):
    """Each leads to a form that asks for confirmation."""
    return [words for words, _ in form.buttons] if "id" in form.visible else []


def _kind_of_link(address):
    """Each approval and run has its own forms. Of other pages that differ only in a number, one is enough."""
    parts = urlsplit(address)
    if parts.scheme or parts.netloc or parts.path.startswith(("/static/", "/api/")):
        return None
    if re.fullmatch(r"/(approvals|runs|audit/runs)/\w+/", parts.path):
        return parts.path
    return re.sub(r"[^/]*\d[^/]*", "ID", parts.path), "name" in dict(parse_qsl(parts.query))
