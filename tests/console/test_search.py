import re

import pytest

from runs import digests
from runs.redaction.patterns import MASK
from sayso import tool, workflow
from tests.support.api import problem
from tests.support.browser import accessibility_violations
from tests.support.pages import link, words

FINANCE = "policies: [{name: pay, tools: [pay], then: ask, approvers: [finance]}]"


@tool(effect="read")
def look_up(order: str) -> dict:
    return {"note": "Her address is <b>ana@example.com</b> and her code is xyzzy"}


@tool(secret=["pin"])
def pay(order: str, pin: str) -> None:
    pass


@workflow
def payer(ctx, input):
    ctx.call(look_up, order=input)
    ctx.call(pay, order=input, pin="xyzzy")


@workflow
def echo(ctx, input):
    pass


@pytest.fixture
def run(engine):
    run = engine.run(payer, "ORD-1001", policies=FINANCE)
    engine.digest()
    return run


def listed(response):
    return re.findall(r'class="row-link" href="/(\w+)/(\w+)/"', response.text)


def listed_in_queue(response):
    return response.text.count("<li data-approval=")


@pytest.mark.both_databases
def test_it_lists_approvals_and_runs_with_the_masked_words_that_matched(run, signed_in):
    ada = signed_in("ada")
    assert listed(ada.get("/search/", {"q": "1001"})) == [("approvals", run.approvals.get().id), ("runs", run.id)]
    page = ada.get("/search/", {"q": "Ana@Example.com"})
    assert f"Result, step 1: Her address is <b>ana@example.com</b> and her code is {MASK}" in words(page)
    assert "<mark>&lt;b&gt;ana@example.com&lt;/b&gt;</mark>" in page.text
    assert "Nothing matches" in words(ada.get("/search/", {"q": "xyzzy"}))


def test_someone_who_cannot_open_it_gets_the_page_that_they_would_if_it_did_not_exist(run, signed_in, api):
    abe = signed_in("abe")
    for query in ("1001", "ana@example.com", run.id, run.approvals.get().id):
        assert words(abe.get("/search/", {"q": query})) == words(abe.get("/search/", {"q": "absent"}))
        assert api("abe").items("/runs", q=query) == api("abe").items("/approvals", q=query) == []
    assert len(listed(signed_in("fay").get("/search/", {"q": "1001"}))) == 2


def test_an_id_or_a_pasted_address_leads_to_its_page_even_before_it_is_indexed(engine, signed_in, api):
    run, ada = engine.run(payer, "1"), signed_in("ada")
    for each in (run, run.approvals.get()):
        address = each.get_absolute_url()
        for query in (f" {each.id.upper()} ", f"`{each.id}`.", f"https://sayso.example.com{address}steps/1/?at=2#x"):
            assert ada.get("/search/", {"q": query}).url == address
    assert [each["id"] for each in api("ada").items("/runs", q=run.id)] == [run.id]


def test_the_api_and_the_list_of_runs_join_it_with_other_filters(run, signed_in, api):
    assert [len(api("val").items("/runs", q="ana 1001", state=state)) for state in ("waiting", "failed")] == [1, 0]
    client = signed_in("val")
    page = client.get(link(client.get("/search/?q=1001"), "Filter these runs"))
    assert (run.id in page.text, "Search 1001" in words(page)) == (True, True)


@pytest.mark.on_postgresql
def test_common_words_find_the_same_approvals_and_a_long_list_is_counted(engine, signed_in, monkeypatch):
    engine.run(payer, "sofa red", policies=FINANCE)
    for order in ("sofa red", "sofa blue", "lamp red", "lamp blue"):
        engine.work(engine.start(payer, order))
    engine.digest()
    ada, asked = signed_in("ada"), ("sofas", "red sofa", "lamp sofa", "xyzzy")

    def found():
        pages = [ada.get("/approvals/", {"show": "waiting", "q": query}) for query in asked]
        return [(listed_in_queue(page), int(re.search(r"had=(\d+)", page.text)[1])) for page in pages]

    assert found() == [(3, 3), (2, 2), (0, 0), (0, 0)]
    monkeypatch.setattr("runs.search.queries._FEW", 1)
    monkeypatch.setattr("approvals.views.queue.PAGE_SIZE", 2)
    assert found() == [(2, 3), (2, 2), (0, 0), (0, 0)]


def test_a_search_of_ones_own_queue_leads_on_to_what_waits_for_others(run, signed_in):
    ada = signed_in("ada")
    onward = link(ada.get("/approvals/", {"q": "1001"}), "search all that wait")
    assert listed_in_queue(ada.get(onward)) == 1


def test_older_results_follow_on_further_pages(engine, signed_in):
    runs, client = [engine.run(echo, "Ana").id for _ in range(12)], signed_in("val")
    engine.digest()
    first = client.get("/search/?q=ana")
    second = client.get("/search/" + link(first, "Older runs").removeprefix("/search/"))
    assert [run_id for page in (first, second) for _, run_id in listed(page)] == runs[::-1]


@pytest.mark.parametrize(
    ("query", "said"), [("x" * 501, "500 characters"), (" ".join("abcdefghijklmnopq"), "16 words")]
)
def test_a_query_past_the_limits_is_refused(signed_in, api, query, said):
    assert said in problem(api("val").get("/runs", q=query), 422)
    for path in ("/search/", "/runs/", "/approvals/"):
        page = signed_in("val").get(path, {"q": query})
        assert (page.status_code, said in page.text) == (422, True)


@pytest.mark.parametrize("path", ["/search/", "/runs/", "/approvals/"])
def test_a_page_of_results_says_while_the_index_is_incomplete_and_sends_no_referer(engine, signed_in, path):
    engine.run(payer, "1001")
    digests.digest_due([])
    engine.move_clock(minutes=1)
    client = signed_in("ada")
    page = client.get(path, {"q": "1001"})
    assert ("still reading earlier runs" in words(page), 'content="strict-origin"' in page.text) == (True, True)
    engine.digest()
    assert "still reading" not in words(client.get(path, {"q": "1001"}))


def test_the_box_is_reached_by_its_key_and_fits_a_phone(run, site, open_as):
    page = open_as(f"{site}/runs/", "ada", viewport={"width": 375, "height": 700})
    assert page.locator(".top-inner").bounding_box()["height"] < 60  # One row.
    page.keyboard.press("/")
    page.keyboard.type("ord/1001\n")
    page.wait_for_url("**/search/?q=ord%2F1001")
    assert page.locator("mark").count() >= 2
    assert (page.evaluate("document.documentElement.scrollWidth"), accessibility_violations(page)) == (375, [])
    with page.expect_request(f"**/runs/{run.id}/") as opening:
        page.locator(".row-link").last.click()
    assert opening.value.headers["referer"] == f"{site}/"
