"""Double taps, reloads and Back in Chromium, without JavaScript."""

import pytest

from people.models import Token


@pytest.fixture
def token_page(cast, site, open_as):
    page = open_as(f"{site}/people/tokens/add/", "ada", java_script_enabled=False)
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
