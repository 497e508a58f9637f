from unittest.mock import patch

import httpx
import pytest
from django.test import Client, override_settings

from console import asgi
from console.environment import new_key
from console.long_polls import LongPolls
from console.processes.web import WebServer
from console.request_limits import RequestLimits
from tests.support.processes import Installation
from tests.support.visiting import PASSWORD, recorded

PUBLIC = "https://sayso.example.com"


@pytest.mark.parametrize(
    "added", [{"Host": "127.0.0.1:8000"}, {"Host": "sayso.example.com", "X-Forwarded-Proto": "https"}]
)
def test_the_public_address_alone_sets_up_any_proxy(cast, configure, added):
    configure(PUBLIC_URL=" https://Sayso.Example.com:443/ ")
    client = Client(enforce_csrf_checks=True, headers=added)
    page = client.get("/accounts/login/")
    assert page["Strict-Transport-Security"].startswith("max-age=31536000")
    assert "script-src 'self'" in page["Content-Security-Policy"]
    assert "unsafe" not in page["Content-Security-Policy"]

    def post(path, origin=PUBLIC, **form):
        token = {"csrfmiddlewaretoken": client.cookies["sayso_csrf"].value}
        return client.post(path, form | token, headers={"Origin": origin, "X-Forwarded-For": "10.9.9.9, 10.1.2.3"})

    ada = {"login": "ada", "password": PASSWORD}
    assert post("/accounts/login/", origin="http://sayso.example.com", **ada).status_code == 403
    answer = post("/accounts/login/", **ada)
    session = answer.cookies["sayso_sign_in"]
    assert (answer.url, session["secure"], session["httponly"], session["samesite"]) == (
        "/approvals/",
        True,
        True,
        "Lax",
    )
    assert answer.cookies["sayso_csrf"]["secure"]
    assert recorded("signin.succeeded")[0]["address"] == "10.1.2.3"
    assert post("/people/add/", name="ana").context["link"].startswith(f"{PUBLIC}/accounts/password/")
    assert client.get("/people/sign-in/").context["callback"] == f"{PUBLIC}/accounts/sso/callback/"
    assert client.get("/runs/?a=1", headers={"X-Forwarded-Proto": "http"}).url == f"{PUBLIC}/runs/?a=1"
    assert client.get("/runs/", headers={"Host": "other.example.com"}).status_code == 400


def test_without_a_public_address_forwarding_headers_are_not_believed(cast):
    """Through the real server, which has its own ideas about them."""
    fresh = LongPolls(asgi.django_application)  # Stopping the server stops this for good.
    with (
        override_settings(ALLOWED_HOSTS=[], SAYSO_EMBEDDED=False),
        patch.multiple(asgi, long_polls=fresh, application=RequestLimits(fresh)),
    ):
        server = WebServer("127.0.0.1", 0)
        server.start(lambda: None)
        try:
            with httpx.Client(base_url=server.url, headers={"X-Forwarded-For": "10.1.2.3"}, trust_env=False) as http:
                token = {"csrfmiddlewaretoken": http.get("/accounts/login/").cookies["sayso_csrf"]}
                http.post("/accounts/login/", data={"login": "abe", "password": PASSWORD} | token)
        finally:
            server.stop()
    assert recorded("signin.succeeded")[0]["address"] == "127.0.0.1"


def test_djangos_deployment_check_passes_unless_the_secret_is_weak(tmp_path):
    check = ("check", "--deploy", "--fail-level=WARNING")
    installation = Installation(tmp_path, SAYSO_PUBLIC_URL=PUBLIC)
    assert "no issues" in installation.sayso(*check, SAYSO_SECRET_KEY=new_key())
    assert "security.W009" in installation.attempt(*check, SAYSO_SECRET_KEY="secret").stderr
