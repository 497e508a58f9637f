"""Size, nesting and rate, through the whole ASGI application."""

import asyncio
import json
import tracemalloc

import httpx
import pytest
from django.conf import settings
from django.core.asgi import get_asgi_application
from django.db import connections
from django.test import override_settings

from console import environment, rate_limits
from console.long_polls import LongPolls
from console.request_limits import RequestLimits
from people.roles import COMMAND_LINE
from people.tokens import add_token
from tests.support import databases
from tests.support.api import problem
from tests.support.services import closed_port
from tests.support.shop import Shop

MB = 2**20


@pytest.fixture
def send():
    with override_settings(SAYSO_REQUESTS_PER_MINUTE=3):
        transport = httpx.ASGITransport(RequestLimits(LongPolls(get_asgi_application())))

    def request(path, token=None, method="GET", headers=None, **options):
        sent = {"Authorization": f"Bearer {token}"} if token else {}
        client = httpx.AsyncClient(transport=transport, base_url="http://localhost", headers=sent | (headers or {}))
        return asyncio.run(client.request(method, path, **options))

    return request


def test_a_large_body_is_refused_unread_and_an_endless_one_is_cut_off(engine, send):
    engine.load(Shop().goodwill)
    token, taken = add_token(COMMAND_LINE, "rae"), []

    async def endless():
        while True:
            taken.append(1)
            yield bytes(MB)

    async def in_pieces(body):
        yield body[:MB]
        yield body[MB:]

    largest = json.dumps({"agent": "goodwill", "input": 5}).encode().ljust(5 * MB)
    assert send("/api/v1/runs", token, "POST", content=in_pieces(largest)).status_code == 201
    declared = send("/accounts/login/", None, "POST", {"Content-Length": str(5 * MB + 1)}, content=endless())
    assert (declared.status_code, "at most 5 MB" in declared.text, taken) == (413, True, [])
    tracemalloc.start()
    try:
        assert "5 MB" in problem_of(send("/api/v1/signals", token, "POST", content=endless()), 413)
        assert (len(taken), tracemalloc.get_traced_memory()[1] < 12 * MB) == (6, True)
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("value", "status", "words"),
    [
        (b"[" * 127 + b"]" * 127, 422, "more than 32 levels"),
        (b"[" * 128 + b"]" * 128, 400, "more than 128 levels"),
        (b'{"a":' * 900 + b"1" + b"}" * 900, 400, "more than 128 levels"),
        (b"9" * 5000, 400, "too many digits"),
        (b'"\xff"', 400, "not UTF-8"),
    ],
    ids=["deep input", "deep body", "deeper body", "long number", "not text"],
)
def test_a_body_that_cannot_be_walked_is_refused_with_the_reason(engine, api, value, status, words):
    engine.load(Shop().goodwill)
    assert words in problem(api("rae").post("/runs", b'{"agent": "goodwill", "input": %s}' % value), status)


def test_each_good_caller_has_an_allowance_and_made_up_ones_share_one(signed_in, send):
    rae, cookie = add_token(COMMAND_LINE, "rae"), signed_in("val").cookies[settings.SESSION_COOKIE_NAME]
    val = {"Cookie": f"{cookie.key}={cookie.value}"}
    assert [send("/api/v1/runs", rae).status_code, send("/approvals/", headers=val).status_code] == [200, 200]

    assert [send("/api/v1/runs", f"made-up-{number}").status_code for number in range(2)] == [401, 429]
    assert send("/accounts/login/", headers={"Cookie": f"{cookie.key}=made-up"}).status_code == 429
    assert [send("/api/v1/runs", rae).status_code for _ in range(3)] == [200] * 3
    refused = send("/api/v1/runs", f" {rae}")
    assert "3 requests a minute" in problem_of(refused, 429)
    assert 0 < int(refused.headers["Retry-After"]) <= 20
    assert [send("/approvals/", headers=val).status_code, send("/healthz").status_code] == [200, 200]
    assert send("/static/console/sayso.css").status_code == 200  # The page that refuses needs it.


def test_long_headers_are_refused_even_if_they_arrive_in_one_piece(send):
    assert "64 kB" in problem_of(send("/api/v1/runs?" + "q" * 33_000, headers={"X-Long": "x" * 33_000}), 400)


def test_an_allowance_comes_back_with_time_and_old_callers_are_forgotten(monkeypatch):
    now = [0]
    counter = rate_limits.RateLimiter(2, lambda: now[0])

    def admit(address="127.0.0.1"):
        return counter.admit({"path": "/", "headers": [], "client": (address, 1)})

    assert [admit() for _ in range(4)] == [0, 0, 30, 30]
    now[0] = 3600
    assert [admit() for _ in range(3)] == [0, 0, 30]
    assert [admit(f"fd00::{number}") for number in range(3)] == [0, 0, 30]
    monkeypatch.setattr(rate_limits, "MAX_CALLERS", 2)
    assert [admit("127.0.0.2"), admit("127.0.0.3"), admit()] == [0, 0, 0]
    assert rate_limits.RateLimiter(0).admit({}) == 0


def test_with_postgresql_down_a_request_does_not_wait_for_the_pool(send):
    with closed_port() as port:
        database = environment.postgresql(f"postgresql://sayso@127.0.0.1:{port}/sayso", 60)
        database["OPTIONS"]["pool"]["timeout"] = 3600
        databases.use(database)
        connections["default"].pool.open()
        try:
            assert send("/readyz").json()["detail"] == "The database does not answer."
            assert "cannot reach its database" in problem_of(send("/api/v1/runs", "any"), 503)
            page = send("/approvals/", headers={"Cookie": f"{settings.SESSION_COOKIE_NAME}={'a' * 32}"})
            assert (page.status_code, "cannot reach its database" in page.text) == (503, True)
        finally:
            databases.use(environment.sqlite(":memory:"))


def problem_of(response, status):
    assert (response.status_code, response.headers["Content-Type"]) == (status, "application/problem+json")
    return response.json()["detail"]
