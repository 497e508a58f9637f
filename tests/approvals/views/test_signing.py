"""The pages of an approval that must be signed with a passkey."""

import html
import json
import re

import pytest
from django.test import override_settings
from playwright.sync_api import expect

from approvals.answering.deciding import comment
from approvals.policies import catalogue, store
from approvals.policies.cautions import cautions
from approvals.policies.options import read_rule
from people.accounts import find_user
from tests.approvals.views.test_approval import words
from tests.support.browser import accessibility_violations
from tests.support.passkeys import at_localhost, give_passkey, local_client, plug_in
from tests.support.shop import Shop
from tests.support.signing import policy, sign

SLOW_FINGER = """() => {
  const get = navigator.credentials.get.bind(navigator.credentials);
  navigator.credentials.get = (options) => new Promise((done) => { window.touch = done; }).then(() => get(options));
}"""


@pytest.fixture
def shop(engine):
    shop = Shop()
    shop.run = engine.run(shop.goodwill, policies=policy())
    shop.id = engine.pending()[0].approval.id
    shop.page = f"/approvals/{shop.id}/"
    return shop


@pytest.fixture
def abe(cast):
    client = local_client()
    client.force_login(find_user("abe"))
    return client


def form_in(page, device):
    """The fields of the page's form that approves, once the device has been touched."""
    options = json.loads(html.unescape(re.search(r'data-options="([^"]+)"', page.text)[1]))
    hidden = dict(re.findall(r'type="hidden" name="([^"]+)" value="([^"]*)"', page.text))
    return hidden | {"decision": "approve", "credential": device.get(options)}


def test_a_form_that_is_sent_twice_signs_once(engine, shop, abe):
    device = give_passkey("abe")
    form = form_in(abe.get(shop.page), device)
    assert [abe.post(shop.page, form).status_code for _ in range(2)] == [302, 302]
    engine.work()
    assert (shop.amounts, words(abe.get(shop.page)).count("signed with a passkey")) == ([5], 1)


def test_someone_with_no_passkey_is_led_to_add_one_and_can_still_reject(shop, abe):
    page = abe.get(shop.page)
    assert f"/accounts/passkeys/add/?next={shop.page}" in page.text
    assert ('value="approve"' in page.text, 'value="reject"' in page.text) == (False, True)


def test_at_an_unsuitable_address_the_page_says_what_must_change(shop, abe):
    with override_settings(SAYSO_PUBLIC_URL="http://sayso.example"):
        assert "Passkeys need HTTPS" in words(abe.get(shop.page))


def test_without_javascript_nothing_is_approved_and_the_page_says_why(shop, abe):
    device = give_passkey("abe")
    page = abe.post(shop.page, form_in(abe.get(shop.page), device) | {"credential": ""})
    assert (page.status_code, "with JavaScript on" in words(page)) == (403, True)


def test_an_edit_is_signed_on_its_review(engine, shop, abe, monkeypatch):
    monkeypatch.setattr("approvals.views.editing._QUICK_PREVIEW_SECONDS", 0)
    device, raw = give_passkey("abe"), json.dumps({"order_id": "A1", "amount": 3})
    review = abe.post(f"{shop.page}edit/", {"raw": raw}).url
    form = form_in(abe.get(review), device)
    refused = abe.post(review, form | {"credential": ""})
    assert (refused.status_code, "with JavaScript on" in words(refused)) == (403, True)
    assert abe.post(review, form).status_code == 302
    engine.work()
    assert (shop.amounts, engine.pending()) == ([3], [])


def test_the_api_cannot_approve_it_and_shows_who_signed(engine, shop, api):
    address = f"/approvals/{shop.id}"
    assert api("abe").post(f"{address}/decisions", {"decision": "approve"}).status_code == 403
    sign(engine, "abe", give_passkey("abe"))
    shown = api("abe").get(address).json()
    assert (shown["confirm"], [each["signed"] for each in shown["decisions"]]) == ("passkey", [True])


def test_the_editor_saves_the_demand_and_warns_until_enough_people_can_sign(cast, signed_in):
    rule = read_rule({"name": "signed", "then": "ask", "confirm": "passkey", "approvers": "finance"})
    give_passkey("abe")
    assert "nobody who may approve has a passkey" in " ".join(cautions(rule, [], catalogue.load()))
    give_passkey("fay")
    assert cautions(rule, [], catalogue.load()) == []
    store.save(cast.ada, [rule])
    assert re.search(r'name="confirm"[^>]* checked', signed_in("ada").get("/policies/edit/?name=signed").text)


def test_in_chromium_it_is_signed_in_the_queues_pane_while_the_page_is_redrawn(engine, shop, site, open_as):
    page = open_as(f"{at_localhost(site)}{shop.page}", "abe", viewport={"width": 375, "height": 667})
    device = plug_in(page)
    page.get_by_role("link", name="Add a passkey").click()
    page.get_by_role("button", name="Add a passkey").click()
    page.wait_for_url(at_localhost(site) + shop.page)
    assert accessibility_violations(page) == []

    page.set_viewport_size({"width": 1400, "height": 900})
    page.goto(f"{at_localhost(site)}/approvals/")
    page.locator("#queue .row-link").click()
    approve = page.locator("#pane #approve")
    device("setUserVerified", isUserVerified=False)
    approve.click()
    expect(page.locator("[data-passkey-problem]")).to_contain_text("No passkey was used")
    device("setUserVerified", isUserVerified=True)
    page.evaluate(SLOW_FINGER)
    approve.dblclick()
    comment(engine.cast.fay, shop.id, "It looks right.")
    expect(page.locator("#decision")).to_contain_text("It looks right.")
    page.evaluate("touch()")
    expect(page.get_by_role("heading", name="All done")).to_be_visible()
    engine.work()
    assert shop.amounts == [5]
