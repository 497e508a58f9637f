import base64

import pytest
from django.test import Client

from people import accounts
from people.signin import link_for, totp
from tests.support.visiting import PASSWORD, code_for, is_in, recorded, sign_in, stored

SET_UP = "/accounts/authenticator/"


def set_up(client):
    key = client.get(SET_UP).context["key"]
    return key, client.post(SET_UP, {"code": code_for(key), "password": PASSWORD}).context["codes"]


def with_code(code):
    return sign_in("abe", next="/runs/").client.post("/accounts/code/", {"code": code})


def test_setting_up_takes_a_code_and_the_password_and_keeps_no_secret_in_clear(cast):
    here, there = sign_in("abe").client, sign_in("abe").client
    key = here.get(SET_UP).context["key"]
    assert "code is wrong" in here.post(SET_UP, {"code": "١٢٣", "password": PASSWORD}).text
    assert "not your current" in here.post(SET_UP, {"code": code_for(key), "password": "wrong"}).text
    kept = stored()
    assert set_up(here)[0] == key
    assert (is_in(here), is_in(there)) == (True, False)
    raw = base64.b32decode(key)
    assert not any(form in kept + stored() for form in (key, raw.hex(), repr(raw)[2:-1]))


@pytest.mark.both_databases
def test_each_code_signs_in_once(cast, later):
    key, spare = set_up(sign_in("abe").client)
    assert not is_in(sign_in("abe").client)
    assert not is_in(Client().get(link_for(accounts.find_user("abe"))).client)
    later(seconds=60)
    code = code_for(key)
    assert with_code(f" {code[:3]} {code[3:]}").url == "/runs/"
    assert not is_in(with_code(code).client)
    assert [is_in(with_code(spare[0].upper()).client) for _ in range(2)] == [True, False]
    later(seconds=60)
    stale = code_for(key)
    later(seconds=61)
    assert not is_in(with_code(stale).client)
    assert [each.get("code") for each in recorded("signin.succeeded")] == [None, "authenticator app", "recovery code"]
    assert spare[1].replace("-", "") not in stored().replace("-", "")


def test_guessing_codes_is_throttled_across_sign_ins(cast, later):
    key, _ = set_up(sign_in("abe").client)
    later(seconds=60)
    assert [with_code("x").status_code for _ in range(5)] == [200] * 5
    assert with_code(code_for(key)).status_code == 429
    assert recorded("signin.failed")[0]["reasons"] == {"wrong code": 1}

    totp.remove(cast.ada, "abe")
    _, spare = set_up(sign_in("abe").client)
    assert is_in(with_code(spare[0]).client)


def test_a_sign_in_left_halfway_lapses(cast, later):
    _, spare = set_up(sign_in("abe").client)
    for lapse in (lambda: later(minutes=11), lambda: accounts.set_active(cast.ada, "abe", active=False)):
        client = sign_in("abe").client
        lapse()
        assert client.post("/accounts/code/", {"code": spare[0]}).url == "/accounts/login/"


def test_an_admin_requires_an_app_and_removes_a_lost_one(cast, signed_in, api):
    abe, ada = signed_in("abe"), signed_in("ada")
    ada.post("/people/sign-in/", {"roles": ["approver"]})
    assert abe.get("/approvals/").url == abe.post("/approvals/any/").url == ada.get("/people/").url == SET_UP
    assert (is_in(signed_in("rae")), api("abe").get("/approvals").status_code) == (True, 200)
    set_up(abe)
    assert is_in(abe)
    totp.remove(cast.ada, "abe")
    assert abe.get("/approvals/").url == SET_UP
    assert abe.post("/accounts/logout/").url == "/accounts/login/"


def test_removing_ones_own_app_takes_a_code(cast):
    client = sign_in("abe").client
    _, spare = set_up(client)
    client.post(f"{SET_UP}remove/", {"code": "x"})
    assert not is_in(sign_in("abe").client)
    client.post(f"{SET_UP}remove/", {"code": spare[0]})
    assert is_in(sign_in("abe").client)
