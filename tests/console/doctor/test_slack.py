"""What `sayso doctor` says of Slack, and which of its settings are refused."""

import runpy
from pathlib import Path

import pytest
from django.test import override_settings

from approvals.models import SlackAccount
from approvals.slack.socket_mode import Listener
from console import environment
from console.doctor.slack import check_slack
from sayso.exceptions import Misconfigured
from tests.support.services import JsonServer, closed_port, wait_for
from tests.support.slack import BOT_TOKEN, link
from tests.support.slack_app import APP_TOKEN, SIGNING_SECRET, installed


def findings(**settings):
    with override_settings(**settings):
        found = "\n".join(f"{each.severity} {each.text} {each.fix}" for each in check_slack())
    assert not [secret for secret in ("xoxb-", "xapp-", SIGNING_SECRET) if secret in found]
    return found


def test_socket_mode_fails_until_a_process_is_connected(db):
    with installed() as app:
        assert "FAILED Socket Mode works, but no process is connected" in findings()
        wait_for(lambda: not app.sockets)
        (listener := Listener()).keep_connected()
        wait_for(lambda: app.sockets)
        found = findings()
        listener.stop()
    assert ("FAILED" in found, "has 1 of 10 connections" in found, app.messages) == (False, True, [])


def test_a_wrong_token_or_a_missing_scope_is_named(cast):
    with installed() as app, closed_port() as port:
        assert "invalid_auth. Set SAYSO_SLACK_BOT_TOKEN" in findings(SAYSO_SLACK_BOT_TOKEN="xoxb-old")
        assert "refused the connection. Let this host" in findings(SAYSO_SLACK_API_URL=f"http://127.0.0.1:{port}/")
        app.scopes.remove("im:write")
        link("fay")
        SlackAccount.objects.update(workspace="T0FORMER")
        found = findings(SAYSO_SLACK_APP_TOKEN="xapp-old")
    for words in ("lacks the scopes im:write", "connections:write for SAYSO_SLACK_APP_TOKEN", "has 1 linked account"):
        assert words in found


def test_signed_requests_are_tried_at_the_public_address(site):
    with installed(site), JsonServer() as stranger:
        assert "takes signed requests" in findings(SAYSO_PUBLIC_URL=site)
        assert "FAILED Slack sends signed requests only to a public HTTPS address" in findings()
        assert "FAILED" in findings(SAYSO_PUBLIC_URL=stranger.url)


BOTH = {"BOT_TOKEN": BOT_TOKEN, "APP_TOKEN": APP_TOKEN}


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"BOT_TOKEN": BOT_TOKEN}, "set SAYSO_SLACK_APP_TOKEN for Socket Mode, or else SAYSO_SLACK_SIGNING_SECRET"),
        ({"APP_TOKEN": APP_TOKEN}, "With SAYSO_SLACK_APP_TOKEN, set SAYSO_SLACK_BOT_TOKEN"),
        ({"SIGNING_SECRET": SIGNING_SECRET}, "With SAYSO_SLACK_SIGNING_SECRET, set SAYSO_SLACK_BOT_TOKEN"),
        ({"BOT_TOKEN": APP_TOKEN, "APP_TOKEN": BOT_TOKEN}, "SAYSO_SLACK_BOT_TOKEN must be .* xoxb-"),
        (BOTH | {"APP_TOKEN": f'"{APP_TOKEN}"'}, "SAYSO_SLACK_APP_TOKEN must be .* quotation marks"),
        (BOTH | {"SIGNING_SECRET": "short"}, "SAYSO_SLACK_SIGNING_SECRET must be"),
        (BOTH | {"API_URL": "http://slack.example/api"}, "SAYSO_SLACK_API_URL must start with https://"),
        (BOTH | {"API_URL": "https://"}, "SAYSO_SLACK_API_URL must look like"),
        ({"TOKEN": BOT_TOKEN}, "There is no setting SAYSO_SLACK_TOKEN"),
    ],
)
def test_a_wrong_or_lone_setting_is_refused_by_name_and_not_repeated(given, words, monkeypatch):
    for name, value in given.items():
        monkeypatch.setenv(f"SAYSO_SLACK_{name}", value)
    with pytest.raises(Misconfigured, match=words) as refusal:
        runpy.run_path(str(Path(environment.__file__).with_name("settings.py")))
    assert not [secret for secret in (BOT_TOKEN, APP_TOKEN, SIGNING_SECRET) if secret in str(refusal.value)]
