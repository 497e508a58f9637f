"""The queue on a wide screen, with the open approval in a pane beside it."""

import pytest
from playwright.sync_api import expect

from approvals.views import queue
from tests.approvals.views.test_browser import PHONE, shop  # noqa: F401
from tests.support.browser import accessibility_violations
from tests.support.engine import output


@pytest.fixture
def inbox(shop, site, open_as):  # noqa: F811
    """`inbox(20, 30)` asks for those refunds and opens the queue. `page.loads` lists the pages loaded since."""

    def open_queue(*amounts, name="abe"):
        runs = shop.ask(*amounts)
        page = open_as(f"{site}/approvals/", name)
        page.wait_for_load_state()
        page.runs, page.shop, page.loads = runs, shop, []
        page.on("load", lambda: page.loads.append(page.url))
        return page

    return open_queue


def row(page, amount):
    return page.locator("#queue li", has_text=f"Refund ${amount}.00")


def showing(page, heading):
    expect(page.locator("#pane h1")).to_contain_text(heading)
    page.wait_for_function("() => window.keysReady")


def choose(page, amount):
    row(page, amount).get_by_role("link").click()
    showing(page, f"${amount}.00")


def press(page, *keys, until):
    for key in keys:
        page.keyboard.press(key)
    showing(page, until)


def hold(page, method, address):
    """Keep back such requests, as a slow network would. Returns the list in which they gather."""
    held = []
    page.route(address, lambda route: held.append(route) if route.request.method == method else route.continue_())
    return held


def test_a_queue_is_approved_edited_and_rejected_without_a_page_load(engine, inbox, previewer):
    page = inbox(20, 30, 40)
    top = row(page, 40).bounding_box()
    choose(page, 20)
    page.get_by_role("button", name="Approve: Refund $20.00").click()
    showing(page, "$30.00")
    expect(page.locator("#pane-news")).to_contain_text("Before this: You approved “Refund $20.00 on order A1”.")
    expect(row(page, 20)).to_contain_text("Approved")
    engine.work()
    expect(page.locator("#pane-news")).to_contain_text("It has run.")
    assert (row(page, 40).bounding_box(), accessibility_violations(page)) == (top, [])
    page.get_by_role("link", name="Edit…").click()
    page.get_by_label("Amount").fill("$12.50")
    page.get_by_label("Order id").fill("B2")
    page.get_by_role("button", name="Review the change").click()
    page.get_by_role("heading", name="What you changed").wait_for()
    page.locator("#pane [data-confirm]").click()
    showing(page, "$40.00")
    page.get_by_text("Reject…").click()
    page.get_by_label("Reason").fill("Too late")
    page.get_by_role("button", name="Reject, and tell the agent").click()
    expect(page.get_by_role("heading", name="All done")).to_be_visible()
    expect(page.get_by_text("You rejected “Refund $")).to_be_visible()
    assert (output(engine.work(page.runs[2])), page.shop.amounts[0], page.loads) == (
        "Rejected by abe: Too late",
        20,
        [],
    )


def test_the_keyboard_clears_a_queue_that_is_longer_than_its_page(engine, inbox, monkeypatch):
    monkeypatch.setattr(queue, "PAGE_SIZE", 2)
    page = inbox(20, 30, 40, 50)
    press(page, "j", "j", until="$30.00")
    press(page, "Control+Enter", until="$20.00")
    press(page, "r", "N", "o", "Control+Enter", until="$40.00")
    press(page, "n", until="$50.00")
    page.keyboard.press("u")
    expect(row(page, 50).get_by_role("link")).to_be_focused()
    engine.work()
    assert (page.shop.amounts, len(engine.pending()), page.loads) == ([30], 2, [])


def test_back_forward_and_reload_keep_the_place_and_moving_keeps_unsent_words(inbox):
    page = inbox(20, 30)
    choose(page, 20)
    page.get_by_text("Reject…").click()
    page.get_by_label("Reason").fill("Half a thou")
    choose(page, 30)
    expect(page.get_by_label("Reason")).to_have_value("")
    page.go_back()
    showing(page, "$20.00")
    expect(page.get_by_label("Reason")).to_have_value("Half a thou")
    page.go_forward()
    showing(page, "$30.00")
    page.reload()
    showing(page, "$30.00")
    expect(row(page, 30).get_by_role("link")).to_have_attribute("aria-current", "true")


def test_back_from_the_review_finds_the_edit_as_it_was_typed(inbox, previewer):
    page = inbox(20)
    choose(page, 20)
    press(page, "e", until="Edit: ")
    page.get_by_label("Amount").fill("12.50")
    page.keyboard.press("Control+Enter")
    page.get_by_role("heading", name="What you changed").wait_for()
    page.go_back()
    expect(page.get_by_label("Amount")).to_have_value("12.50")


