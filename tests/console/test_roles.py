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
WITHOUT_A_ROLE = re.compile(r"accounts/|slack/interactions$|api/v1/(openapi\.json)?$|.*/drafts/stream$")


@tool
def pay(amount: int):
    raise ConnectionError


pay.preview(lambda: Preview("Pay", diff={"a": (None, "a")}, attachments=[File("a.txt", b"a")]))


@workflow
def payer(ctx, input):
    ctx.call(pay, amount=input)


@pytest.fixture
def world(engine, cast, site):
    engine.run(payer, 1, policies="policies: [{name: ask, then: ask}]")
    decide(cast.abe, engine.pending()[0].approval.id, Answer("approve"))
    engine.work()
    outcome = engine.pending()[0].approval.id

    def fresh(actor):
        run = engine.work(engine.start(payer, 1))
        approval = engine.pending(run)[0].approval
        hook = destinations.add(cast.ada, Channel.WEBHOOK, f"{site}/healthz")[0]
        draft = drafts.propose(actor if actor.has(Role.APPROVER) else cast.abe, approval, {"amount": 3}, "")
        return {"run": run.id, "approval": approval.id, "outcome": outcome, "draft": draft.id, "destination": hook.id}

    made = {}

    def ids_for(actor, area):
        """A request that changed one of these things is followed by fresh ones to ask about."""
        if "ids" not in made:
            made["ids"] = fresh(actor)
        if area not in made:
            made[area] = area.ids(engine, cast, made["ids"]["run"]) if hasattr(area, "ids") else {}
        return made["ids"] | made[area] | {"file": File("a.txt", b"a").sha256}

    ids_for.renew = made.clear
    return ids_for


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
    user = add_user(COMMAND_LINE, "visitor", roles=[] if role == "none" else [role])
    client, api, wrong = Client(), Api(add_token(COMMAND_LINE, "visitor")), []
    client.force_login(User.objects.get(username="visitor"))
    for method, path, body, allowed, area in ROUTES:
        ids = world(user.as_actor(), area)
        response = send(method, filled(path, ids), filled(body, ids), client, api)
        assert "no-store" in response["Cache-Control"], f"A device could keep the answer of {path}."
        status = response.status_code
        if (status in (403, 404)) == (role in allowed.split()) or status in (401, 405) or status >= 500:
            wrong.append((method, path, body, status))
        if method != "get" and status < 400 and filled([path, body], ids) != [path, body]:
            world.renew()
    assert wrong == []


def state_of_teams_things():
    counted = (Run, Event, Signal, Hold, ChatToken, Draft)
    listed = (PublishedSchedule, Grant, RunScore, PublishedTool)
    return [model.objects.count() for model in counted], [list(model.objects.values()) for model in listed]


def test_no_route_lets_anyone_outside_a_team_find_or_change_its_things(world, cast, engine):
    """Every route is held to this as soon as it is in the table."""
    asked = [(method, path, body, world(cast.abe, area)) for method, path, body, _, area in ROUTES]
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
        ids = world(cast.abe, area)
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
        ids = world(cast.abe, area) | own_ids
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
