"""What keeps pages quick however much is stored: few queries for a poll, and few events decrypted for a page."""

import html
import re

import pytest
from django.db import connection
from django.db.models import Q
from django.test.utils import CaptureQueriesContext

from runs.control.forking import ForkOptions, fork
from runs.journal import Journal
from runs.models import Event
from runs.models.journal import LONG
from runs.selectors import snapshots
from sayso import Budget, workflow
from tests.support.pages import words
from tests.support.shop import Shop


@pytest.mark.both_databases
def test_a_poll_with_no_news_makes_few_queries_and_reads_no_event(engine, signed_in):
    shop, client = Shop(), signed_in("fay")
    run = engine.run(shop.goodwill, 600)
    for page, most in {
        "/": 7,
        "/approvals/": 6,
        f"/runs/{run.id}/": 6,
        f"/approvals/{run.approvals.get()}/": 6,
    }.items():
        address = html.unescape(re.search(r'hx-get="([^"]*)" hx-trigger="every', client.get(page).text)[1])
        with CaptureQueriesContext(connection) as queries:
            assert client.get(address, headers={"HX-Trigger": "needs"}).status_code in (200, 204)
        made = [query["sql"] for query in queries if "people_installation" not in query["sql"]]
        assert len(made) <= most, made
        assert not [sql for sql in made if '"runs_event"."payload"' in sql]


def test_no_page_of_a_long_run_decrypts_all_of_it(engine, signed_in, api, cast, monkeypatch):
    shop, decode, decrypted = Shop(), Journal.decode, []

    @workflow(budget=Budget(steps=1000))
    def audit(ctx, input):
        ctx.plan(["Read every order"])
        for _ in range(298):
            ctx.call(shop.get_order, order_id="A1")
        ctx.call(shop.refund, order_id="A1", amount=5)

    run, client = engine.run(audit), signed_in("ada")
    other = engine.work(fork(cast.ada, run.id, ForkOptions(299, result="Another.")))
    monkeypatch.setattr(Journal, "decode", lambda *given: decrypted.append(given[1][0]) or decode(*given))
    pages = {
        f"/runs/{run.id}/steps/150/": "Read every order",
        f"/runs/{run.id}/compare/?with={other.id}": "at step 299",
        f"/approvals/{run.approvals.get()}/": "Read every order",
    }
    for page, expected in pages.items():
        decrypted.clear()
        assert expected in words(client.get(page))
        assert len(set(decrypted)) < 110, page
    decrypted.clear()
    steps = api("ada").get(f"/runs/{run.id}/steps?cursor=100&limit=20").json()
    assert ([step["number"] for step in steps["items"]], steps["next"]) == ([*range(101, 121)], "120")
    assert len(decrypted) < 30


def test_the_state_at_a_step_is_what_the_whole_journal_gives(engine, monkeypatch):
    shop = Shop()

    @workflow(budget=Budget(tool_calls=50, active_seconds=600))
    def varied(ctx, input):
        for number in range(16):
            ctx.call(shop.get_order, order_id="A1")
            if number == 2:
                ctx.plan(["Look", "Refund"])
            elif number == 5:
                ctx.sleep(0)
            elif number == 9:
                ctx.note("seen", number)
            elif number == 12:
                ctx.call(shop.refund, order_id="A1", amount=5)

    engine.load(varied)
    run = engine.start(varied)
    engine.crash("after:call.succeeded", times=10)
    engine.work()
    engine.decide("fay", "approve")
    run = engine.work(run)
    states = [snapshots.state_at(run, number) for number in range(1, run.steps + 2)]
    monkeypatch.setattr(snapshots, "NOT_ROUTINE", Q(seq__gt=0))  # So that the whole journal is read.
    assert (run.state, len(states)) == ("completed", 21)
    assert states == [snapshots.state_at(run, number) for number in range(1, run.steps + 2)]


def test_what_every_page_needs_takes_few_queries(engine, signed_in):
    run, client = engine.run(Shop().goodwill, 5), signed_in("ada")
    for page, most in {"/accounts/logout/": 4, "/runs/": 9, f"/runs/{run.id}/waterfall/": 16}.items():
        with CaptureQueriesContext(connection) as queries:
            assert client.get(page).status_code == 200
        assert len([query for query in queries if "people_installation" not in query["sql"]]) <= most, page


def test_a_timeline_decrypts_each_of_its_calls_once(engine, signed_in, monkeypatch):
    shop, decode, decrypted = Shop(), Journal.decode, []

    @workflow
    def reader(ctx, input):
        for _ in range(3):
            ctx.call(shop.get_order, order_id="A1")

    run, client = engine.run(reader), signed_in("ada")
    monkeypatch.setattr(Journal, "decode", lambda *given: decrypted.append(given[1][0]) or decode(*given))
    assert client.get(f"/runs/{run.id}/").status_code == 200
    assert [decrypted.count(event.seq) for event in run.events.filter(step__gt=1)] == [1, 1]


@pytest.mark.both_databases
def test_the_steps_of_a_long_run_are_found_without_reading_its_other_events(engine):
    run = engine.run(Shop().goodwill, 5)
    columns = {"run": run, "version": 1, "at": run.created_at, "type": "call.succeeded"}
    Event.objects.bulk_create(Event(seq=seq, step=seq, **columns) for seq in range(LONG - 1, 6 * LONG))
    connection.cursor().execute("ANALYZE runs_event")
    run.head_seq = 6 * LONG
    with CaptureQueriesContext(connection) as queries:
        assert [event.seq for event in run.events_where(step__in=[LONG, 3 * LONG])] == [LONG, 3 * LONG]
    with connection.cursor() as cursor:
        cursor.execute(f"{connection.ops.explain_query_prefix()} {queries[0]['sql']}")
        assert "late_events_by_step" in str(cursor.fetchall())


def test_a_page_of_a_wide_map_has_half_as_many_events(engine, signed_in, monkeypatch):
    @workflow
    def child(ctx, input):
        return input

    @workflow
    def parent(ctx, input):
        ctx.map(child, list(range(5)))

    monkeypatch.setattr("runs.views.run.SIZE", 4)
    engine.load(parent, child)
    run = engine.work(engine.start(parent))
    assert f"{run.head_seq - 2} earlier events" in words(signed_in("ada").get(f"/runs/{run.id}/"))
