import pytest
from playwright.sync_api import expect

from approvals.policies import store
from approvals.policies.rules import Rule, Then
from tests.support.browser import accessibility_violations
from tests.support.shop import Shop

PHONE = {"width": 375, "height": 800}


def test_a_condition_is_checked_as_it_is_typed(example, site, open_as):
    page = open_as(f"{site}/policies/edit/", "ada")
    page.get_by_label("Name", exact=True).fill("huge")
    page.get_by_label("Approvals needed").fill("2")
    page.get_by_label("Deny").check()
    page.get_by_label("refund", exact=True).check()
    page.get_by_role("button", name="Edit as text").click()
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


def test_choosing_a_tool_to_try_shows_its_own_form(example, site, open_as):
    page = open_as(f"{site}/policies/try/", "ada")
    page.get_by_label("Tool").select_option("send_email")
    page.get_by_label("Kind", exact=True).select_option("receipt")
    page.get_by_label("To", exact=True).fill("eve@example.org")
    page.get_by_role("button", name="See which policy decides").click()
    expect(page.get_by_text("no mail to the café decides")).to_be_visible()


def test_an_admin_builds_the_refund_policies_without_typing_a_condition(engine, cast, site, open_as):
    shop = Shop()
    engine.load(shop.goodwill, policies="policies: []")
    page = open_as(f"{site}/policies/", "ada")

    def begin(name, comparison, amount, outcome):
        page.get_by_role("link", name="Add a policy").click()
        page.get_by_label("Name", exact=True).fill(name)
        page.get_by_label("refund", exact=True).check()
        page.get_by_label("What to check").select_option(label="Amount")
        page.get_by_label("Comparison").select_option(label=comparison)
        page.get_by_label("Value", exact=True).fill(amount)
        page.get_by_label(outcome, exact=True).check()

    begin("Small refunds", "is less than", "$20", "Allow")
    expect(page.locator("#reading")).to_have_text("Allow refund when the amount is less than 20 (but not negative).")
    expect(page.get_by_label("Negative numbers").locator(":checked")).to_have_text("Do not match")
    page.get_by_role("button", name="Try a call").click()
    page.get_by_label("Order id", exact=True).fill("A1")
    page.get_by_label("Amount", exact=True).fill("19.99")
    page.get_by_role("button", name="See which policy decides").click()
    expect(page.locator("#verdict")).to_contain_text("Small refunds decides")
    assert accessibility_violations(page) == []
    page.get_by_role("button", name="Save policy").click()

    begin("Large refunds", "is more than", "500", "Ask a person")
    page.get_by_label("finance", exact=True).check()
    page.get_by_label("Approvals needed").fill("2")
    page.get_by_role("button", name="Save policy").click()
    expect(page.get_by_text("Ask 2 people in finance about refund when the amount is more than 500.")).to_be_visible()
    expect(page.get_by_text("Warning.")).to_have_count(0)

    shop.paid["A1"] = 5000.0
    runs = {amount: engine.run(shop.goodwill, amount) for amount in (19, 20, 500, 501, -5)}
    assert shop.amounts == [19]
    waiting = {amount: detail.shown["terms"] for amount, run in runs.items() for detail in engine.pending(run)}
    asked = {amount: (list(terms["approvers"]), terms["quorum"]) for amount, terms in waiting.items()}
    assert asked == {20: ([], 1), 500: ([], 1), 501: (["finance"], 2), -5: ([], 1)}
    for who, paid in (("fay", [19]), ("fin", [19, 501])):
        engine.decide(who, "approve", *engine.pending(runs[501]))
        engine.work()
        assert shop.amounts == paid


def test_the_editor_works_without_javascript(example, site, open_as):
    page = open_as(f"{site}/policies/", "ada", java_script_enabled=False, viewport=PHONE)
    page.get_by_label("Change large-refunds").click()
    page.get_by_label("Time to answer").fill("2 days")
    page.get_by_role("button", name="Add a row").press("Enter")
    expect(page.get_by_label("What to check").last).to_be_focused()
    page.get_by_label("What to check").last.select_option(label="The requester’s groups")
    page.get_by_label("Comparison").last.select_option(label="does not include")
    page.get_by_label("Value", exact=True).last.fill("managers")
    page.get_by_role("button", name="Save policy").click()
    page.get_by_label("Move large-refunds up").click()
    page.get_by_role("button", name="Save as version 3").click()
    page.get_by_label("Remove small-refunds").click()
    page.get_by_role("button", name="Save as version 4").click()
    expect(page.get_by_text("Saved version 4")).to_be_visible()
    assert [(rule.name, rule.timeout) for rule in store.current().rules[:1]] == [("large-refunds", 2 * 86400)]
    assert store.current().rules[0].when == 'args.amount > 500 && !("managers" in requester.groups)'


@pytest.mark.parametrize("scheme", [pytest.param("light", marks=pytest.mark.full), "dark"])
def test_every_page_is_accessible_and_fits_a_phone(example, cast, site, open_as, scheme):
    store.save(cast.ada, [Rule(name="x" * 100, then=Then.ASK), *example[1:]])
    page = open_as(f"{site}/policies/", "ada", viewport=PHONE, color_scheme=scheme)
    pages = ["", "edit/?name=large-refunds", "import/", "try/", "suggestions/", "versions/", "versions/2/"]
    for address in [*pages, "versions/1/restore/"]:
        page.goto(f"{site}/policies/{address}")
        assert accessibility_violations(page) == [], address
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"], address
