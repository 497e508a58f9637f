"""One team puts a marker in everything, and a member of another follows every link and tries every route."""

import html
import io
import re
import zipfile
from functools import partial
from itertools import product
from types import SimpleNamespace
from urllib.parse import parse_qsl, urljoin, urlsplit

import pytest
from asgiref.sync import async_to_sync
from django.test import Client
from django.urls import Resolver404, URLResolver, get_resolver, resolve

from approvals.gate import BACKENDS
from approvals.models import Destination
from people.accounts import add_user
from people.models import User
from people.roles import COMMAND_LINE
from people.tokens import add_token
from runs.schedules import publishing
from sayso import workflow
from tests.support.marked_team import ROLES, MarkedTeam, helper, shared
from tests.support.pages import text_of

MARKER = re.compile(r"zulumark[a-z]+", re.IGNORECASE)
PLAIN = {"number": ["2"], "seq": ["1"], "field": ["input"], "passkey": ["1"], "token": ["a"], "change": ["disable"]}
FIGURES = ["/", "/agents/", "/agents/helper/", "/tools/", "/tools/shared/", "/workers/", "/runs/"]
FIGURES += ["/approvals/", "/approvals/grants/", "/approvals/delayed-calls/", "/evaluation/", "/evaluation/production/"]


def routes(patterns=None, prefix=""):
    for each in get_resolver().url_patterns if patterns is None else patterns:
        route = prefix + str(each.pattern)
        yield from routes(each.url_patterns, route) if isinstance(each, URLResolver) else [route]


def addresses(route, ids):
    """The route with each of the ids that fit it. A parameter of an unknown kind gets one of every kind."""

    def choices(before, kind, name):
        if name == "id":  # It is of whatever the route begins with.
            name = before.removeprefix("api/v1/").partition("/")[0].removesuffix("s")
        if before.startswith("api/v1/groups/"):
            return ["billing" if name == "name" else "zulumarkmember"]
        if before.startswith("policies/versions/"):
            return ["1"]
        if name in ("which", "sha256"):
            return ["1"] if kind == "int" else ids["file"]
        return (PLAIN | ids).get(name.removesuffix("_id")) or [made[0] for made in ids.values()]

    places = re.finditer(r"<(?:(\w+):)?(\w+)>", route)
    for values in product(*(choices(route[: each.start()], *each.groups()) for each in places)):
        yield "/" + re.sub("<.*?>", "{}", route).format(*values)


def every_address(ids):
    """Every route. Those about people, groups and destinations get the marked team's."""
    member = User.objects.get(username__startswith="zulumark")
    of_team = {"user": [member.pk], "group": [member.groups.get().pk], "prefix": [member.tokens.first().prefix]}
    of_team["destination"] = [Destination.objects.get(audience="team:billing").id]
    return [each for route in dict.fromkeys(routes()) for each in addresses(route, of_team | ids)]


def route_of(address):
    try:
        return resolve(urlsplit(address).path).route
    except Resolver404:
        return None


def kind_of(address):
    """Links are of one kind if they differ only in ids, in their parameters' values or in how they filter runs."""
    parts = urlsplit(address)
    path = re.sub(r"\b[0-9a-z]{20}\b", "", parts.path)
    return path, frozenset(() if path == "/runs/" else dict(parse_qsl(parts.query)).keys() - {"period"})


class Visitor:
    """Has a session and a token. `found` says where they were first shown each marker."""

    def __init__(self, user):
        self.client = Client(headers={"Authorization": f"Bearer {add_token(COMMAND_LINE, user.username)}"})
        self._sign_in = partial(self.client.force_login, user)
        self._sign_in()
        self.found, self._secrets, self._kinds, self._not_allowed = {}, [], set(), set()

    def keep_from(self, ids):
        """Count these ids as markers too."""
        self._secrets = [each for kind, made in ids.items() if kind != "name" for each in made]

    def send(self, method, address, body=None):
        if (way := (method, route_of(address))) in self._not_allowed:
            return ""
        as_json = {"content_type": "application/json"} if address.startswith("/api/") and method != "get" else {}
        response = getattr(self.client, method)(address, body or {}, **as_json)
        assert response.status_code < 500, address
        if address == "/accounts/logout/":
            self._sign_in()
        if response.status_code == 405:
            self._not_allowed.add(way)
        text, sent = f"{response.headers} {body_of(response)}", f"{address} {body}"
        shown = {each.lower() for each in MARKER.findall(text)} - set(MARKER.findall(sent))
        if response.status_code < 300:  # A stream's body is not read, and it is too much that it opens.
            shown |= set(self._secrets) & set(urlsplit(address).path.split("/"))
        for each in shown | {each for each in self._secrets if each in text and each not in sent}:
            self.found.setdefault(each, f"{method} {address}")
        return text

    def crawl(self, starts, until=None):
        """Get these addresses, and one link of each kind that they lead to. Stop on finding all of `until`."""
        left = list(dict.fromkeys(starts))
        self._kinds.update(map(kind_of, left))
        for address in left:
            if until and until <= set(self.found):
                break
            for link in re.findall(r'(?:href|hx-get|src)="([/?][^"#]*)', self.send("get", address)):
                if (kind := kind_of(link := urljoin(address, html.unescape(link)))) not in self._kinds:
                    self._kinds.add(kind)
                    left.append(link)

    def figures(self, addresses=FIGURES):
        """What the pages of sums and lists say, without the times, which move by themselves."""
        said = {address: self.client.get(address).text.split("<main")[1] for address in addresses}
        said = {address: text_of(re.sub(r"<time.*?</time>", "", page)) for address, page in said.items()}
        metrics = self.client.get("/metrics").text.splitlines()
        return said | {"/metrics": [line for line in metrics if "_seconds{" not in line and "_seconds " not in line]}


