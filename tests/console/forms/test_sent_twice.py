"""A form that is sent twice acts once, and shows the first answer."""

import asyncio
import re
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

import pytest
from django.db import connection
from django.db.models.signals import post_save
from django.test import Client

from console import asgi, resubmission
from console.operations import erasure, retention
from people import accounts
from people.models import Submission, Token
from people.roles import COMMAND_LINE
from tests.support.engine import Crash, at, events
from tests.support.forms import Page, browser_of, copy_of, form_on
from tests.support.shop import Shop
from tests.support.visiting import PASSWORD, code_for, is_in, recorded, stored


@pytest.fixture
def token_form(cast):
    form = form_on(browser_of("ada"), "/people/tokens/add/?user=rae", "Make it")
    assert not Token.objects.exists()
    return form


def set_roles(*roles):
    accounts.set_user(COMMAND_LINE, "ada", roles=roles, groups=[])


def secret_in(response):
    found = re.search(r'id="secret">([^<]+)', response.text)
    return found and found[1]


def test_a_double_tap_on_approve_says_that_it_was_approved(engine):
    shop = Shop()
    engine.run(shop.goodwill, 5)
    form = form_on(browser_of("abe"), engine.pending()[0].approval.get_absolute_url(), "Approve")
    form.send("Approve", client=copy_of(form.client))
    engine.work()
    second = form.send("Approve", follow=True)
    assert (second.status_code, second.text.count("You approved “Refund $"), shop.amounts) == (200, 1, [5])


def test_the_same_words_from_a_page_opened_afresh_act_again(engine):
    run, abe = engine.run(Shop().goodwill, 5), browser_of("abe")
    for _ in range(2):
        form_on(abe, engine.pending()[0].approval.get_absolute_url(), "omment").send(comment="Any news?")
    assert len(events(run, "approval.commented")) == 2


def test_other_words_in_the_same_form_act_again(token_form):
    assert secret_in(token_form.send(note="one")) != secret_in(token_form.send(note="two"))


@pytest.mark.both_databases
def test_copies_that_arrive_together_act_once_and_all_get_the_answer(token_form, monkeypatch):
    waiting = threading.Barrier(4, timeout=60)
    waited, share = set(), resubmission.share_connection

    def wait_once():
        if threading.get_ident() not in waited:
            waited.add(threading.get_ident())
            waiting.wait()
        share()

    def send(client):
        try:
            return secret_in(token_form.send(client=client))
        finally:
            connection.close()

    monkeypatch.setattr(resubmission, "share_connection", wait_once)
    with at("form:claimed", waiting.wait), ThreadPoolExecutor(4) as threads:
        secrets = set(threads.map(send, [copy_of(token_form.client) for _ in range(4)]))
    [token] = Token.objects.all()
    assert [secret.startswith(token.prefix) for secret in secrets] == [True]


def test_a_browser_that_hangs_up_on_its_first_copy_gets_the_answer_with_its_second(token_form, monkeypatch):
    monkeypatch.setattr(resubmission, "WAIT_SECONDS", 0)
    path, _, query = token_form.action.partition("?")
    headers = {
        b"host": b"localhost",
        b"content-type": b"application/x-www-form-urlencoded",
        b"cookie": "; ".join(f"{name}={each.value}" for name, each in token_form.client.cookies.items()).encode(),
    }
    scope = {"type": "http", "method": "POST", "path": path, "query_string": query.encode(), "headers": headers.items()}

    async def send_and_hang_up():
        loop, sent, answer = asyncio.get_running_loop(), asyncio.Queue(), asyncio.Queue()
        sent.put_nowait({"type": "http.request", "body": urlencode(token_form.values, doseq=True).encode()})

        async def hang_up():
            sent.put_nowait({"type": "http.disconnect"})
            for _ in range(50):  # Enough turns of the loop for a cancellation to reach the view.
                await asyncio.sleep(0)

        def inside_the_view(**signal):
            asyncio.run_coroutine_threadsafe(hang_up(), loop).result()

        post_save.connect(inside_the_view, Token)
        try:
            await asgi.application(scope, sent.get, answer.put)
        finally:
            post_save.disconnect(inside_the_view, Token)

    asyncio.run(send_and_hang_up())
    second = token_form.send()
    [token] = Token.objects.all()
    assert secret_in(second).startswith(token.prefix)


