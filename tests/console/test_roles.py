"""Every route against every role."""

import re
from functools import partial
from importlib import import_module
from pkgutil import iter_modules

import pytest
from django.test import Client
from django.urls import URLResolver, get_resolver

from approvals.answering import drafts
from approvals.answering.deciding import Answer, decide
from approvals.models import Channel, Draft, Grant
from approvals.notifications import destinations
from evaluation.models import RunScore
from people import teams
from people.accounts import add_user
from people.models import User
from people.roles import COMMAND_LINE, Role
from people.tokens import add_token
from runs.ids import is_id
from runs.models import ChatToken, Event, Hold, PublishedAgent, PublishedSchedule, PublishedTool, Run, Signal
from sayso import File, Preview, tool, workflow
from tests.console import routes
from tests.console.routes import ANYONE
from tests.support.api import Api, Customer

AREAS = [import_module(each.name) for each in iter_modules(routes.__path__, f"{routes.__name__}.")]
# The run belongs to someone else, and has asked for an approval that any approver may decide.
ROUTES = [(*route, area) for area in AREAS for route in area.ROUTES]
WITHOUT_A_ROLE = re.compile(r"accounts/|slack/interactions$|api/v1/(openapi\.json)?$|.*/drafts/stream$|live/stream$")


@tool
def pay(amount: int):
    raise ConnectionError


pay.preview(lambda: Preview("Pay", diff={"a": (None, "a")}, attachments=[File("a.txt", b"a")]))


@workflow
def payer(ctx, input):
    ctx.call(pay, amount=input)


class World:
    """What the rows ask about. Each thing is made when a row first needs it, and again once a row has changed it."""

    def __init__(self, engine, cast, site):
        self.engine, self.cast, self.site, self._made = engine, cast, site, {}
        engine.run(payer, 1, policies="policies: [{name: ask, then: ask}]")
        decide(cast.abe, engine.pending()[0].approval.id, Answer("approve"))
        engine.work()
        self._lasting = {"outcome": engine.pending()[0].approval.id, "file": File("a.txt", b"a").sha256}

    def ids(self, actor, area, *row):
        """Return the ids that a row's path and body name."""
        named, found = names_in(row), dict(self._lasting)
        if hasattr(area, "ids"):
            found |= self._once(area, lambda: area.ids(self.engine, self.cast, self._run().id))
        if named & {"run", "approval"}:
            found |= {"run": self._run().id, "approval": self._approval().id}
        if "draft" in named:
            editor = actor if actor.has(Role.APPROVER) else self.cast.abe
            found["draft"] = self._once("draft", lambda: drafts.propose(editor, self._approval(), {"amount": 3}, "")).id
        if "destination" in named:
            hook = partial(destinations.add, self.cast.ada, Channel.WEBHOOK, f"{self.site}/healthz")
            found["destination"] = self._once("destination", hook)[0].id
        return found

    def forget_changed(self, area, *row):
        """Call this after a row's request has gone through."""
        named = names_in(row)
        if named & {"run", "approval"} and Run.objects.get(id=self._run().id).head_seq != self._run().head_seq:
            self._made.clear()
        for each in [*named, *[area] * bool(named & set(self._made.get(area, ())))]:
            self._made.pop(each, None)

    def _run(self):
        return self._once("waiting run", lambda: self.engine.work(self.engine.start(payer, 1)))

    def _approval(self):
        return self._once("its approval", lambda: self.engine.pending(self._run())[0].approval)

    def _once(self, key, make):
        if key not in self._made:
            self._made[key] = make()
        return self._made[key]


def names_in(row):
    return set(re.findall(r"{(\w+)}", str(row)))


@pytest.fixture
def world(engine, cast, site):
    return World(engine, cast, site)


def filled(value, ids):
    if isinstance(value, dict):
        return {key: filled(item, ids) for key, item in value.items()}
    if isinstance(value, list):
        return [filled(item, ids) for item in value]
    return value.format(**ids) if isinstance(value, str) else value


def send(method, path, body, client, api):
    if path.startswith("/api/"):
        return api.send(method, path.removeprefix("/api/v1"), body)
    return getattr(client, method)(path, body)


@pytest.mark.parametrize("role", ANYONE.split())
def test_each_role_reaches_exactly_its_routes(world, role):
    actor = add_user(COMMAND_LINE, "visitor", roles=[] if role == "none" else [role]).as_actor()
    client, api, wrong = Client(), Api(add_token(COMMAND_LINE, "visitor")), []
    client.force_login(User.objects.get(username="visitor"))
    for method, path, body, allowed, area in ROUTES:
        ids = world.ids(actor, area, path, body)
        response = send(method, filled(path, ids), filled(body, ids), client, api)
        assert "no-store" in response["Cache-Control"], f"A device could keep the answer of {path}."
        status = response.status_code
        if (status in (403, 404)) == (role in allowed.split()) or status in (401, 405) or status >= 500:
            wrong.append((method, path, body, status))
        if method != "get" and status < 400:
            world.forget_changed(area, path, body)
    assert wrong == []


