"""The how-to's steps, with a real `sayso serve`."""

import html
import json
import re
from contextlib import closing

import httpx
import pytest

from approvals.slack.manifest import manifest
from tests.support.services import wait_for
from tests.support.slack import buttons, words
from tests.support.slack_app import SlackApp, link_in
from tests.support.visiting import PASSWORD

POLICIES = """
policies:
  - {name: notes, tools: [note], then: allow}
  - {name: payments, tools: [pay], then: ask, decide_from: [slack]}
"""


def submit(browser, address, **fields):
    token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', browser.get(address).text)[1]
    return html.unescape(browser.post(address, data={"csrfmiddlewaretoken": token, **fields}).text)


@pytest.mark.parametrize("way", ["socket", pytest.param("requests", marks=pytest.mark.full)])
def test_an_approver_links_slack_and_approves_there_what_was_waiting(embedded, way):
    (embedded.folder / "policies.yaml").write_text(POLICIES)
    embedded.sayso("policy", "import", "policies.yaml")
    embedded.sayso("user", "add", "abe", "--role=approver", "--password-stdin", input=PASSWORD)
    printed = json.loads(embedded.sayso("slack", "manifest")) if way == "socket" else manifest(embedded.url)
    browser = httpx.Client(base_url=embedded.url, follow_redirects=True, trust_env=False, timeout=60)
    with closing(SlackApp(printed)) as slack, browser:
        slack.retries = 20  # A busy machine may miss the deadline.
        slack.open.clear()
        server = embedded.start(**slack.variables)  # It is ready although Slack does not answer.
        run = embedded.ada.start("payout", "inv-7")
        embedded.ada.await_approval(run)
        slack.open.set()
        wait_for(lambda: slack.sockets or way == "requests", "Socket Mode")

        submit(browser, "/accounts/login/", login="abe", password=PASSWORD)
        command = re.search("/sayso (link [A-Z0-9-]+)", submit(browser, "/accounts/slack/"))[1]
        assert "is linked" in submit(browser, link_in(slack.command("abe", command)))
        [message] = wait_for(lambda: slack.inbox("abe"), "a message")
        assert "Pay invoice inv-7" in words(message)

        slack.click("abe", message, "Approve")
        embedded.ada.await_output(run)
        wait_for(lambda: buttons(slack.inbox("abe")[0]) == ["Open in Sayso"], "the message to be rewritten")
        assert "Approved by abe in Slack" in words(slack.inbox("abe")[0])

        server.terminate()
        assert server.wait(60) == 0
        assert not re.search("xoxb-|xapp-|ticket=|inv-7|Traceback", server.log.read_text())