def test_a_form_whose_process_died_is_not_started_again(token_form, move_clock):
    def die():
        raise Crash

    with at("form:answered", die), pytest.raises(Crash):
        token_form.send()
    move_clock(minutes=1)
    assert "Look at whether it took effect" in token_form.send().text
    assert Token.objects.count() == 1


def test_a_refused_form_can_be_sent_again_once_the_obstacle_is_gone(cast, token_form):
    accounts.add_user(cast.ada, "zed", roles=["admin"])
    set_roles("viewer")
    assert token_form.send().status_code == 403
    set_roles("admin")
    assert secret_in(token_form.send())


def test_a_form_that_never_reached_its_view_is_not_recorded(cast, token_form):
    accounts.end_sessions(cast.ada, "ada")
    assert token_form.send().url.startswith("/accounts/login/")
    assert not Submission.objects.exists()


def test_a_wrong_password_stores_nothing(cast):
    form_on(Client(enforce_csrf_checks=True), "/accounts/login/", "Sign in").send(login="ada", password="wrong")
    assert not Submission.objects.exists()


@pytest.mark.parametrize("first_answer", ["dropped", "received"])
def test_a_double_tap_on_sign_in_signs_in_once(cast, first_answer):
    form = form_on(Client(enforce_csrf_checks=True), "/accounts/login/", "Sign in")
    form.send(login="ada", password=PASSWORD, client=copy_of(form.client) if first_answer == "dropped" else None)
    assert form.send(login="ada", password=PASSWORD).url == "/approvals/"
    assert (is_in(form.client), len(recorded("signin.succeeded"))) == (True, 1)


def test_another_browser_is_not_signed_in_by_a_copy_of_the_form(cast):
    form, other = form_on(Client(enforce_csrf_checks=True), "/accounts/login/", "Sign in"), Client(True)
    form.send(login="ada", password=PASSWORD)
    assert (form.send(login="ada", password=PASSWORD, client=other).status_code, is_in(other)) == (403, False)


def test_recovery_codes_survive_a_double_tap_although_the_session_changes(cast):
    page = browser_of("abe").get("/accounts/authenticator/")
    form = Page(page).forms[-1]
    typed = {"code": code_for(re.search(r"secret=(\w+)", page.text)[1]), "password": PASSWORD}
    first = form.send(client=copy_of(form.client), **typed)
    assert recorded("totp.added")
    assert form.send(**typed).text == form.send(**typed).text == first.text
    assert is_in(form.client)


def test_the_stored_answer_is_encrypted(token_form):
    secret = secret_in(token_form.send())
    with pytest.raises(zlib.error):
        zlib.decompress(Submission.objects.get().answer)
    assert secret not in stored()
    assert token_form.values["csrfmiddlewaretoken"][0] not in stored()


def test_the_answer_goes_after_ten_minutes_and_the_form_still_does_not_act(token_form, move_clock):
    token_form.send()
    move_clock(minutes=11)
    late = token_form.send()
    assert ("You have sent this already" in late.text, secret_in(late), Token.objects.count()) == (True, None, 1)
    retention.clean()
    assert Submission.objects.get().answer is None
    move_clock(hours=12)
    retention.clean()
    assert not Submission.objects.exists()


@pytest.mark.parametrize("loss", ["sign-in", "role"])
def test_the_answer_is_not_shown_to_someone_who_has_lost_access(cast, token_form, loss):
    accounts.add_user(cast.ada, "zed", roles=["admin"])
    token_form.send()
    accounts.end_sessions(cast.ada, "ada") if loss == "sign-in" else set_roles()
    assert (secret_in(token_form.send()), Token.objects.count()) == (None, 1)


@pytest.mark.parametrize("when", ["afterwards", "meanwhile"])
def test_no_stored_page_outlives_an_erasure(engine, cast, token_form, when):
    run = engine.run(Shop().goodwill, 5, "policies: [{name: all, then: allow}]")
    with at("form:answered", lambda: when == "meanwhile" and erasure.erase(cast.ada, run.id)):
        token_form.send()
    erasure.erase(cast.ada, run.id)
    assert Submission.objects.get().answer is None
    assert "You have sent this already" in token_form.send().text


def test_a_double_tap_on_erase_says_that_it_is_erased(engine):
    run = engine.run(Shop().goodwill, 5, "policies: [{name: all, then: allow}]")
    form = form_on(browser_of("ada"), f"/audit/runs/{run.id}/", "Erase")
    form.send(sure="on", client=copy_of(form.client))
    assert "The conversation is erased." in form.send(sure="on", follow=True).text
