"""A page with a part that reads many events answers without it, and then fetches it."""

import html
import re

import pytest
from playwright.sync_api import expect

from runs.journal import Journal
from runs.models import Event
from runs.views import base
from sayso import Agent
from tests.support.engine import Script
from tests.support.shop import Shop

PARTS = {
    "/audit/runs/{run}/": "are unaltered and complete",
    "/runs/{run}/undo/": "Has no undo",
    "/policies/suggestions/": "Nothing to suggest yet",
    "/policies/remove/?name=all": "with limits replayed in order",
    "/policies/try/": 'name="use_past"',
}


@pytest.fixture
def run(engine, monkeypatch):
    monkeypatch.setattr(base, "EVENTS_AT_ONCE", 3)
    return engine.run(Shop().goodwill, 5, policies="policies: [{name: all, then: allow}]")


def test_the_part_is_read_only_when_the_page_asks_for_it(run, signed_in, monkeypatch):
    client, decode, decrypted = signed_in("ada"), Journal.decode, []
    monkeypatch.setattr(Journal, "decode", lambda *given: decrypted.append(given[1][0]) or decode(*given))
    for page, expected in PARTS.items():
        decrypted.clear()
        first = client.get(path := page.format(run=run.id)).text
        assert (expected in first, len(decrypted) <= 3 < run.head_seq) == (False, True), page
        query, part = re.search(r'hx-get="([^"]*)" hx-select="#([\w-]+)"[^>]*"load"', first).groups()
        whole = client.get(path.partition("?")[0] + html.unescape(query)).text
        assert (expected in whole, whole.count(f' id="{part}"'), '"load"' in whole) == (True, 1, False), page


def test_an_altered_run_is_not_erased_from_a_page_that_has_yet_to_check_it(run, signed_in):
    Event.objects.filter(run=run, seq=2).update(actor="eve")
    answer = signed_in("ada").post(f"/audit/runs/{run.id}/", {"sure": "on"})
    run.refresh_from_db()
    assert (answer.status_code, "was altered" in answer.text, run.erased_at) == (409, True, None)


def test_a_browser_fills_the_part_in(run, site, open_as):
    page = open_as(f"{site}/policies/remove/?name=all", "ada")
    expect(page.locator("#backtest")).to_contain_text("with limits replayed in order")
    expect(page.get_by_text("Load the whole page")).to_have_count(0)


def test_a_late_turn_s_step_reads_the_earlier_turns_afterwards(engine, signed_in, monkeypatch):
    monkeypatch.setattr(base, "EVENTS_AT_ONCE", 3)
    agent = Agent("talker", model=Script("The first answer.", "The second.").model)
    turn, client = engine.run(agent, continues=engine.run(agent).id), signed_in("ada")
    pages = [client.get(f"/runs/{turn.id}/steps/1/{query}").text for query in ("", "?whole=1", "?value=message-2")]
    assert ["The first answer." in page for page in pages] == [False, True, True]