def state_of_teams_things():
    counted = (Run, Event, Signal, Hold, ChatToken, Draft)
    listed = (PublishedSchedule, Grant, RunScore, PublishedTool)
    return [model.objects.count() for model in counted], [list(model.objects.values()) for model in listed]


def test_no_route_lets_anyone_outside_a_team_find_or_change_its_things(world, cast, engine):
    """Every route is held to this as soon as it is in the table."""
    asked = [(method, path, body, world.ids(cast.abe, area, path, body)) for method, path, body, _, area in ROUTES]
    engine.digest()
    for agent in PublishedAgent.objects.all():
        teams.assign(COMMAND_LINE, agent.name, "finance")
    PublishedAgent.objects.filter(name="spare").update(tools=["spare"])
    roles, before = ["requester", "viewer", "approver", "operator"], state_of_teams_things()
    ids_of_runs = re.compile("|".join(Run.objects.values_list("id", flat=True)))

    def sender(name, roles):
        client = Client()
        client.force_login(add_user(COMMAND_LINE, name, roles=roles, groups=["managers"]))
        return partial(send, client=client, api=Api(add_token(COMMAND_LINE, name)))

    outsider, auditor, wrong = sender("outsider", roles), sender("auditor", [*roles, "auditor"]), []
    for method, path, body, ids in asked:
        request = (method, filled(path, ids), filled(body, ids))
        response = outsider(*request)
        status, shown = response.status_code, "" if response.streaming else response.text
        if status >= 500 or any(each not in str(request) for each in ids_of_runs.findall(shown)):
            wrong.append(("shows", *request))
        if request != (method, path, body):
            unknown = {name: "0" * 20 if is_id(str(value)) else value for name, value in ids.items()}
            is_open = method == "get" and request[1] != path and status not in (403, 404)
            if is_open or outsider(method, filled(path, unknown), filled(body, unknown)).status_code != status:
                wrong.append(("confirms", status, *request))
        if method != "get":  # An auditor sees it all, but their other roles end at their own teams.
            auditor(*request)
            if before != (before := state_of_teams_things()):
                wrong.append(("changes", *request))
    assert wrong == []


def test_nobody_reaches_any_route_unsigned(world, cast):
    for method, path, body, _, area in ROUTES:
        ids = world.ids(cast.abe, area, path, body)
        response = send(method, filled(path, ids), filled(body, ids), Client(), Api("wrong"))
        assert response.status_code == 401 or response.url.startswith("/accounts/login/"), path


FOR_CHAT_TOKENS = {
    ("post", "/api/v1/runs"),
    ("get", "/api/v1/runs"),
    ("get", "/api/v1/runs/{run}"),
    ("get", "/api/v1/runs/{run}/stream"),
    ("post", "/api/v1/runs/{run}/cancel"),
    ("post", "/api/v1/agents/payer/ag-ui"),
}


def test_a_chat_token_reaches_only_its_few_routes_even_for_its_own_run_and_from_an_admin(world, cast, engine):
    customer, reached = Customer(Api(add_token(COMMAND_LINE, "ada")), "payer"), set()
    own = engine.work(Run.objects.get(id=customer.say(1)))
    own_ids = {"run": own.id, "approval": engine.pending(own)[0].approval.id}
    for method, path, body, _, area in ROUTES:
        ids = world.ids(cast.abe, area, path, body) | own_ids
        response = send(method, filled(path, ids), filled(body, ids), customer.client, customer)
        if response.status_code not in (403, 405) and not getattr(response, "url", "").startswith("/accounts/login/"):
            reached.add((method, path))
    assert reached == FOR_CHAT_TOKENS


def test_the_table_leaves_out_no_route():
    def all_of(patterns, prefix=""):
        for each in patterns:
            route = prefix + str(each.pattern)
            yield from all_of(each.url_patterns, route) if isinstance(each, URLResolver) else [route]

    resolver = get_resolver()
    covered = {resolver.resolve(re.sub(r"{\w+}", "1", path).partition("?")[0]).route for _, path, *_ in ROUTES}
    assert {route for route in all_of(resolver.url_patterns) if not WITHOUT_A_ROLE.match(route)} == covered
