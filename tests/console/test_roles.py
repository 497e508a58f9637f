"""Every route against every role."""

import re

import pytest
from django.test import Client
from django.urls import URLResolver, get_resolver

from approvals import drafts
from approvals.deciding import Answer, decide
from approvals.models import Channel
from approvals.notifications import destinations
from people.accounts import add_user
from people.models import User
from people.roles import COMMAND_LINE, Role
from people.tokens import add_token
from sayso import File, Preview, tool, workflow
from tests.support.api import Api

ANYONE = "requester viewer approver operator admin none"
SEES_ALL = "viewer approver operator admin"
DECIDES = "approver admin"
OPERATES = "operator admin"
STARTS = "requester admin"
ADMIN = "admin"

# The run belongs to someone else, and has asked for an approval that any approver may decide.
ROUTES = [
    ("get", "/", None, ANYONE),
    ("get", "/approvals/", None, ANYONE),
    ("post", "/approvals/together/", {"id": "{approval}", "decision": "reject", "confirmed": "1"}, DECIDES),
    ("get", "/approvals/{approval}/", None, SEES_ALL),
    ("post", "/approvals/{approval}/", {"decision": "approve"}, DECIDES),
    ("post", "/approvals/{approval}/", {"comment": "Hm."}, "approver operator admin"),
    ("post", "/approvals/{outcome}/", {"decision": "happened"}, OPERATES),
    ("get", "/approvals/{approval}/files/1/", None, SEES_ALL),
    ("post", "/approvals/{approval}/edit/", {"arg-amount": "2"}, DECIDES),
    ("get", "/approvals/{approval}/edit/{draft}/", None, DECIDES),
    ("post", "/approvals/{approval}/review/{draft}/", {}, DECIDES),
    ("get", "/runs/", None, ANYONE),
    ("post", "/runs/new/", {"agent": "payer", "input": "1"}, STARTS),
    ("get", "/runs/{run}/", None, SEES_ALL),
    *[("post", "/runs/{run}/", {"action": action}, OPERATES) for action in ("pause", "resume", "cancel")],
    ("get", "/audit/", None, ADMIN),
    *[("get", f"/policies/{page}", None, ADMIN) for page in ("", "edit/", "import/", "export/", "try/", "health/")],
    *[("get", f"/policies/{page}", None, ADMIN) for page in ("suggestions/", "versions/", "versions/1/")],
    ("get", "/policies/versions/1/export/", None, ADMIN),
    *[("post", f"/policies/{action}/", {}, ADMIN) for action in ("edit", "check", "move", "review", "import")],
    *[("get", f"/policies/{page}", None, ADMIN) for page in ("remove/?name=ask", "versions/1/restore/")],
    ("get", "/notifications/", None, ADMIN),
    ("get", "/notifications/mine/", None, ANYONE),
    *[("post", f"/notifications/add/{channel}/", {}, ADMIN) for channel in ("mail", "chat", "webhook")],
    ("get", "/notifications/{destination}/", None, ADMIN),
    *[("post", f"/notifications/{{destination}}/{act}/", {}, ADMIN) for act in ("test", "switch", "retry", "remove")],
    ("post", "/api/v1/runs", {"agent": "payer", "input": 1}, STARTS),
    ("get", "/api/v1/runs", None, ANYONE),
    *[("get", f"/api/v1/runs/{{run}}{part}", None, SEES_ALL) for part in ("", "/steps", "/events")],
    *[("post", f"/api/v1/runs/{{run}}/{action}", None, OPERATES) for action in ("pause", "resume", "cancel")],
    ("get", "/api/v1/approvals", None, ANYONE),
    ("get", "/api/v1/approvals/{approval}", None, SEES_ALL),
    ("post", "/api/v1/approvals/{approval}/decisions", {"decision": "approve"}, DECIDES),
    ("post", "/api/v1/approvals/{outcome}/decisions", {"decision": "happened"}, OPERATES),
    ("post", "/api/v1/approvals/{approval}/comments", {"text": "Hm."}, "approver operator admin"),
    ("post", "/api/v1/approvals/decisions", {"ids": ["{approval}"], "decision": "reject"}, DECIDES),
    *[("get", f"/api/v1/groups{name}", None, ADMIN) for name in ("", "/finance")],
    ("put", "/api/v1/groups/finance/members", {"members": []}, ADMIN),
    *[(method, "/api/v1/groups/finance/members/abe", None, ADMIN) for method in ("put", "delete")],
]
WITHOUT_A_ROLE = re.compile(r"accounts/|api/v1/(openapi\.json)?$")


@tool
def pay(amount: int):
    raise ConnectionError


pay.preview(lambda: Preview("Pay", attachments=[File("a.txt", b"a")]))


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

    return fresh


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
    for method, path, body, allowed in ROUTES:
        ids = world(user.as_actor())
        status = send(method, filled(path, ids), filled(body, ids), client, api).status_code
        if (status in (403, 404)) == (role in allowed.split()) or status in (401, 405) or status >= 500:
            wrong.append((method, path, body, status))
    assert wrong == []


def test_nobody_reaches_any_route_unsigned(world, cast):
    ids = world(cast.abe)
    for method, path, body, _ in ROUTES:
        response = send(method, filled(path, ids), filled(body, ids), Client(), Api("wrong"))
        assert response.status_code == 401 or response.url.startswith("/accounts/login/"), path


def test_the_table_leaves_out_no_route():
    def routes(patterns, prefix=""):
        for each in patterns:
            route = prefix + str(each.pattern)
            yield from routes(each.url_patterns, route) if isinstance(each, URLResolver) else [route]

    resolver, ids = get_resolver(), dict.fromkeys(("run", "approval", "outcome", "draft", "destination"), "x")
    covered = {resolver.resolve(filled(path, ids).partition("?")[0]).route for _, path, _, _ in ROUTES}
    assert {route for route in routes(resolver.url_patterns) if not WITHOUT_A_ROLE.match(route)} == covered