def body_of(response):
    if response.get("Content-Type") == "text/event-stream":
        return ""

    async def read():
        return b"".join([chunk async for chunk in response])

    content = async_to_sync(read)() if getattr(response, "is_async", False) else response.getvalue()
    if content.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            content = b" ".join(name.encode() + b" " + archive.read(name) for name in archive.namelist())
    return content.decode(errors="replace")


@workflow(team="support")
def desk(ctx, input):
    return [ctx.call(shared, text=input), ctx.delegate(helper, input)]


@pytest.fixture
def world(engine):
    """Billing's agents are loaded and have yet to work. Support has made a run of its own."""
    billing = MarkedTeam("billing", "zulumark")
    engine.load(billing.agent, billing.flow, helper, desk, policies=f"policies: [{', '.join(billing.policies)}]")
    flow = billing.flow
    publishing.publish(flow.name, engine.worker.catalog.versions[flow.name], flow.schedules, BACKENDS.notifier)
    outsider = Visitor(add_user(COMMAND_LINE, "sam", roles=ROLES, groups=["support"]))
    own = outsider.client.post("/api/v1/runs", {"agent": "desk", "input": "Hi."}, content_type="application/json")
    engine.work()
    engine.digest()
    return SimpleNamespace(billing=billing, outsider=outsider, own_run=own.json()["id"])


def try_everything(visitor, ids, own_run):
    """Get every page and route with both teams' ids, filter by the other team's, and then post to every route."""
    both = ids | {"run": [*ids["run"], own_run], "name": [*ids["name"], "helper", "shared"]}
    agent, run, near_misses = ids["name"][0], ids["run"][0], [name + "s" for name in ids["name"][:2]]
    filtered = [
        f"{page}?agent={agent}" for page in ("/", "/runs/", "/evaluation/", "/api/v1/schedules", "/api/v1/approvals")
    ]
    filtered += [f"{page}?run={run}" for page in ("/approvals/delayed-calls/", "/api/v1/delayed-calls")]
    filtered += [f"{page}?q=zulumarkargument" for page in ("/search/", "/api/v1/runs")]
    filtered += [f"/?agent={agent}s", f"/runs/?parent={run}", f"/runs/new/?continues={run}", f"/search/?q={run}"]
    filtered += [f"/approvals/?batch={ids['batch'][0]}", f"/runs/{own_run}/compare/?with={run}"]
    visitor.crawl(["/metrics", "/approvals/?show=closed", *every_address(both), *filtered])
    for address in every_address(ids | {"name": ids["name"] + near_misses}):
        visitor.send("post", address)
    visitor.send("delete", f"/api/v1/grants/{ids['grant'][0]}")
    for name in (agent, f"{agent}s"):
        for address in ("/runs/new/", "/api/v1/runs", "/api/v1/chat-tokens", "/api/v1/signals"):
            more = {"key": "k"} if "signals" in address else {} if "tokens" in address else {"input": "1"}
            visitor.send("post", address, {"agent": name, **more})
    visitor.send("post", "/runs/bulk/", {"action": "pause", "id": ids["run"]})
    visitor.send("post", "/api/v1/runs/bulk", {"action": "pause", "ids": ids["run"]})
    visitor.send("post", "/approvals/together/", {"decision": "reject", "id": ids["approval"]})
    visitor.send("post", "/api/v1/approvals/decisions", {"decision": "reject", "ids": ids["approval"]})


def test_an_outsider_is_shown_no_marker_and_no_change_though_a_member_is_shown_them_all(world, engine, sized):
    outsider, member = world.outsider, Visitor(world.billing.member)
    before, members_before = outsider.figures(), member.figures(["/tools/shared/", "/agents/helper/"])
    ids = world.billing.work(engine)
    after, members_after = outsider.figures(), member.figures(["/tools/shared/", "/agents/helper/"])
    outsider.keep_from(ids)
    try_everything(outsider, {kind: made[: sized(2, full=None)] for kind, made in ids.items()}, world.own_run)

    assert outsider.found == {}
    # The worker that the teams share says that it has a problem, and not which.
    after["/workers/"] = re.sub(" Its tools may be out of date It also serves .*?why.", "", after["/workers/"])
    assert after == before

    # The same eyes can see: these show that neither check above is blind.
    assert [address for address, said in members_after.items() if said == members_before[address]] == []
    member.crawl([*FIGURES, *every_address(ids)], until=world.billing.made)
    assert world.billing.made - set(member.found) == set()


@pytest.mark.full
@pytest.mark.parametrize("role", ROLES)
def test_nor_is_an_outsider_with_any_one_role(world, engine, role):
    visitor = Visitor(add_user(COMMAND_LINE, "solo", roles=[role], groups=["support"]))
    visitor.keep_from(ids := world.billing.work(engine))
    try_everything(visitor, ids, world.own_run)
    assert visitor.found == {}
