import pytest
from playwright.sync_api import expect

from approvals.policies import store
from approvals.policies.rules import Rule, Then
from tests.support.browser import accessibility_violations

PHONE = {"width": 375, "height": 800}


def test_a_condition_is_checked_as_it_is_typed(example, site, open_as):
    page = open_as(f"{site}/policies/edit/", "ada")
    page.get_by_label("Name", exact=True).fill("huge")
    page.get_by_label("Approvals needed").fill("2")
    page.get_by_label("Deny").check()
    page.get_by_label("refund", exact=True).check()
    page.get_by_role("button", name="args.amount").click()
    page.keyboard.type(" >")
    expect(page.locator("#id_when_error")).to_contain_text("ends too soon")
    page.keyboard.type(" 9000")
    expect(page.get_by_role("status")).to_contain_text("Deny refund when the amount is more than 9000.")
    page.get_by_label("Name", exact=True).press("Enter")
    expect(page.get_by_text("no past calls")).to_be_visible()
    assert store.current().version == 1
    page.get_by_role("button", name="Save policy").click()
    expect(page.get_by_text("Saved version 2")).to_be_visible()
    assert store.current().rules[-1] == Rule(name="huge", then=Then.DENY, tools=("refund",), when="args.amount > 9000")


def test_choosing_a_tool_to_try_fills_in_its_arguments(example, site, open_as):
    page = open_as(f"{site}/policies/try/", "ada")
    page.get_by_label("Tool").select_option("send_email")
    expect(page.get_by_label("Arguments")).to_contain_text("receipt")
    page.get_by_role("button", name="See which policy decides").click()
    expect(page.get_by_text("no mail to the café decides")).to_be_visible()


def test_the_editor_works_without_javascript(example, site, open_as):
    page = open_as(f"{site}/policies/", "ada", java_script_enabled=False, viewport=PHONE)
    page.get_by_label("Change large-refunds").click()
    page.get_by_label("Time to answer").fill("2 days")
    page.get_by_role("button", name="Save policy").click()
    page.get_by_label("Move large-refunds up").click()
    page.get_by_role("button", name="Save as version 3").click()
    page.get_by_label("Remove small-refunds").click()
    page.get_by_role("button", name="Save as version 4").click()
    expect(page.get_by_text("Saved version 4")).to_be_visible()
    assert [(rule.name, rule.timeout) for rule in store.current().rules[:1]] == [("large-refunds", 2 * 86400)]


@pytest.mark.parametrize("scheme", [pytest.param("light", marks=pytest.mark.full), "dark"])
def test_every_page_is_accessible_and_fits_a_phone(example, cast, site, open_as, scheme):
    store.save(cast.ada, [Rule(name="x" * 100, then=Then.ASK), *example[1:]])
    page = open_as(f"{site}/policies/", "ada", viewport=PHONE, color_scheme=scheme)
    pages = ["", "edit/?name=large-refunds", "import/", "try/", "suggestions/", "versions/", "versions/2/"]
    for address in [*pages, "versions/1/restore/"]:
        page.goto(f"{site}/policies/{address}")
        assert accessibility_violations(page) == [], address
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"], address
