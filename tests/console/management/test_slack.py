"""`sayso slack`, and the app that its manifest makes."""

import json

import pytest
from django.core.management import call_command

from approvals.models import SlackAccount
from sayso.exceptions import Conflict, Invalid
from tests.support.slack import link


@pytest.mark.parametrize("typed", ["", "/", "/slack/interactions"])
def test_with_an_address_the_manifest_asks_for_signed_requests(typed, capsys):
    call_command("slack", "manifest", f"--url=https://sayso.example.com{typed}")
    printed = json.loads(capsys.readouterr().out)
    addresses = {printed["settings"]["interactivity"]["request_url"], printed["features"]["slash_commands"][0]["url"]}
    assert (addresses, printed["settings"]["socket_mode_enabled"]) == (
        {"https://sayso.example.com/slack/interactions"},
        False,
    )


@pytest.mark.parametrize("url", ["", "sayso.example.com", "http://sayso.example.com", "https://example.com/sayso"])
def test_an_address_that_slack_could_not_use_is_refused(url):
    with pytest.raises(Invalid, match="--url must be an HTTPS address"):
        call_command("slack", "manifest", f"--url={url}")


def test_the_command_line_unlinks_an_account(cast):
    link("fay")
    call_command("slack", "unlink", "Fay")
    assert not SlackAccount.objects.exists()
    with pytest.raises(Conflict, match="fay has no linked Slack account"):
        call_command("slack", "unlink", "fay")
