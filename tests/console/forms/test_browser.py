"""Double taps, reloads and Back in Chromium, without JavaScript."""

import threading

import pytest
from playwright.sync_api import expect

from people.models import Token
from tests.support.engine import at
from tests.support.shop import Shop


@pytest.fixture
def token_page(cast, site, open_as):
    page = open_as(f"{site}/people/tokens/add/", "ada", typing=True, java_script_enabled=False)
    page.get_by_label("Acts as").select_option("rae")
    page.get_by_label("What it is for").fill("Billing")
    return page


def test_reloading_a_result_shows_it_again_and_back_offers_nothing_to_send_again(token_page):
    token_page.get_by_role("button", name="Make it").click()
    secret = token_page.locator("#secret").inner_text()
    token_page.reload()
    assert token_page.locator("#secret").inner_text() == secret
    token_page.go_back()
    assert token_page.get_by_label("What it is for").input_value() == ""
    token_page.get_by_role("button", name="Make it").click()
    assert Token.objects.count() == 1


def test_back_still_restores_what_was_typed_and_never_sent(token_page):
    token_page.get_by_role("link", name="Overview").click()
    token_page.go_back()
    assert token_page.get_by_label("What it is for").input_value() == "Billing"


def test_a_second_tap_while_a_slow_answer_is_on_its_way_says_that_it_was_approved(engine, site, open_as):
    shop = Shop()
    engine.run(shop.goodwill, 5)
    page = open_as(site + engine.pending()[0].approval.get_absolute_url(), "abe", java_script_enabled=False)
    box = page.get_by_role("button", name="Approve").bounding_box()
    answered, delivered = threading.Event(), threading.Event()

    def hold_back():
        answered.set()
        delivered.wait(60)

    def tap():
        for event in ("mousePressed", "mouseReleased"):
            where = {"x": box["x"] + 9, "y": box["y"] + 9, "button": "left", "clickCount": 1}
            mouse.send("Input.dispatchMouseEvent", {"type": event, **where})

    mouse = page.context.new_cdp_session(page)
    with at("form:answered", hold_back):
        tap()
        assert answered.wait(60)
        with page.expect_request(lambda request: request.method == "POST"):
            tap()
        delivered.set()
    expect(page.get_by_text("You approved “Refund $")).to_be_visible(timeout=60_000)
    engine.work()
    assert shop.amounts == [5]
