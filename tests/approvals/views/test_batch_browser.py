"""A batch, reviewed in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import accessibility_violations
from tests.support.engine import output
from tests.support.mailing import reminder

expect.set_options(timeout=30_000)
PHONE = {"viewport": {"width": 375, "height": 700}}


@pytest.mark.parametrize("options", [{}, PHONE | {"java_script_enabled": False}], ids=["desktop", "phone, no script"])
def test_thirty_emails_three_edits_and_two_drops_take_eight_clicks(engine, mailing, previewer, site, open_as, options):
    mailing.ask(30)
    page, clicks = open_as(f"{site}/approvals/", "abe", **options), []

    def click(role, name, of=None):
        within = page.locator(f"#item-{mailing.ids[of]}") if of else page
        clicks.append(within.get_by_role(role, name=name, exact=True).click())

    click("link", "Review 30 together: Send email")
    expect(page.get_by_text("Could you pay it this week?")).to_have_count(30)
    click("radio", "Drop", of="c4")
    for name in ("c2", "c11", "c29"):
        click("button", "Edit", of=name)
        expect(page.locator(f"#arg-{mailing.ids[name]}-body")).to_be_focused()
        page.keyboard.type("Sorry! ")
    click("radio", "Drop", of="c17")
    click("button", "Review your edits")
    expect(page.locator("#summary").get_by_text("Sorry!")).to_have_count(3)
    expect(page.get_by_role("heading", name="What your edits will do")).to_be_in_viewport()
    assert mailing.sent == {}
    click("button", "Approve 28, drop 2")
    expect(page.get_by_role("heading", name="Approved 28, dropped 2")).to_be_visible()

    assert len(clicks) == 8
    assert output(engine.work(mailing.run)).count("sent") == 28
    assert mailing.sent == {
        f"c{n}@example.com": "Sorry! " * (n in (2, 11, 29)) + reminder(n)["body"] for n in range(30) if n not in (4, 17)
    }


def test_the_button_follows_choices_made_by_keyboard_on_a_dark_phone(engine, mailing, site, open_as):
    page = open_as(site + mailing.ask(3), "abe", **PHONE, color_scheme="dark")
    page.get_by_role("radio", name="Approve").first.press("ArrowRight")
    expect(page.get_by_role("radio", name="Send back").first).to_be_checked()
    page.keyboard.press("ArrowRight")
    page.get_by_role("radio", name="Approve").last.press("ArrowLeft")
    expect(page.get_by_role("button", name="Approve 1, drop 1")).to_be_visible()
    assert accessibility_violations(page) == []
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    page.get_by_role("button", name="Approve 1, drop 1").press("Enter")
    expect(page.get_by_role("heading", name="Approved 1, dropped 1")).to_be_visible()
    assert [each.approval.id for each in engine.pending()] == [mailing.ids["c2"]]


def test_without_a_script_the_button_never_says_what_is_no_longer_true(mailing, site, open_as):
    page = open_as(site + mailing.ask(2), "abe", java_script_enabled=False)
    page.get_by_role("radio", name="Drop").first.click()
    expect(page.get_by_role("button", name="Approve 2")).to_be_hidden()
    page.get_by_role("button", name="Review your choices").click()
    expect(page.get_by_role("button", name="Approve 1, drop 1")).to_be_visible()


def test_an_approval_that_closes_while_it_is_open_says_what_it_would_do(engine, mailing, site, open_as):
    mailing.ask(2)
    page = open_as(f"{site}/approvals/{mailing.ids['c0']}/", "abe")
    expect(page.get_by_role("heading", name="What it will do")).to_be_visible()
    engine.decide("fay", "reject", engine.pending()[0])
    expect(page.get_by_role("heading", name="What it would do")).to_be_visible()
