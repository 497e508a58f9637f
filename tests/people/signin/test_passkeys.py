"""Signing in with a passkey, and a passkey as the second factor."""

import json

import pytest

from people import accounts
from people.signin import ceremonies, link_for, passkeys, totp
from sayso.exceptions import Invalid
from tests.people.signin.test_totp import set_up
from tests.support.passkeys import PARTY, Device, b64, give_passkey, local_client, touch
from tests.support.visiting import is_in, recorded, sign_in, stored

LOGIN, CHALLENGE, CODE = "/accounts/login/", "/accounts/login/challenge/", "/accounts/code/"


def test_one_touch_signs_in_and_goes_on_to_the_page_that_was_asked_for(cast):
    device = give_passkey("abe")
    answer = touch(device, page=f"{LOGIN}?next=/runs/")
    assert (answer.url, is_in(answer.client)) == ("/runs/", True)
    [event] = recorded("signin.succeeded")
    assert (event["subject"], event["method"], event["credential_id"]) == ("abe", "passkey", b64(device.id))


def test_it_never_goes_on_to_another_site(cast):
    assert touch(give_passkey("abe"), next="//elsewhere.example/").url == "/approvals/"


def test_asking_for_a_challenge_stores_nothing_and_names_nobody(cast):
    give_passkey("abe")
    before, options = stored(), local_client().get(f"{CHALLENGE}?halfway").json()
    assert (stored(), options["allowCredentials"], options["userVerification"]) == (before, [], "required")


@pytest.mark.both_databases
def test_an_answer_works_once_even_from_a_device_that_never_counts(cast):
    device, client = give_passkey("abe", counts=False), local_client()
    form = {"credential": device.get(client.get(CHALLENGE).json())}
    twin = local_client()
    twin.cookies["sayso_csrf"] = client.cookies["sayso_csrf"].value
    assert is_in(client.post(LOGIN, form).client)
    assert "has been used" in twin.post(LOGIN, form).text
    assert is_in(touch(device).client)


def test_a_challenge_holds_for_five_minutes_in_the_browser_that_asked(cast, later):
    device, client = give_passkey("abe"), local_client()
    form = {"credential": device.get(client.get(CHALLENGE).json())}
    assert "another browser" in local_client().post(LOGIN, form).text
    later(seconds=301)
    assert "too long" in client.post(LOGIN, form).text


@pytest.mark.parametrize(
    "change", [{"origin": "http://localhost:3000"}, {"verifies": False}, {"key": Device().key}, {"handle": b64(b"x")}]
)
def test_a_signature_from_another_site_key_or_account_or_with_no_pin_is_refused_and_recorded(cast, change):
    device = give_passkey("abe")
    vars(device).update(change)
    answer = touch(device)
    assert (answer.status_code, is_in(answer.client), recorded("signin.failed")[0]["attempts"]) == (422, False, 1)


@pytest.mark.parametrize(("synced", "gets_in"), [(False, False), (True, True)])
@pytest.mark.parametrize("count", [0, 2, 7])
def test_a_counter_that_does_not_rise_is_refused_unless_the_passkey_is_synced(cast, synced, gets_in, count):
    device = give_passkey("abe", synced=synced, counts=False)
    device.count = 7
    assert is_in(touch(device).client)
    device.count = count
    assert is_in(touch(device).client) == gets_in


def test_whatever_else_is_sent_is_refused_in_words(cast):
    device, client = give_passkey("abe"), local_client()
    good = json.loads(device.get(client.get(CHALLENGE).json()))
    parts = [{"response": good["response"] | {name: bad}} for name in good["response"] for bad in ("é", "AAAA", 1)]
    changed = [json.dumps(good | part) for part in [*parts, {"rawId": "\0"}, {"type": []}]]
    for answer in ["", "null", "[" * 5000, "x" * 100_000, *changed]:
        assert client.post(LOGIN, {"credential": answer}).status_code == 422, answer[:300]


def test_failures_are_throttled_by_address_and_lock_nobody_out(cast):
    device, client = give_passkey("abe"), local_client()
    for _ in range(50):
        with pytest.raises(Invalid):
            passkeys.check(PARTY, "a browser", "", "127.0.0.1")
    assert touch(device).status_code == 429
    form = {"credential": device.get(client.get(CHALLENGE).json())}
    assert is_in(client.post(LOGIN, form, REMOTE_ADDR="127.0.0.2").client)


def test_a_disabled_person_stays_out(cast):
    device = give_passkey("abe")
    accounts.set_active(cast.ada, "abe", active=False)
    assert touch(device).url == "/accounts/inactive/"
    assert recorded("signin.failed")[0]["reasons"] == {"disabled": 1}


def test_a_signature_of_the_callers_challenge_can_be_checked_again_from_the_chain_alone(cast):
    device, abe = give_passkey("abe"), accounts.find_user("abe")
    answer = device.get(passkeys.request_options(PARTY, b"what was approved", abe))
    with pytest.raises(Invalid, match="another account"):
        passkeys.verify(PARTY, b"what was approved", answer, accounts.find_user("ada"))
    assertion = passkeys.verify(PARTY, b"what was approved", answer, abe).assertion
    [added] = recorded("passkey.added")
    assert ceremonies.check_assertion(PARTY, b"what was approved", assertion, added["public_key"]) == 1
    with pytest.raises(Invalid):
        ceremonies.check_assertion(PARTY, b"something else", assertion, added["public_key"])


# As the second factor.


def test_a_passkey_needs_no_code_and_stands_in_for_one(cast):
    set_up(sign_in("abe").client)
    device = give_passkey("abe")
    assert is_in(touch(device).client)
    assert touch(device, sign_in("abe", next="/runs/").client, CODE).url == "/runs/"
    assert recorded("signin.succeeded")[-1]["code"] == "passkey"


def test_where_a_second_factor_is_required_a_password_or_a_link_alone_does_not_get_in(cast):
    device, other = give_passkey("abe"), give_passkey("ada")
    assert is_in(sign_in("abe").client)
    totp.require(cast.ada, ["approver"])
    assert local_client().get(link_for(accounts.find_user("abe"))).url == CODE
    client = sign_in("abe", client=local_client()).client
    assert "another account" in touch(other, client, CODE).text
    assert not is_in(client.post(CODE, {"code": "123456"}).client)
    assert is_in(touch(device, client, CODE).client)
    assert is_in(touch(device).client)


def test_a_session_begun_with_a_password_gains_nothing_from_a_passkey_added_elsewhere(cast):
    totp.require(cast.ada, ["approver"])
    client = sign_in("abe", client=local_client()).client
    device = give_passkey("abe")
    for page in ("/approvals/", "/accounts/authenticator/", "/accounts/passkeys/add/"):
        assert client.get(page).url.startswith(f"{LOGIN}?again")
    assert is_in(touch(device, client).client)
