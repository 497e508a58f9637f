"""A chat token across origins, through the whole ASGI application."""

import asyncio
import runpy

import httpx
import pytest
from django.conf import settings

from console import asgi
from console.cors import Cors
from console.request_limits import RequestLimits
from people.roles import COMMAND_LINE
from people.tokens import add_token
from runs import clock
from runs.chat.tokens import REQUESTS_PER_MINUTE
from runs.models import ChatToken
from sayso import Agent
from sayso.exceptions import Misconfigured
from tests.support.api import Customer
from tests.support.engine import Script

SHOP = "https://shop.example.com"
ALLOWED = "access-control-allow-origin"


@pytest.fixture
def send(engine, monkeypatch):
    engine.load(Agent("support", model=Script("Hello.").model))
    monkeypatch.setattr(settings, "SAYSO_CORS_ORIGINS", [SHOP])
    monkeypatch.setattr(settings, "SAYSO_REQUESTS_PER_MINUTE", 5)
    transport = httpx.ASGITransport(Cors(RequestLimits(asgi.long_polls)))

    def send(method, path, token="", origin=SHOP, json=None, **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()} | {"Origin": origin}
        headers |= {"Authorization": f"Bearer {token}"} if token else {}
        client = httpx.AsyncClient(transport=transport, base_url="http://localhost")
        return asyncio.run(client.request(method, path, headers=headers, json=json))

    return send


def preflight(send, origin, path="/api/v1/runs"):
    asked = {"access_control_request_method": "POST", "access_control_request_headers": "authorization,last-event-id"}
    return send("OPTIONS", path, origin=origin, **asked)


def test_a_listed_site_may_use_ag_ui_and_another_may_not(send, api):
    path, token = "/api/v1/agents/support/ag-ui", Customer(api("rae"), "support").token
    assert preflight(send, SHOP, path).headers[ALLOWED] == SHOP
    response = send("POST", path, token, json={"threadId": "t", "runId": "r", "messages": []})
    assert (response.headers[ALLOWED], "RUN_FINISHED" in response.text) == (SHOP, True)
    assert send("POST", path, token, "https://elsewhere.example.com").status_code == 403


def test_a_listed_site_passes_the_preflight_and_may_send_no_cookies(send):
    headers = preflight(send, SHOP).headers
    assert (headers[ALLOWED], headers["access-control-allow-headers"]) == (SHOP, "authorization,last-event-id")
    assert "access-control-allow-credentials" not in headers


@pytest.mark.parametrize(
    "origin", ["https://other.example.com", f"{SHOP}.example.org", "http://shop.example.com", "null"]
)
def test_any_other_site_is_refused(send, api, origin):
    assert ALLOWED not in preflight(send, origin).headers
    refused = send("GET", "/api/v1/runs", Customer(api("rae")).token, origin)
    assert (refused.status_code, ALLOWED in refused.headers) == (403, False)
    assert "SAYSO_CORS_ORIGINS" in refused.json()["detail"]


def test_saysos_own_pages_need_no_listing(send, api):
    assert send("GET", "/api/v1/runs", Customer(api("rae")).token, "http://localhost").status_code == 200


def test_a_page_can_read_every_answer_to_a_chat_token(send, api, engine):
    customer = Customer(api("rae"))
    run, token = customer.say(), customer.token
    engine.work()
    answers = [
        send("GET", f"/api/v1/runs/{run}/stream", token),
        send("GET", "/api/v1/runs", "sayso_chat_old"),
        send("GET", "/api/v1/approvals", token),
        send("POST", "/api/v1/runs", token, content_length=str(2**30)),
        [send("GET", "/api/v1/runs", token) for _ in range(6)][-1],
    ]
    assert [(each.status_code, each.headers[ALLOWED]) for each in answers] == [
        (status, SHOP) for status in (200, 401, 403, 413, 429)
    ]
    assert answers[-1].headers["access-control-expose-headers"] == "Retry-After"


def test_a_noisy_customer_does_not_use_up_the_issuers_rate(send, api):
    token = Customer(api("rae")).token
    assert [send("GET", "/api/v1/runs", token).status_code for _ in range(9)][-1] == 429
    assert send("GET", "/api/v1/runs", add_token(COMMAND_LINE, "rae")).status_code == 200


def test_an_upload_past_a_tokens_rate_is_refused_unread(send, api):
    token = Customer(api("rae")).token
    ChatToken.objects.update(requests=REQUESTS_PER_MINUTE, minute_end=clock.after(600))
    refused = send("POST", "/api/v1/runs", token, content_length=str(2**30))  # Or it would be too large.
    assert (refused.status_code, "retry-after" in refused.headers, refused.headers[ALLOWED]) == (429, True, SHOP)


def test_neither_an_api_token_nor_a_console_page_gets_cors(send):
    answers = [
        send("GET", "/api/v1/runs", add_token(COMMAND_LINE, "rae")),
        send("GET", "/accounts/login/"),
        preflight(send, SHOP, "/approvals/"),
    ]
    assert [ALLOWED in each.headers for each in answers] == [False] * 3


def origins(monkeypatch, text):
    monkeypatch.setenv("SAYSO_CORS_ORIGINS", text)
    return runpy.run_module("console.settings")["SAYSO_CORS_ORIGINS"]


@pytest.mark.filterwarnings("ignore:.*found in sys.modules")
def test_sites_are_spelt_as_a_browser_sends_them(monkeypatch):
    typed = "HTTPS://Shop.Example.com/, https://example.com:443 http://localhost:3000,\nhttps://bücher.example,"
    assert origins(monkeypatch, typed) == [
        SHOP,
        "https://example.com",
        "http://localhost:3000",
        "https://xn--bcher-kva.example",
    ]


@pytest.mark.filterwarnings("ignore:.*found in sys.modules")
@pytest.mark.parametrize(
    "typed", ["*", "https://*.example.com", "shop.example.com", f"{SHOP}/help", "https://a:b", "null", f"{SHOP};{SHOP}"]
)
def test_a_bad_site_is_refused_with_the_fix(monkeypatch, typed):
    with pytest.raises(Misconfigured, match=r"SAYSO_CORS_ORIGINS .* like https://shop\.example\.com"):
        origins(monkeypatch, typed)
