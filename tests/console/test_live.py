"""The stream that tells open pages of changes: whom it tells of what, and what that costs."""

import re
from dataclasses import replace
from itertools import count
from urllib.parse import urlencode

import pytest
from django.conf import settings
from django.db import OperationalError
from django.test import Client
from playwright.sync_api import expect

from approvals.answering import deciding
from approvals.gate import BACKENDS
from approvals.models import Approval
from console import live
from people import admin_chain, teams
from people.roles import COMMAND_LINE
from runs.control import operating
from runs.streaming import topics
from tests.support.services import wait_for
from tests.support.shop import Shop

POLICIES = """policies: [{name: two, tools: [refund], when: args.amount == 2, then: ask, quorum: 2},
  {name: late, tools: [refund], when: args.amount == 77, then: ask, approvers: [managers], timeout: 4h,
   escalate: [{after: 1h, to: [finance]}]},
  {name: held, tools: [refund], when: args.amount == 9, then: allow, delay: 1h}]"""


@pytest.fixture
def ask(engine):
    engine.load((shop := Shop()).goodwill, policies=POLICIES)
    return lambda amount, **options: engine.work(engine.start(shop.goodwill, amount, **options))


class Readings:
    """Counts the readings of pulses and of versions, with the pauses between them cut short."""

    def __init__(self, monkeypatch):
        self.pulses = self.versions = 0
        monkeypatch.setattr(topics, "PULSE_SECONDS", (0.03, 0.03))
        for subjects in (live.LISTS, live.PAGES):
            for name, subject in subjects.items():
                monkeypatch.setitem(subjects, name, replace(subject, reader_gap=0, shared_gap=0))
        for name, counter in (("_read_pulses", "pulses"), ("_read_version", "versions")):
            monkeypatch.setattr(topics, name, self._counting(getattr(topics, name), counter))

    def _counting(self, read, counter):
        def counted(*args):
            found = read(*args)
            setattr(self, counter, getattr(self, counter) + 1)
            return found

        return counted

    def pass_by(self):
        enough = self.pulses + 3
        wait_for(lambda: self.pulses >= enough, "three more pulses")


@pytest.fixture
def readings(monkeypatch):
    return Readings(monkeypatch)


@pytest.fixture
def follow(web, signed_in, open_stream, readings):
    """`follow("fay", "approvals")` opens her stream, and reads the first version of each topic into its `first`."""

    def opened(name, *names):
        client = signed_in(name)
        cookie = f"{settings.SESSION_COOKIE_NAME}={client.cookies[settings.SESSION_COOKIE_NAME].value}"
        stream = open_stream(f"{web.url}/live/stream?{urlencode({'topic': names}, doseq=True)}", {"Cookie": cookie})
        stream.client, stream.first = client, {}
        while len(stream.first) < len(names):
            stream.first |= stream.until("versions")
        return stream

    return opened


def hears_of(stream, *names):
    told, heartbeats = set(), 0
    while not told.issuperset(names) and heartbeats < 3:
        told |= set(news := stream.until("versions"))
        heartbeats += not news
    return told == set(names)


def test_each_page_is_told_of_a_decision(engine, ask, follow):
    run = ask(5)
    names = ["approvals", "needs", f"approval:{run.approvals.get()}", f"run:{run}", f"conversation:{run}"]
    stream = follow("ada", *names)
    engine.decide("fay", "approve")
    assert hears_of(stream, *names)


def test_the_queue_is_told_of_an_arrival_a_vote_an_escalation_and_a_delay(engine, ask, follow):
    ask(77)
    stream = follow("fay", "approvals")
    two = ask(2)
    assert hears_of(stream, "approvals")
    engine.decide("fay", "approve", engine.pending(two)[0])
    assert hears_of(stream, "approvals")
    engine.after(minutes=61)
    assert hears_of(stream, "approvals")
    stream = follow("rae", "approvals")
    ask(9)
    assert hears_of(stream, "approvals")


def test_a_row_that_another_release_writes_is_noticed(ask, follow):
    ask(77)
    stream = follow("fay", "approvals")
    Approval.objects.update(groups="|managers|finance|")
    assert hears_of(stream, "approvals")


@pytest.mark.parametrize(("query", "is_live"), [("q=&tool=refund", True), ("q=refund", False)])
def test_a_searched_queue_keeps_polling_since_the_index_learns_of_an_approval_later(signed_in, query, is_live):
    poll = re.search('<div id="queue-poll".*?>', signed_in("fay").get(f"/approvals/?{query}").text)[0]
    assert "every 2s" in poll
    assert ("data-live" in poll) is is_live


def test_the_dashboard_is_told_of_a_paused_run(engine, ask, follow):
    run, stream = ask(5), follow("opal", "needs")
    operating.pause(engine.cast.opal, run.id, BACKENDS)
    assert hears_of(stream, "needs")


def test_an_approval_is_told_of_its_deadline_with_no_worker_running(engine, ask, follow):
    topic = f"approval:{ask(77).approvals.get()}"
    stream = follow("ada", topic)
    engine.move_clock(hours=5)
    assert hears_of(stream, topic)


