"""Which site passkeys are made for, and what people are told where they cannot work."""

from contextlib import ExitStack

import pytest
from django.test import Client, override_settings

from console.doctor.checks import Severity, check_passkeys
from people.signin import totp
from people.signin.relying_party import RelyingParty
from tests.support.passkeys import give_passkey, local_client, touch
from tests.support.visiting import is_in, sign_in

ADD = "/accounts/passkeys/add/"
PUBLIC = RelyingParty("sayso.example.com", "https://sayso.example.com")


@pytest.fixture
def move_to():
    with ExitStack() as stack:
        yield lambda url: stack.enter_context(override_settings(SAYSO_PUBLIC_URL=url))


def test_the_public_address_is_the_site_whatever_the_headers_say(cast, move_to):
    move_to(PUBLIC.origin)
    device = give_passkey("abe", PUBLIC)
    assert is_in(touch(device).client)
    device.origin = "http://localhost"
    assert not is_in(touch(device, Client(headers={"Host": "localhost", "X-Forwarded-Host": "localhost"})).client)


def test_without_one_it_is_localhost_at_the_port_of_the_socket(cast):
    device = give_passkey("abe")
    device.origin = "http://localhost:8000"
    assert not is_in(touch(device, Client(headers={"Host": "localhost:8000"})).client)
    client = local_client()
    form = {"credential": device.get(client.get("/accounts/login/challenge/").json())}
    assert is_in(client.post("/accounts/login/", form, SERVER_PORT="8000").client)


def test_a_page_at_the_loopback_address_links_to_itself_at_localhost(cast):
    give_passkey("abe")
    page = Client(headers={"Host": "127.0.0.1:8000"}).get("/accounts/login/?next=/runs/", SERVER_PORT="8000").text
    assert 'href="http://localhost:8000/accounts/login/?next=/runs/"' in page


@pytest.mark.parametrize(
    ("url", "cause"),
    [("http://sayso.example.com", "plain HTTP"), ("https://10.0.0.7", "IP address"), ("https://[::1]", "IP address")],
)
def test_an_address_that_no_browser_accepts_is_named_on_the_page_and_by_doctor(cast, move_to, url, cause):
    give_passkey("ada")
    move_to(url)
    assert cause in sign_in("abe").client.get(ADD).text
    [finding] = check_passkeys()
    assert (finding.severity, cause in finding.text) == (Severity.WARNING, True)


def test_after_a_change_of_host_name_people_are_told_and_a_password_is_still_not_enough(cast, move_to):
    give_passkey("abe")
    totp.require(cast.ada, ["approver"])
    move_to(PUBLIC.origin)
    assert "made for localhost do not work" in local_client().get("/accounts/login/").text
    client = sign_in("abe").client
    assert (is_in(client), "Ask an admin to reset" in client.get("/accounts/code/").text) == (False, True)
    assert list(check_passkeys())[-1].text == "1 passkey made for localhost cannot be used here."
