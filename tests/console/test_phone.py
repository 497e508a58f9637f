"""Every page at a phone's width, with text twice its usual size."""

from collections import defaultdict
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from django.urls import resolve
from playwright.sync_api import expect

from sayso import Preview, tool, workflow
from tests.console.forms.conftest import walk  # noqa: F401
from tests.console.test_roles import ROUTES
from tests.support.forms import form_on

PHONE = {"viewport": {"width": 375, "height": 667}}
LAYOUT_PROBLEMS = (Path(__file__).parents[1] / "support" / "layout.js").read_text()
UNFOLD = "document.querySelectorAll('main details:not(.menu)').forEach(each => (each.name = '', each.open = true))"


@tool
def wire(amount: float, lines: list[dict]) -> None: ...


@wire.preview
def _(amount: float):
    changes = {"Paid for the order": ("$1,250.00", "$0.00"), "Balance": (12_500.25, 11_250.25)}
    return Preview(f"Refund ${amount:,.2f} to Eva Lindqvist", changes=changes)


@workflow
def wiring(ctx, input):
    ctx.call(wire, amount=1250, lines=[{"item": "Grinder", "price": "$1,250.00"}])


def with_text_of(page, pixels):
    """As a person sets it in the browser, so that media queries follow it too."""
    sizes = {"standard": pixels, "fixed": pixels * 13 // 16}
    page.context.new_cdp_session(page).send("Page.setFontSizes", {"fontSizes": sizes})
    return page


def is_in_sight(locator):
    return locator.evaluate(
        """element => {
            const { left, top, width, height } = element.getBoundingClientRect();
            const corners = [[left + 8, top + 2], [left + width - 8, top + height - 2]];
            return corners.every((corner) => element.contains(document.elementFromPoint(...corner)));
        }"""
    )


def view_of(address):
    return resolve(urlsplit(address).path).func


def test_no_page_overflows_overlaps_or_breaks_an_amount(engine, walk, site, open_as):  # noqa: F811
    approval = engine.pending(engine.run(wiring))[0].approval
    editing = form_on(walk.client, f"{approval.get_absolute_url()}edit/", "Review")
    review = editing.send("Review", **{"arg-amount": "1,100.00", "arg-lines-0-~1": "$1,100.00"}).url
    addresses = [editing.page, review, "/approvals/?show=closed", *(each.address for each in walk.pages())]
    # The table of routes is complete, so it has the pages that no link here leads to.
    ids, linked = defaultdict(lambda: 1, run=approval.run_id, approval=approval.id), set(map(view_of, addresses))
    for address in (path.format_map(ids) for method, path, *_ in ROUTES if method == "get" and "/api/" not in path):
        if view_of(address) not in linked and b"<main" in getattr(walk.client.get(address), "content", b""):
            addresses.append(address)
    page, found = with_text_of(open_as(site, "ada", **PHONE), 32), {}
    for address in dict.fromkeys(addresses):
        page.goto(site + address)
        found[address] = page.evaluate(f"{UNFOLD}; {LAYOUT_PROBLEMS}")
    assert ({address: problems for address, problems in found.items() if problems}, len(found) > 50) == ({}, True)


def test_audit_s_dates_fit_their_fields_at_the_usual_size_too(cast, site, open_as):
    page = open_as(site, "ada", **PHONE)
    for address in ("/audit/", "/audit/evidence/"):
        page.goto(site + address)
        assert (page.locator("[type=date]").count(), page.evaluate(LAYOUT_PROBLEMS)) == (2, [])


def test_with_large_text_the_links_that_leave_the_header_are_in_its_menu(cast, site, open_as):
    page = with_text_of(open_as(f"{site}/approvals/", "ada", **PHONE), 32)
    expect(page.get_by_role("navigation", name="Main").get_by_role("link")).to_have_text(["Approvals"])
    page.get_by_text("Menu").click()
    expect(page.get_by_role("link", name="Runs")).to_be_in_viewport(ratio=1)


@pytest.mark.parametrize("has_script", [True, False], ids=["script", "no script"])
def test_the_first_screen_of_an_approval_points_to_its_decision(engine, site, open_as, has_script):
    engine.run(wiring)
    address = site + engine.pending()[0].approval.get_absolute_url()
    page = open_as(address, "abe", java_script_enabled=has_script, **PHONE)
    signpost, approve = page.get_by_text("Go to your decision"), page.get_by_role("button", name="Approve")
    expect(approve).not_to_be_in_viewport()
    expect(signpost).to_be_in_viewport(ratio=1)
    signpost.click()
    expect(approve).to_be_in_viewport(ratio=1)
    expect(signpost).to_be_visible(visible=not has_script)


def test_the_refresh_notice_covers_nothing_and_moves_nothing(engine, site, open_as):
    engine.run(wiring)
    page = with_text_of(open_as(f"{site}/approvals/", "abe", **PHONE), 32)
    page.get_by_role("checkbox", name="Refund").check()
    page.evaluate("scrollTo(0, 0)")
    before = page.locator(".row-link").bounding_box()
    engine.run(wiring)
    expect(page.get_by_role("link", name="1 new")).to_be_visible(timeout=30_000)
    assert (page.locator(".row-link").bounding_box(), page.evaluate(LAYOUT_PROBLEMS)) == (before, [])
    page.get_by_role("button", name="Reject the ticked").scroll_into_view_if_needed()
    assert [is_in_sight(each) for each in page.get_by_role("button", name="the ticked").all()] == [True, True]
