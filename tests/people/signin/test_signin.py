from functools import partial

import pytest
from django.contrib.sessions.models import Session
from django.test import Client

from people import accounts, admin_chain
from people.models import Attempts, User
from people.signin import link_for, throttling
from people.signin.sessions import SessionStore
from tests.support.engine import together
from tests.support.visiting import is_in, recorded, sign_in, stored


def test_a_name_signs_in_whatever_its_case_and_spaces_and_both_ends_are_recorded(cast):
    client = sign_in(" Abe ").client
    assert is_in(client)
    client.get("/accounts/logout/")
    assert is_in(client)
    client.post("/accounts/logout/")
    assert not is_in(client)
    [began], [ended] = recorded("signin.succeeded"), recorded("signin.ended")
    assert (began["subject"], began["method"], began["address"]) == ("abe", "password", "127.0.0.1")
    assert (ended["subject"], ended["reason"]) == ("abe", "signed out")


def test_signing_in_leads_only_to_this_site(cast):
    assert sign_in("abe", next="/runs/?state=failed").url == "/runs/?state=failed"
    for away in ("https://example.com/", "//example.com", "/\\example.com", "javascript:1", "/\n/x", "account_logout"):
        assert sign_in("abe", next=away).url == "/approvals/"


@pytest.mark.both_databases
def test_guesses_sent_together_stop_at_five_and_lock_out_only_their_address(cast, later):
    answers = together(*[partial(sign_in, name, "wrong") for name in ("abe", "ABE ") * 4])
    assert sorted(answer.status_code for answer in answers) == [200] * 5 + [429] * 3
    assert "Too many failed attempts. Try again in 5 minutes." in sign_in("abe").text
    assert is_in(sign_in("abe", address="10.0.0.2").client)
    later(minutes=5)
    assert is_in(sign_in("abe").client)


def test_guesses_from_many_addresses_or_at_many_names_are_throttled_too(cast):
    for number in range(30):
        sign_in("abe", "wrong", address=f"10.0.0.{number}")
    assert sign_in("abe", address="10.0.1.1").status_code == 429
    for number in range(50):
        sign_in(f"name{number}", address=f"fd00::{number}")
    assert (sign_in("fay", address="fd00::1:1").status_code, sign_in("fay", address="fd01::1").status_code) == (
        429,
        302,
    )


def test_failures_are_all_counted_but_recorded_once_a_minute_at_most(cast, later):
    head = admin_chain.authority()
    sign_in("my secret passw0rd", "abe")
    for number, name in enumerate(["abe", "fay", "my-secret-passw0rd", "abe"] * 3):
        assert "The username or the password is wrong." in sign_in(name, "wrong", address=f"10.0.0.{number}").text
    assert len(recorded("signin.failed")) == 1
    assert "passw0rd" not in stored()
    told = []
    for minutes in (1, 0, 1, 1, 15):
        later(minutes=minutes)
        throttling.record_failures()
        told.append(len(recorded("signin.failed")))
    assert told == [2, 2, 3, 3, 4]
    counts = [(each["subject"], each["attempts"]) for each in recorded("signin.failed")]
    assert counts == [("unknown name", 1), ("abe", 6), ("fay", 3), ("unknown name", 3)]
    assert (Attempts.objects.count(), admin_chain.authority()) == (0, head)


def test_the_failures_before_a_success_are_recorded_ahead_of_it(cast):
    for name in ("fay", "abe", "abe"):
        sign_in(name, "wrong")
    sign_in("abe")
    assert recorded("signin.failed")[-1]["reasons"] == {"wrong password": 2}


def test_a_session_ends_on_time_however_much_it_is_used(cast, configure, later):
    configure(SESSION_HOURS="2")
    client = sign_in("abe").client
    later(minutes=119)
    assert client.get("/accounts/authenticator/").status_code == 200  # It writes to the session.
    later(minutes=2)
    assert not is_in(client)


def test_the_database_holds_nothing_that_works_as_a_cookie(cast):
    client, copied = sign_in("abe").client, Client()
    cookie = client.cookies["sayso_sign_in"].value
    assert cookie not in stored()
    copied.cookies["sayso_sign_in"] = Session.objects.get().session_key
    assert (is_in(client), is_in(copied)) == (True, False)
    client.post("/accounts/logout/")
    copied.cookies["sayso_sign_in"] = cookie
    assert (is_in(copied), Session.objects.exists()) == (False, False)


def test_a_session_that_release_0_1_0_stored_is_still_signed_in(cast):
    client = Client()
    client.force_login(User.objects.get(username="abe"), backend="people.signin.backend.Backend")
    assert is_in(client)


def test_a_session_key_of_the_browsers_choosing_is_not_adopted(cast):
    session = SessionStore("chosen-by-the-browser")
    session["anything"] = 1
    session.save()
    assert session.session_key != "chosen-by-the-browser"


def test_a_link_works_once(cast):
    link, first, second = link_for(User.objects.get(username="abe")), Client(), Client()
    assert first.get(link, follow=True).redirect_chain == [("/approvals/", 302)]
    assert second.get(link).status_code == 403
    assert not is_in(second)


def test_disabling_someone_ends_their_sessions_for_good(cast):
    client, idle = sign_in("abe").client, sign_in("abe").client
    accounts.set_active(cast.ada, "abe", active=False)
    assert client.get("/approvals/", headers={"HX-Request": "true"})["HX-Refresh"] == "true"
    assert sign_in("abe").url == "/accounts/inactive/"
    accounts.set_active(cast.ada, "abe", active=True)
    assert not is_in(idle)
    assert [each["reason"] for each in recorded("signin.ended")] == ["disabled"]


def test_someone_signs_their_other_browsers_out(cast):
    here, there = sign_in("abe").client, sign_in("abe").client
    here.post("/accounts/logout/elsewhere/")
    assert (is_in(here), is_in(there)) == (True, False)


def test_a_form_from_another_site_is_refused(cast):
    client = Client(enforce_csrf_checks=True)
    client.force_login(User.objects.get(username="rae"))
    assert client.post("/runs/new/", {"agent": "any"}).status_code == 403


def test_strangers_reach_no_page_of_an_account(db):
    for page in ("", "password/", "authenticator/", "authenticator/remove/", "logout/elsewhere/", "code/"):
        assert Client().post(f"/accounts/{page}").url.startswith("/accounts/login/")
    assert Client().get("/accounts/sso/").status_code == 404
    assert Client().get(f"/accounts/password/{10**30}/x-y/").status_code == 403
