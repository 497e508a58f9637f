"""Asking for a chat token, and how long and on whose authority it works."""

from datetime import datetime

import pytest

from console.operations import erasure, retention
from people import accounts, tokens
from people.models import Token
from people.roles import COMMAND_LINE
from runs import clock
from runs.chat.tokens import REQUESTS_PER_MINUTE
from runs.chat_api import MAX_STREAMS
from runs.models import ChatToken, Run
from tests.support.api import Api, Customer, problem
from tests.support.engine import history, together

pytestmark = pytest.mark.usefixtures("greeter")


def test_it_lasts_an_hour_by_default(api):
    issued = api("rae").post("/chat-tokens", {"agent": "support"}).json()
    assert issued.keys() == {"token", "expires_at"}
    assert (datetime.fromisoformat(issued["expires_at"]) - clock.now()).total_seconds() == pytest.approx(3600, abs=60)


def test_it_does_not_claim_to_outlast_its_issuer(api):
    server = api("rae")
    Token.objects.update(expires_at=(soon := clock.after(60).replace(microsecond=0)))
    assert datetime.fromisoformat(server.post("/chat-tokens", {"agent": "support"}).json()["expires_at"]) == soon


@pytest.mark.parametrize(
    ("terms", "said"),
    [
        ({"agent": "suport"}, "support"),
        ({"seconds": 0}, "seconds"),
        ({"seconds": 86_401}, "seconds"),
        ({"labels": {"1": "x"}}, "must start with a letter"),
        ({"context": {"notes": "x" * 70_000}}, "64 kB"),
        ({"budget": {"turn": 3}}, "budget.turn"),
        ({"budget": {"tokens": 0}}, "budget.tokens"),
        ({"continues": ""}, "continues"),
    ],
)
def test_bad_terms_are_refused_with_the_cause(api, terms, said):
    assert said in problem(api("rae").post("/chat-tokens", {"agent": "support"} | terms), 422)
    assert not ChatToken.objects.exists()


def test_an_issuer_that_is_limited_to_other_agents_gets_none(api):
    problem(api("rae", agents=["payroll"]).post("/chat-tokens", {"agent": "support"}), 403)


def test_neither_the_token_nor_its_context_is_stored_in_clear(api):
    customer = Customer(api("rae"), context={"customer": "Ana Ruiz"})
    stored = repr(
        [bytes(each) if isinstance(each, memoryview) else each for each in ChatToken.objects.values_list()[0]]
    )
    assert "Ana Ruiz" not in stored
    assert customer.token[-20:] not in stored


def test_it_expires(api, move_clock):
    customer = Customer(api("rae"), seconds=60)
    run = customer.say()
    move_clock(seconds=61)
    assert "has expired" in problem(customer.get(f"/runs/{run}"), 401)


def test_a_made_up_one_is_refused():
    assert Api("sayso_chat_" + "0" * 48).get("/runs")["WWW-Authenticate"] == "Bearer"


@pytest.mark.parametrize(
    "loss",
    [
        lambda: tokens.revoke_token(COMMAND_LINE, Token.objects.get().prefix),
        lambda: Token.objects.update(expires_at=clock.after(-1)),
        lambda: accounts.set_active(COMMAND_LINE, "rae", active=False),
        lambda: accounts.set_user(COMMAND_LINE, "rae", roles=["viewer"], groups=[]),
    ],
    ids=["revoked", "expired", "disabled", "no requester"],
)
def test_it_ends_with_its_issuers_right(api, loss):
    customer = Customer(api("rae"))
    run = customer.say()
    loss()
    problem(customer.get(f"/runs/{run}"), 401)
    problem(customer.attempt(), 401)


@pytest.fixture
def stream_of(request, open_stream):
    """The server starts at the first stream, since it refuses the test client's host."""

    def open_for(customer):
        url = f"{request.getfixturevalue('web').url}/api/v1/runs/{customer.last}/stream"
        return open_stream(url, {"Authorization": f"Bearer {customer.token}"})

    return open_for


