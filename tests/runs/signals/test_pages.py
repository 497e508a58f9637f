"""What the pages say of a signal, and the operator's form that sends one."""

import re

import pytest

from runs.models import Signal
from runs.redaction import patterns
from sayso import workflow
from tests.support.engine import notices, output
from tests.support.forms import browser_of, form_on
from tests.support.pages import poll, words
from tests.support.shop import Shop


def test_the_page_says_what_the_run_waits_for_and_offers_only_an_operator_the_form(waiting, signed_in):
    address = waiting({"key": "<b>7", "senders": ["finance", "biling"]}).get_absolute_url()
    seen = words(signed_in("rae").get(address))
    assert "It waits for a signal with the key <b>7 , until" in seen
    assert "It hears its requester, operators and the groups finance, biling." in seen
    assert "There is no group biling," in seen
    assert "Send the signal" not in seen
    assert "Every other run of collect that waits for <b>7 hears it too" in words(signed_in("opal").get(address))
    assert signed_in("rae").post(address, {"action": "signal", "wait": 3}).status_code == 403


def test_the_owner_is_told_once_of_senders_that_name_no_group(waiting):
    waiting({"senders": "finance"}), waiting({"senders": "biling"}), waiting({"senders": "biling"})
    assert len(notices("signal.no_group")) == 1


def test_ignored_signals_appear_on_an_open_page_and_stay_in_the_timeline(engine, waiting, send, signed_in):
    run, rae = waiting(), signed_in("rae")
    page = rae.get(run.get_absolute_url())
    assert poll(rae, page).status_code == 204
    for _ in range(8):
        send("never shown", by="fay")
    seen = words(poll(rae, page))
    assert (seen.count("Ignored: fay sent a signal"), "not listed" in seen, "never shown" in seen) == (5, True, False)
    engine.after(hours=2)
    assert "It ignored what was sent with this key by fay" in words(rae.get(run.get_absolute_url()))


def test_a_timeout_is_not_among_what_went_wrong(engine, waiting, signed_in):
    run, rae = waiting(), signed_in("rae")
    engine.after(hours=2)
    told = ["No signal" in words(rae.get(run.get_absolute_url(), {"show": show})) for show in ("story", "wrong")]
    assert told == [True, False]


def test_the_audit_search_lists_the_signals_that_runs_heard(engine, waiting, send, signed_in):
    run = waiting({}, {})
    send(), send(by="opal"), send(by="fay")
    engine.work(run)
    for person, expected in (("", ["opal", "rae"]), ("rae", ["rae"])):
        page = words(signed_in("ada").get("/audit/", {"kind": "signals", "person": person}))
        assert re.findall(r"heard a signal from (\w+)", page) == expected


def test_a_double_tap_sends_once_and_a_stale_page_sends_nothing(engine, waiting, signed_in):
    run = waiting({}, {})
    form, other, stale = (
        form_on(browser_of(name), run.get_absolute_url(), "Send the") for name in ("opal", "ada", "ada")
    )
    assert form.send(data="{oops").status_code == 422
    assert [form.send(data='{"amount": 12}').status_code for _ in range(2)] == [302, 302]
    assert "has come already" in other.send().text
    engine.work()
    assert "no longer waits" in stale.send().text
    assert (output(engine.after(run, hours=2)), Signal.objects.count()) == ([{"amount": 12}, "timed out"], 1)
    assert "Heard a signal from opal" in words(signed_in("val").get(run.get_absolute_url()))
    assert "Waiting for a signal" in words(signed_in("val").get(f"{run.get_absolute_url()}waterfall/"))


def test_a_masked_key_is_hidden_and_the_form_still_sends_it(engine, waiting, signed_in):
    patterns.add(engine.cast.ada, r"DE\d{4}")
    run, opal = waiting({"key": "DE1234"}), browser_of("opal")
    assert "DE1234" not in opal.get(run.get_absolute_url()).text
    form_on(opal, run.get_absolute_url(), "Send the").send(data="from DE9876")
    assert output(engine.work(run)) == ["from DE9876"]
    assert "DE9876" not in opal.get(run.get_absolute_url()).text


@pytest.mark.parametrize(
    ("sender", "origin"), [("opal", "in a signal from opal"), ("fay", "in untrusted text, in a signal from fay")]
)
def test_a_signal_approves_nothing_and_is_the_origin_of_its_values(engine, send, signed_in, sender, origin):
    shop = Shop()

    @workflow
    def collect(ctx):
        ctx.call(shop.refund, order_id="A1", amount=ctx.wait_for("paid", 60, senders="finance")["amount"])

    engine.run(collect)
    send({"amount": 37, "approved": True}, by=sender)
    engine.work()
    [detail] = engine.pending()
    assert origin in words(signed_in("abe").get(f"/approvals/{detail.approval.id}/"))
    assert shop.refunds == []