def test_consoles_at_rest_share_one_reading_and_make_no_query_of_their_own(ask, follow, readings):
    run = ask(5)
    for name in ("fay", "fin", "ada"):
        follow(name, "approvals", "needs", f"run:{run}", f"approval:{run.approvals.get()}")
    readings.pass_by()
    before = readings.versions
    readings.pass_by()
    assert readings.versions == before


def test_one_runs_page_costs_nothing_while_other_runs_move(ask, follow, readings):
    follow("ada", f"run:{ask(5)}")
    ask(6)
    readings.pass_by()
    assert readings.versions == 1


def test_readers_take_turns_so_a_change_does_not_update_them_all_at_once(ask, follow, readings, monkeypatch):
    monkeypatch.setitem(live.LISTS, "approvals", replace(live.LISTS["approvals"], shared_gap=3600))
    for name in ("fay", "fin", "abe"):
        follow(name, "approvals")
    ask(5), ask(6)
    wait_for(lambda: readings.versions > 3, "the first reader's turn")
    readings.pass_by()
    assert readings.versions == 4


def test_nobody_learns_of_another_teams_work_or_that_its_run_exists(engine, ask, follow, readings, monkeypatch):
    teams.assign(COMMAND_LINE, "goodwill", "managers")
    run, missing = ask(5, by="max"), "0" * 20
    approval = run.approvals.get().id
    hidden = [f"run:{run}", f"conversation:{run}", f"approval:{approval}", f"run:{missing}", f"approval:{missing}"]
    monkeypatch.setattr(topics, "HEARTBEAT_SECONDS", 0.3)
    stream = follow("opal", "approvals", "needs", *hidden)
    assert len({stream.first[name] for name in hidden}) == 1

    deciding.comment(engine.cast.max, approval, "Looks right.")
    ask(6, by="max")
    wait_for(lambda: readings.versions >= 12, "each topic that moved to be read again")
    assert [stream.until("versions") for _ in range(3)] == [{}] * 3


def test_a_page_is_told_when_its_reader_loses_the_right_to_it(ask, follow):
    stream = follow("opal", topic := f"run:{ask(5)}")
    teams.assign(COMMAND_LINE, "goodwill", "managers")
    assert hears_of(stream, topic)


def test_signing_out_ends_the_stream(follow):
    stream = follow("fay", "approvals")
    stream.client.post("/accounts/logout/", headers={"Host": "127.0.0.1"})
    assert list(stream) == []


def test_a_session_that_has_expired_is_told_of_no_more_changes(ask, follow):
    stream = follow("fay", "approvals")
    stream.client.session.model.objects.update(expire_date="2000-01-01T00:00Z")
    ask(5)
    assert list(stream) == []


def test_the_stream_ends_while_the_database_is_away_so_that_the_page_finds_out(follow, monkeypatch):
    def away(*_):
        raise OperationalError

    stream = follow("fay", "approvals")
    monkeypatch.setattr(admin_chain, "chain_head", away)
    monkeypatch.setattr(topics, "_read_version", away)
    assert list(stream) == []


@pytest.mark.parametrize("names", [[], ["runs"], ["run:x"], ["approvals:1"], [f"run:{n:020}" for n in range(21)]])
def test_bad_topics_are_refused(signed_in, names):
    assert signed_in("fay").get("/live/stream", {"topic": names}).status_code == 422


def test_the_stream_needs_a_sign_in(db):
    assert Client().get("/live/stream?topic=approvals").url.startswith("/accounts/login/")


def test_tabs_share_one_stream_stop_polling_and_poll_again_without_it(engine, ask, web, readings, open_as, monkeypatch):
    opened, closed, versions = count(1), count(1), topics.versions
    streams = {}

    async def counted(*args):
        streams["opened"] = next(opened)
        try:
            async for frame in versions(*args):
                yield frame
        finally:
            streams["closed"] = next(closed)

    monkeypatch.setattr(live, "versions", counted)
    ask(5)
    queue = open_as(f"{web.url}/approvals/", "fay")
    page = queue.context.new_page()
    page.clock.install()
    page.goto(web.url + engine.pending()[0].approval.get_absolute_url())
    page.get_by_text("Reject…").click()
    page.get_by_label("Reason").fill("Half a thou")
    page.wait_for_function("() => liveUpdates.isCurrent(document.getElementById('poll'))")
    wait_for(lambda: streams["opened"] - streams.get("closed", 0) == 1, "one stream for both tabs")
    page.evaluate("window.polls = 0; document.addEventListener('htmx:beforeSend', () => polls++)")
    page.clock.run_for(5000)
    assert page.evaluate("polls") == 0

    ask(6)
    expect(queue).to_have_title("(2) Approvals · Sayso")
    engine.decide("fin", "approve", engine.pending()[0])
    expect(page.get_by_text("Approved by fin")).to_be_visible()
    expect(page.get_by_label("Reason")).to_have_value("Half a thou")
    web.stop()
    expect(page.get_by_text("Connection lost")).to_be_visible()