@pytest.mark.parametrize("loss", ["expiry", "revocation"])
def test_an_open_stream_ends_with_it(api, engine, refunder, stream_of, move_clock, loss):
    customer = Customer(api("rae"), seconds=60)
    customer.say()
    engine.work()
    (stream := stream_of(customer)).until("waiting")
    if loss == "expiry":
        move_clock(seconds=61)
    else:
        tokens.revoke_token(COMMAND_LINE, ChatToken.objects.get().issuer.prefix)
    engine.decide("fay", "approve")
    engine.work()
    assert list(stream) == []


def test_it_may_have_only_a_few_streams_open(api, stream_of):
    server = api("rae")
    noisy, quiet = Customer(server), Customer(server)
    noisy.say()
    quiet.say()
    statuses = [stream_of(each).response.status for each in (*[noisy] * (MAX_STREAMS + 1), quiet)]
    assert statuses == [*[200] * MAX_STREAMS, 429, 200]


def test_a_renewed_token_goes_on_with_the_conversation(api, engine, move_clock):
    server = api("rae")
    first = Customer(server, context={"customer": "ana"}, labels={"site": "shop"}).say("One.")
    engine.work()
    move_clock(hours=2)
    renewed = Customer(server, context={"customer": "ana"}, continues=first)
    second = Run.objects.get(id=renewed.say("Two."))
    assert [turn["input"] for turn in renewed.items("/runs")] == ["Two.", "One."]
    assert (history(second).created.data["context"], second.labels) == ({"customer": "ana"}, {"site": "shop"})


@pytest.mark.parametrize(
    ("issuer", "terms"),
    [
        ("rae", {"context": {"customer": "ben"}}),
        ("rae", {"context": {}}),
        ("rae", {}),
        ("rae", {"agent": "payroll", "context": {"customer": "ana"}}),
        ("max", {"context": {"customer": "ana"}}),
        ("ada", {"context": {"customer": "ana"}}),
    ],
    ids=["another context", "an empty context", "no context", "another agent", "another requester", "an admin"],
)
def test_only_the_issuers_own_conversation_is_renewed(api, issuer, terms):
    run = Customer(api("rae"), context={"customer": "ana"}).say()
    response = api(issuer).post("/chat-tokens", {"agent": "support", "continues": run} | terms)
    assert problem(response, 422).startswith("continues")


def test_each_has_a_rate_of_its_own(api, move_clock):
    server = api("rae")
    noisy, quiet = Customer(server), Customer(server)
    noisy.get("/runs")
    ChatToken.objects.filter(requests=1).update(requests=REQUESTS_PER_MINUTE - 1)
    assert noisy.get("/runs").status_code == 200
    refused = noisy.get("/runs")
    assert "120 requests a minute" in problem(refused, 429)
    assert 0 < int(refused["Retry-After"]) <= 60
    assert (quiet.get("/runs").status_code, server.get("/runs").status_code) == (200, 200)
    move_clock(seconds=60)
    assert noisy.get("/runs").status_code == 200


@pytest.mark.both_databases
def test_requests_at_once_do_not_pass_the_rate(api):
    customer = Customer(api("rae"))
    ChatToken.objects.update(requests=REQUESTS_PER_MINUTE - 2, minute_end=clock.after(600))
    answers = together(*[lambda: Api(customer.token).get("/runs").status_code] * 5)
    assert sorted(answers) == [200, 200, 429, 429, 429]


def test_expired_ones_are_cleaned_up(api, move_clock):
    server = api("rae")
    Customer(server, seconds=60)
    kept = Customer(server, seconds=600)
    move_clock(seconds=61)
    assert retention.clean()["chat tokens"] == 1
    assert kept.get("/runs").status_code == 200


def test_it_is_erased_with_its_conversation(api, engine, cast):
    server = api("rae")
    customer, other = Customer(server), Customer(server)
    run, _ = customer.say(), other.say()
    engine.work()
    erasure.erase(cast.ada, run)
    assert ChatToken.objects.get().conversation == other.last
    problem(customer.get("/runs"), 401)
    problem(server.post("/chat-tokens", {"agent": "support", "continues": run}), 410)
