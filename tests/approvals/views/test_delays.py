"""Where people see a delayed call, and stop it."""

import html
import re

import pytest
from playwright.sync_api import expect

from approvals import delays
from approvals.models import Approval, DelayedCall
from approvals.policies import files, store
from approvals.policies.history.backtest import past_calls
from sayso.exceptions import Invalid
from tests.approvals.policies.views.test_editing import as_shown
from tests.approvals.test_delays import ALLOW, ASK, delayed
from tests.support.api import problem
from tests.support.engine import output
from tests.support.forms import browser_of, form_on
from tests.support.shop import Shop

LIST = "/approvals/delayed-calls/"


@pytest.mark.parametrize(
    "place", ["approval", *(pytest.param(each, marks=pytest.mark.full) for each in ("run", "list"))]
)
def test_each_page_counts_down_and_stops_the_call_without_a_script(engine, place):
    shop = delayed(engine, ASK)
    engine.move_clock(seconds=20)
    address = {"approval": Approval.objects.get().get_absolute_url(), "run": shop.run.get_absolute_url()}.get(
        place, LIST
    )
    fin = browser_of("fin")
    assert re.search(r"Sending in [1-4]\d s</strong> <noscript>\(due at", fin.get(address).text)
    stopped = form_on(fin, address, "Stop").send("Stop", follow=True).text
    assert ("You stopped the call" in stopped, "Sending in" in stopped) == (True, False)
    assert (output(engine.after(shop.run, seconds=60)), shop.keys) == ("Rejected by fin: ", [])


def test_an_approver_can_stop_a_call_before_a_worker_has_opened_its_window(engine):
    shop, fay = Shop(), browser_of("fay")
    run = engine.run(shop.goodwill, policies=ASK)
    address = Approval.objects.get().get_absolute_url()
    assert form_on(fay, address, "Approve").send("Approve", then="next").url == address
    form_on(fay, address, "Stop").send("Stop")
    assert (output(engine.after(run, seconds=61)), shop.keys) == ("Rejected by fay: ", [])


def test_a_stop_from_a_stale_page_says_that_the_call_has_started(engine):
    delayed(engine)
    form = form_on(browser_of("opal"), LIST, "Stop")
    engine.after(seconds=60)
    late = form.send("Stop")
    assert (late.status_code, "already started" in late.text) == (409, True)


def test_the_lists_poll_takes_away_the_button_of_a_call_that_has_gone(engine):
    shop, opal = delayed(engine), browser_of("opal")
    shown = DelayedCall.objects.get().id
    engine.after(seconds=60)
    engine.work(engine.start(shop.goodwill))
    news = opal.get(LIST, {"shown": shown, "newest": shown}).text
    assert (f"#window-{shown}" in news, "1 new" in news) == (True, True)


def test_the_queue_leads_to_the_list_only_where_delays_are_in_use(engine, signed_in):
    assert LIST not in signed_in("opal").get("/approvals/").text
    delayed(engine)
    page = (opal := signed_in("opal")).get("/approvals/").text
    poll = html.unescape(re.search(r'id="queue-poll" role="status" hx-get="([^"]*)"', page)[1])
    assert ('id="count-delayed">1<' in page, '#count-delayed">1<' in opal.get(poll).text) == (True, True)


def test_the_api_lists_a_call_with_its_secrets_masked_and_stops_it_once(engine, api):
    shop, rae = delayed(engine, secret=["order_id"]), api("rae")
    [call] = rae.items("/delayed-calls", run=shop.run.id)
    assert ("A1" in str(call["args"]), call["args"]["amount"], call["may_stop"]) == (False, 5, True)
    assert rae.get(f"/runs/{shop.run.id}").json()["waiting_on"] == {"kind": "delay", "id": None, "until": call["until"]}
    path = f"/runs/{shop.run.id}/steps/{call['step']}/stop"
    assert (rae.post(path).status_code, rae.items("/delayed-calls")) == (200, [])
    assert "already stopped" in problem(rae.post(path, {"reason": "Again."}), 409)


def test_a_stop_is_on_the_record_and_is_an_objection_in_a_backtest(engine, signed_in):
    shop, ada = delayed(engine), signed_in("ada")
    delays.stop(engine.cast.opal, shop.run.id, 2)
    address = engine.work(shop.run).get_absolute_url()
    assert "opal stopped refund, which did not run" in ada.get(address).text
    assert "Delayed, and can be stopped" in ada.get(f"{address}waterfall/").text
    assert "opal stopped refund during its delay" in ada.get("/audit/").text
    assert [each.page for each in past_calls() if each.objected] == [address]


def test_the_editor_keeps_and_changes_a_delay(engine, signed_in):
    engine.load(Shop().goodwill, policies=ALLOW)
    ada = signed_in("ada")
    typed = as_shown(ada, "slow")
    assert typed["delay"] == "1m"
    review = ada.post("/policies/edit/", typed | {"delay": "2 Minutes"}, follow=True)
    assert "It waits 2 minutes before it runs" in review.text
    ada.post("/policies/edit/", typed | {"delay": "2 Minutes", "do": "save"})
    assert store.current().rules[0].delay == 120


@pytest.mark.parametrize(
    ("options", "complaint"),
    [("deny, delay: 1m", "no effect"), ("allow, delay: 60", "has no unit"), ("ask, delay: 31d", "out of range")],
)
def test_a_delay_that_cannot_work_is_refused(options, complaint):
    with pytest.raises(Invalid, match=complaint):
        files.parse(f"policies: [{{name: slow, then: {options}}}]")


@pytest.mark.full
def test_the_pane_stays_on_an_approved_call_and_counts_down_to_stop(engine, site, open_as):
    shop = Shop()
    run = engine.run(shop.goodwill, policies=ASK)
    engine.work(engine.start(shop.goodwill, 6))
    page = open_as(f"{site}/approvals/?open={engine.pending(run)[0].approval.id}", "fay")
    page.clock.install()
    page.get_by_role("button", name="Approve: Refund $5").click()
    expect(page.get_by_role("button", name="Stop")).to_be_visible(timeout=30_000)
    engine.work()
    expect(page.locator("[data-countdown]")).to_contain_text("Sending in", timeout=30_000)
    page.clock.run_for(300)
    page.clock.fast_forward(61_000)
    expect(page.locator("[data-countdown]")).to_have_text("Sending as soon as it can")
    page.get_by_role("button", name="Stop").click()
    expect(page.locator("#pane")).to_contain_text("fay stopped the call", timeout=30_000)
