"""What the queue's page and its poll say."""

import html
import re

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from sayso import Preview, tool, workflow
from tests.approvals.views.test_approval import words
from tests.support.shop import Shop


@tool(reversible=True)
def tag(name: str) -> None: ...


tag.preview(lambda name: Preview(f"Tag as {name}"))


@workflow
def tagger(ctx, input):
    ctx.call(tag, name=input)


@pytest.fixture
def ask(engine):
    """`ask(20, "red")` asks for a refund of each number and a tag of each word, in that order."""
    shop = Shop()
    engine.load(shop.goodwill, tagger)
    return lambda *inputs: [
        engine.work(engine.start(tagger if isinstance(each, str) else shop.goodwill, each)) for each in inputs
    ]


def listing(page):
    return words(page).partition("Apply")[2].partition("Tick all")[0].strip()


def badges(page):
    rows = re.findall(r"<li data-approval.*?</li>", page.text, re.DOTALL)
    return [re.findall(r'class="badge[^>]*>(.*?) <', row) for row in rows]


def poll_of(client):
    address = html.unescape(re.search(r'hx-get="([^"]*)" hx-trigger="every', client.get("/approvals/").text)[1])
    return lambda: client.get(address).text


def test_what_is_alike_is_grouped_and_what_it_shares_is_said_once(ask, signed_in):
    ask(20, "red", 30, "blue")
    assert listing(signed_in("abe").get("/approvals/")) == (
        "Refund 2 goodwill cannot be undone expire in 3 days Refund $20.00 on order A1 Refund $30.00 on order A1 "
        "Tag 2 tagger can be undone expire in 3 days Tag as red Tag as blue"
    )


def test_a_row_has_a_badge_only_for_what_sets_it_apart(ask, signed_in):
    ask(20, 30, 20)
    assert badges(signed_in("abe").get("/approvals/")) == [["Asked twice"], [], ["Asked twice"]]


def test_a_warning_on_every_row_of_a_group_stands_in_its_heading(ask, signed_in):
    ask(20, 20)
    page = signed_in("abe").get("/approvals/")
    assert (badges(page), listing(page).startswith("Refund 2 Asked twice goodwill")) == ([[], []], True)


def test_decided_keeps_its_order_and_badges_only_what_was_not_simply_approved(engine, ask, signed_in):
    for run, decision in zip(ask(20, "red", 30), ("approve", "approve", "reject"), strict=True):
        engine.decide("abe", decision, engine.pending(run)[0])
    page = signed_in("abe").get("/approvals/?show=closed")
    assert re.findall(r"\$\d+|as red", words(page)) == ["$30", "as red", "$20"]
    assert badges(page) == [["Rejected"], [], []]


def test_a_long_title_is_never_cut_inside_an_amount(ask, signed_in):
    ask(f"{'long ' * 25}an $1,250.00 more")
    assert "long an …" in listing(signed_in("abe").get("/approvals/"))


def test_the_poll_marks_decided_rows_and_announces_only_other_people_s_decisions(engine, ask, signed_in):
    own, other, _ = (engine.pending(run)[0] for run in ask(20, 30, 40))
    poll = poll_of(signed_in("abe"))
    engine.decide("abe", "approve", own)
    assert ('id="news"' in poll(), '#count-mine">2<' in poll()) == (False, True)
    engine.decide("fay", "reject", other)
    marks = dict(re.findall(r'#settled-(\w+)"><span[^>]*>([^<]*)', poll()))
    assert (marks, "1 decided" in poll()) == ({own.approval.id: "Approved", other.approval.id: "Rejected"}, True)


@pytest.mark.both_databases
def test_the_page_takes_no_more_bytes_or_queries_as_more_approvals_wait(ask, signed_in):
    client = signed_in("abe")

    def cost_after(inputs):
        ask(*inputs)
        client.get("/approvals/")
        with CaptureQueriesContext(connection) as queries:
            size = len(client.get("/approvals/").content)
        return size, len([query for query in queries if "people_installation" not in query["sql"]])

    (size, queries), (later_size, later_queries) = cost_after(range(100, 126)), cost_after([f"t{n}" for n in range(40)])
    assert (later_queries, later_size - size < 100, size < 40_000) == (queries, True, True)


@pytest.mark.parametrize(("number", "rows"), [("", 2), ("2", 1), ("9", 1), ("x", 2), ("0", 2)])
def test_a_filtered_list_is_paged(ask, signed_in, monkeypatch, number, rows):
    monkeypatch.setattr("approvals.views.queue.PAGE_SIZE", 2)
    ask(20, "red", 30, 40)
    page = signed_in("abe").get("/approvals/", {"tool": "refund", "page": number})
    assert (len(badges(page)), "?tool=refund&amp;had=3" in page.text.replace(f"&amp;page={number}", "")) == (rows, True)


def test_a_filter_is_applied_once_for_the_page_and_its_count(ask, signed_in):
    ask(20, "red")
    client = signed_in("abe")
    with CaptureQueriesContext(connection) as queries:
        client.get("/approvals/?show=closed&tool=refund")
    assert sum("'refund'" in query["sql"] for query in queries) == 1
