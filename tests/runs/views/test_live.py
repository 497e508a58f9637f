"""A reply's words on a run's pages while the model writes them."""

import pytest
from django.test import Client
from playwright.sync_api import expect

from people.roles import COMMAND_LINE
from runs.driver import drive
from runs.redaction import patterns
from runs.redaction.patterns import MASK
from runs.streaming import relay, transport
from sayso import Agent, Retry, tool
from tests.support.browser import accessibility_violations
from tests.support.engine import in_thread
from tests.support.providers.server import Call, Hold, Reply, up_to
from tests.support.services import wait_for

SENTENCE = "Your refund is on its way."
HIDE = """hidden => {
  Object.defineProperty(document, "hidden", { value: hidden, configurable: true });
  document.dispatchEvent(new Event("visibilitychange"));
}"""
# Notes where on the screen the words are, each time that a change of the page is drawn.
WATCH = """([within, words]) => {
  window.seen = new Set();
  const look = () => {
    const claims = [...document.querySelectorAll(`${within} .claim`)];
    const found = claims.filter((each) => each.checkVisibility() && each.textContent.includes(words));
    seen.add(found.map((each) => Math.round(each.getBoundingClientRect().top)).join());
  };
  look();
  const changes = { subtree: true, childList: true, attributes: true };
  new MutationObserver(() => requestAnimationFrame(look)).observe(document.body, changes);
}"""


@tool(effect="write")
def refund(order: str) -> str:
    """Refund an order."""
    return "Refunded."


@pytest.fixture
def begin(engine, stand_in):
    """Starts a run with these replies. `run.work()` has it worked on in the background."""
    model, started = stand_in("chat"), []

    def start(*replies):
        model.script(*replies)
        agent = Agent("support", model=model.model(), tools=[refund], stream=True, retry=Retry(attempts=2))
        engine.load(agent, policies="policies: [{name: ask, then: ask}]")
        run = engine.start(agent, "Refund me.")
        run.work = lambda: started.append(in_thread(drive, engine.worker, run.id)) or started[-1]
        return run

    yield start
    for hold in model.holds:
        hold.release()
    for worked in started:
        worked.result(30)


def is_streaming():
    return transport.cache.has_listeners


@pytest.mark.parametrize(("tab", "within"), [("", "#events"), ("conversation/", "#thread")])
def test_the_journals_reply_takes_the_place_of_the_live_words(web, begin, open_as, tab, within):
    run = begin(Reply(SENTENCE, hold=(hold := Hold("Your refund "))))
    page = open_as(f"{web.url}/runs/{run.id}/{tab}", "rae")
    run.work()
    expect(page.locator("#words .claim")).to_contain_text("not checkedYour refund")
    expect(page.locator("#badges")).to_contain_text("Running")
    assert accessibility_violations(page) == []
    page.evaluate(WATCH, [within, "Your refund"])
    hold.release()
    expect(page.locator(f"{within} .markdown")).to_have_text(SENTENCE)
    expect(page.locator("#badges")).to_contain_text("Completed")
    places = page.evaluate("new Promise(requestAnimationFrame).then(() => [...seen])")
    assert all(map(str.isdigit, places)), "They were doubled, or missing for a moment."
    assert max(map(int, places)) - min(map(int, places)) <= 1


def test_live_words_are_masked_text_and_are_taken_back(web, begin, open_as):
    patterns.add(COMMAND_LINE, r"\d{4} \d{4}")
    said = "<img src=x> \u202e 1234 5678 is wrong, so sorry, no refund."
    cut = Reply(said, hold=(hold := Hold("so sorry, ")), edit_stream=lambda all: up_to(said[:-7], all))
    run = begin(cut, Reply(SENTENCE))
    page = open_as(f"{web.url}/runs/{run.id}/", "rae")
    run.work()
    expect(page.locator("#words .words")).to_contain_text(f"<img src=x> <U+202E> {MASK} is wrong")
    page.route("**/?seen=*", lambda route: route.fulfill(status=204))  # So that only the stream can take them back.
    hold.release()
    expect(page.locator("#words")).not_to_contain_text("is wrong")


def test_a_page_streams_only_while_it_is_seen_and_a_reply_can_be_under_way(web, begin, open_as):
    run = begin(Reply("I will ask now.", Call("refund", order="1"), hold=(hold := Hold("I will "))))
    run.work()
    page = open_as(f"{web.url}/runs/{run.id}/", "rae")
    expect(page.locator("#words .words")).to_have_text("I will")
    assert is_streaming()
    page.evaluate(HIDE, True)
    wait_for(lambda: not is_streaming(), "the hidden tab to give its connection back")
    page.evaluate(HIDE, False)
    expect(page.locator("#words .words")).to_have_text("I will")
    hold.release()
    expect(page.locator("#badges")).to_contain_text("Waiting")
    wait_for(lambda: not is_streaming(), "the page of a waiting run to give its connection back")


def test_without_javascript_the_place_for_the_words_stays_hidden(begin):
    run, client = begin(), Client()
    client.force_login(run.requester)
    assert 'id="words" class="live" hidden' in client.get(run.get_absolute_url()).text


@pytest.mark.parametrize("proof", [lambda: "", lambda: relay.proof_for("another")])
def test_drafts_are_relayed_only_with_the_proof_for_their_run(begin, proof):
    run, client = begin(), Client()
    client.force_login(run.requester)
    assert client.get(f"/runs/{run.id}/drafts/stream", headers={relay.PROOF_HEADER: proof()}).status_code == 404