def test_the_address_of_an_open_approval_leads_to_it_where_there_is_no_pane(engine, inbox, site, open_as):
    page = inbox(20)
    choose(page, 20)
    phone, plain = (open_as(page.url, "abe", **options) for options in (PHONE, {"java_script_enabled": False}))
    plain.get_by_role("link", name="Open the approval").click()
    for each in (phone, plain):
        expect(each).to_have_url(site + engine.pending()[0].approval.get_absolute_url())


def test_a_second_click_or_key_press_does_not_decide_the_next_approval(engine, inbox):
    page = inbox(20, 30)
    choose(page, 20)
    page.clock.install()
    page.clock.pause_at(page.evaluate("Date.now() / 1000 + 60"))
    page.get_by_role("button", name="Approve: ").click()
    expect(page.locator("#pane h1")).to_contain_text("$30.00")
    sent, box = hold(page, "POST", "**/approvals/*/"), page.get_by_role("button", name="Approve: ").bounding_box()
    page.mouse.click(box["x"] + 20, box["y"] + 10)
    page.keyboard.press("Control+Enter")
    assert (page.locator("#pane").get_attribute("aria-busy"), sent, len(engine.pending())) == ("false", [], 1)


def test_on_a_slow_network_the_approval_that_was_left_cannot_be_decided(engine, inbox):
    page = inbox(20, 30)
    choose(page, 20)
    held = hold(page, "GET", f"**{engine.pending()[1].approval.get_absolute_url()}")
    with page.expect_request("**/approvals/*/"):
        page.keyboard.press("j")
    page.keyboard.press("Control+Enter")
    held[0].continue_()
    showing(page, "$30.00")
    assert len(engine.pending()) == 2


def test_no_key_decides_an_approval_once_the_window_is_too_narrow_to_show_it(engine, inbox):
    page = inbox(20)
    choose(page, 20)
    page.set_viewport_size(PHONE["viewport"])
    expect(page.locator("#pane")).to_have_attribute("inert", "")
    with page.expect_response("**/approvals/?had=*"):
        page.keyboard.press("Control+Enter")
    assert (len(engine.pending()), page.loads) == (1, [])


def test_a_decision_that_a_new_warning_stops_stays_in_the_pane(engine, inbox):
    page = inbox(20, 30)
    choose(page, 20)
    page.shop.ask(20)
    page.keyboard.press("Control+Enter")
    expect(page.locator("#warnings")).to_contain_text("Asked twice")
    showing(page, "$20.00")
    assert (len(engine.pending()), row(page, 20).locator(".settled").inner_text()) == (3, "")


def test_a_decision_whose_answer_is_lost_says_so_and_the_list_shows_what_became_of_it(engine, inbox):
    page = inbox(20, 30)
    choose(page, 20)
    page.get_by_text("Reject…").click()
    page.get_by_label("Reason").fill("Too late")
    page.route("**/approvals/*/", lambda route: (route.fetch(max_redirects=0), route.abort()), times=1)
    page.route("**/approvals/*/?seen=*", lambda route: route.abort())
    page.get_by_role("button", name="Reject, and tell the agent").click()
    expect(page.get_by_text("this may not be recorded")).to_be_visible()
    expect(row(page, 20)).to_contain_text("Rejected")
    page.unroute("**/approvals/*/?seen=*")
    expect(page.locator("#standing")).to_contain_text("Rejected by abe")
    expect(page.get_by_text("this may not be recorded")).to_have_count(0)
    assert (output(engine.work(page.runs[0])), len(engine.pending())) == ("Rejected by abe: Too late", 1)


def test_a_row_that_a_colleague_decides_is_marked_in_place_and_passed_over(inbox, site, open_as):
    page, fay = inbox(20, 30, 40), open_as(f"{site}/approvals/", "fay")
    choose(page, 20)
    choose(fay, 30)
    press(fay, "Control+Enter", until="$40.00")
    expect(row(page, 30)).to_contain_text("Approved")
    press(page, "Control+Enter", until="$40.00")
    page.get_by_role("link", name="1 decided").click()
    expect(page.locator("#queue li")).to_have_count(1)
    assert (page.locator("#pane h1").inner_text(), page.loads) == ("Refund $40.00 on order A1", [])


def test_a_group_is_ticked_and_decided_together_in_the_pane(engine, inbox):
    page = inbox(1, 2)
    page.get_by_role("checkbox", name="Tick all 2 of Refund").check()
    page.get_by_role("button", name="Approve the ticked").click()
    page.get_by_role("button", name="Approve 2").click()
    showing(page, "Approved 2")
    expect(row(page, 2)).to_contain_text("Approved")
    assert (engine.pending(), page.loads) == ([], [])
