"""Signed requests from Slack."""

import json
from urllib.parse import urlencode

import pytest
from django.test import Client, override_settings

from approvals.models import SlackAccount
from approvals.slack import clicks
from people.models import Submission
from sayso.sizes import MAX_REQUEST_BYTES
from tests.support.forms import browser_of
from tests.support.slack_app import SIGNING_SECRET, command_payload, signed

ADDRESS, FORM = "/slack/interactions", "application/x-www-form-urlencoded"
UNLINK = urlencode(command_payload("fay", "unlink"))


@pytest.fixture(autouse=True)
def secret(send):
    with override_settings(SAYSO_SLACK_SIGNING_SECRET=SIGNING_SECRET):
        yield


def is_linked():
    return SlackAccount.objects.filter(user__username="fay").exists()


def post(body, headers, client=None, type=FORM):
    return (client or Client(enforce_csrf_checks=True)).post(ADDRESS, body, type, headers=headers)


def test_a_signed_request_needs_no_session_and_gets_none():
    answer = post(UNLINK, signed(UNLINK))
    assert (answer.json()["response_type"], answer.cookies, is_linked()) == ("ephemeral", {}, False)


def test_a_request_that_slack_did_not_sign_just_now_does_nothing():
    good = signed(UNLINK)
    for answer in (
        post(UNLINK, {}),
        post(UNLINK, {}, browser_of("ada")),
        post(UNLINK, signed(UNLINK, secret="f" * 32)),
        post(UNLINK, signed(UNLINK, age=310)),
        post(UNLINK, signed(UNLINK, age=-310)),
        post(UNLINK + "&more=1", good),
        post(UNLINK, good | {"X-Slack-Request-Timestamp": "soon"}),
        post(UNLINK, good | {"X-Slack-Signature": "v0=é"}),
        post(b"\xff", good),
        Client().post(ADDRESS, command_payload("fay", "unlink"), headers=good),
        Client().get(f"{ADDRESS}?{UNLINK}", headers=signed("")),
    ):
        assert answer.status_code == 401
    assert is_linked()


def test_slacks_check_of_the_certificate_is_answered_and_never_stored_as_a_form():
    body = f"ssl_check=1&csrfmiddlewaretoken={'a' * 64}"
    answer = post(body, signed(body))
    assert (answer.status_code, answer.content, Submission.objects.count()) == (200, b"", 0)


def test_a_request_that_is_too_large_is_refused():
    body = f"{UNLINK}&more={'a' * MAX_REQUEST_BYTES}"
    assert (post(body, signed(body)).status_code, is_linked()) == (413, True)


def test_without_the_settings_there_is_no_such_address_or_page():
    with override_settings(SAYSO_SLACK_SIGNING_SECRET="", SAYSO_SLACK_BOT_TOKEN=""):
        assert post(UNLINK, signed(UNLINK, secret="")).status_code == 404
        assert browser_of("ada").get("/accounts/slack/").status_code == 404
        assert "Slack" not in browser_of("ada").get("/accounts/").text


def test_a_signed_click_decides(engine, slack, ask):
    run = ask()
    body = urlencode({"payload": json.dumps(slack.click_payload("fin", slack.inbox("fin")[0], "Approve"))})
    assert post(body, signed(body)).status_code == 200
    clicks.finish()
    assert engine.work(run).state == "completed"
