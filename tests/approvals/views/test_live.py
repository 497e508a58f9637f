"""An open page, in Chromium, while other people and the clock change what it should say."""

import pytest
from playwright.sync_api import expect

from approvals.answering import deciding
from approvals.gate import BACKENDS
from approvals.models import Decision
from people.accounts import set_user
from people.roles import COMMAND_LINE
from runs.control import operating
from tests.approvals.views.test_browser import PHONE, fits
from tests.support.browser import accessibility_violations
from tests.support.shop import Shop

TWO = """policies: [{name: two, tools: [refund], when: args.amount > 500, then: ask, approvers: [finance], quorum: 2},
  {name: late, tools: [refund], when: args.amount == 77, then: ask, approvers: [finance], timeout: 4h,
   escalate: [{after: 1h, to: [managers]}]}]"""


@pytest.fixture
def shop(engine):
    shop = Shop()
    engine.load(shop.goodwill, policies=TWO)
    shop.ask = lambda amount: engine.pending(engine.work(engine.start(shop.goodwill, amount)))[0]
    return shop


@pytest.fixture
def visit(site, open_as):
    return lambda detail, name, **options: open_as(site + detail.approval.get_absolute_url(), name, **options)


def button(page, name):
    return page.get_by_role("button", name=name)


def test_two_people_see_each_others_votes_and_comments_as_they_come(engine, shop, visit):
    detail = shop.ask(600)
    fay, fin = visit(detail, "fay"), visit(detail, "fin", **PHONE)
    fin.get_by_text("Reject…").click()
    fin.get_by_label("Reason").fill("Half a thou")
    button(fay, "Approve, as one of 2").click()
    expect(button(fin, "Approve: Refund $600.00")).to_be_visible()
    deciding.comment(engine.cast.max, detail.approval.id, "The maker pays this one.")
    expect(fin.locator("#decision")).to_contain_text("The maker pays this one.")
    fay.get_by_text("Take back…").click()
    button(fay, "Take back my approval").click()
    expect(button(fin, "Approve, as one of 2")).to_be_visible()
    expect(fin.get_by_label("Reason")).to_be_focused()
    assert (fits(fin), accessibility_violations(fin)) == (True, [])
    button(fin, "Reject, and tell the agent").click()
    expect(fay.get_by_text("Rejected by fin")).to_be_visible()
    expect(fay.locator("#decision")).to_contain_text("Half a thou")
    expect(button(fay, "Approve")).to_have_count(0)
    expect(fay.get_by_label("not sent").filter(visible=True)).to_have_count(0)


def test_a_warning_that_comes_while_the_page_is_open_must_be_acknowledged(engine, shop, visit):
    detail = shop.ask(50)
    page = visit(detail, "abe", **PHONE)
    engine.start(shop.goodwill, "Actually stop, do not pay me back", continues=detail.approval.run_id)
    expect(page.locator("#decision")).to_contain_text("Actually stop")
    button(page, "Approve").click()
    page.get_by_label("I have read this warning").check()
    assert not Decision.objects.exists()
    deciding.comment(engine.cast.fay, detail.approval.id, "They called back: go ahead.")
    expect(page.locator("#decision")).to_contain_text("go ahead")
    assert (fits(page), accessibility_violations(page)) == (True, [])
    button(page, "Approve").click()
    expect(page.get_by_text("You approved “Refund $")).to_be_visible()


def test_a_page_whose_updates_do_not_arrive_is_stopped_by_the_server(engine, shop, visit):
    page = visit(shop.ask(50), "abe", **PHONE)
    page.route("**/*seen=*", lambda route: route.abort())
    expect(page.get_by_text("Connection lost")).to_be_visible()
    engine.decide("fay", "approve", shop.ask(50))
    engine.work()
    button(page, "Approve").click()
    expect(page.get_by_text("you had not been shown “Done before”")).to_be_visible()
    engine.work()
    assert shop.amounts == [50]


def test_the_box_offers_a_decision_after_an_escalation_and_none_after_the_deadline(engine, shop, visit):
    set_user(COMMAND_LINE, "ada", roles=["admin"], groups=["managers"])
    page = visit(shop.ask(77), "ada")
    expect(page.get_by_text("Only members of finance may decide")).to_be_visible()
    engine.move_clock(minutes=61)
    expect(button(page, "Approve")).to_be_visible()
    engine.move_clock(hours=3)
    expect(page.get_by_role("heading", name="Expired")).to_be_visible()
    expect(button(page, "Approve")).to_have_count(0)


def test_the_box_offers_nothing_once_the_run_is_cancelled(engine, shop, visit):
    detail = shop.ask(50)
    page = visit(detail, "abe")
    operating.cancel(engine.cast.opal, detail.approval.run_id, BACKENDS)
    expect(page.locator("#standing")).to_contain_text("The run was cancelled.")
    expect(button(page, "Approve")).to_have_count(0)
