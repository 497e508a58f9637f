import io
import re

import pytest
from django.contrib.sessions.models import Session
from django.core.cache import cache

from approvals.audit.verify import Verification
from approvals.gate import BACKENDS
from approvals.models import LimitUse, Notice
from approvals.notifications.routing import route
from console.operations import erasure, retention
from people import admin_chain
from people.models import AdminEvent
from runs.control import operating
from runs.models import BusinessKey, Run
from sayso import workflow
from sayso.exceptions import Invalid, NotFound, Refusal
from tests.support.forms import Page, browser_of, form_on
from tests.support.shop import Shop, then_raise


@workflow
def brief(ctx, input): ...


@workflow
def ledger(ctx, input): ...


def erased():
    return set(Run.objects.exclude(erased_at=None))


@pytest.mark.both_databases
def test_each_agents_conversations_go_when_their_time_is_up(engine, shop, sayso):
    engine.load(shop.goodwill, brief, ledger)
    for agent, period in (("brief", "10 Days"), ("ledger", "For ever"), ("*", "1y")):
        sayso("retention", "set", agent, period)
    assert sayso("retention", "list").out.split()[2:] == [
        "brief",
        "10",
        "days",
        "ledger",
        "for",
        "ever",
        "every",
        "other",
        "agent",
        "1",
        "year",
    ]
    short, forever, usual, prolonged, mixed = map(engine.start, (brief, ledger, brief, brief, brief))
    usual_too = engine.start(shop.goodwill, 1, continues=usual.id)
    engine.start(ledger, continues=mixed.id)
    shop.faults = [None, then_raise]
    engine.work()
    operating.cancel(engine.cast.opal, (doubted := shop.pay(2)).id, BACKENDS)
    engine.after(days=9)
    later = engine.work(engine.start(brief, continues=prolonged.id))
    rights = admin_chain.authority()

    def after(days):
        engine.after(days=days)
        engine.digest()
        cache.clear()
        retention.run_maintenance()
        return erased()

    assert after(0) == set()
    assert after(2) == {short}
    assert after(9) == {short, prolonged, later}
    assert after(400) == {short, prolonged, later, usual, usual_too}
    assert "erased: 0. Due, but unsettled or altered: 1" in sayso("retention", "apply").out
    engine.decide("opal", "happened")
    assert (doubted in after(0), forever in erased()) == (True, False)
    assert set(AdminEvent.objects.filter(type=erasure.ERASED).values_list("actor", flat=True)) == {"the schedule"}
    assert (list(Verification().problems()), admin_chain.authority()) == ([], rights)


def test_a_period_is_checked_and_what_it_would_erase_is_confirmed(engine, cast, sayso, signed_in):
    engine.run(brief)
    engine.run(brief)
    engine.move_clock(days=3)
    engine.digest()
    with pytest.raises(NotFound, match="'brief'"):
        sayso("retention", "set", "breif", "2d")
    for period in ("30", "0d", "-1d", "1.5 months", "101y", "1201 months"):
        with pytest.raises(Invalid):
            retention.read_period(period)
    assert "due for erasure now: 2" in sayso("retention", "set", "brief", "2d", "--dry-run").out
    ada, form = signed_in("ada"), {"agent": "brief", "period": "2d"}
    assert "2 conversations will be erased" in ada.post("/audit/retention/", form).text
    assert (ada.post("/audit/retention/", form | {"period": "2"}).status_code, retention.periods()) == (422, {})
    assert ada.post("/audit/retention/", {"agent": "brief", "unset": ""}).status_code == 422
    assert "Kept 2 days" in ada.post("/audit/retention/", form | {"sure": ""}, follow=True).text

    erasures = retention.erase_expired(cast.ada)
    assert next(erasures)
    ada.post("/audit/retention/", {"agent": "brief", "unset": ""})
    assert (list(erasures), len(erased()), retention.periods()) == ([], 1, {})


@pytest.mark.both_databases
def test_only_rows_that_have_outlived_their_use_are_cleaned_up(engine, cast, signed_in, monkeypatch):
    monkeypatch.setattr(retention, "BATCH", 2)
    shop = Shop(key=lambda args: args["amount"], dedupe_window=50 * 86400)
    limited = (
        "policies: [{name: few, when: args.amount < 9, tools: [refund], then: allow, limit: {max: 9, window: 1h}}]"
    )
    done = [engine.run(shop.goodwill, amount, limited) for amount in (1, 2, 3)]
    erasure.erase(cast.ada, done[0].id)
    engine.run(shop.goodwill, 10)
    engine.decide("abe", "reject")
    shop.faults = [then_raise]
    operating.cancel(cast.opal, (doubted := engine.run(shop.goodwill, 4)).id, BACKENDS)
    for name in ("ada", "abe", "val"):
        signed_in(name)

    def after(days):
        engine.after(days=days)
        route()
        return list(retention.clean().values())[:4]

    assert after(0) == [0, 0, 0, 0]
    notices = Notice.objects.exclude(run=doubted).count()
    assert after(40) == [3, notices, 0, 1]
    assert after(11) == [0, 0, 4, 0]
    assert after(400) == [0, 0, 0, 3]
    assert {*Notice.objects.values_list("run", flat=True), BusinessKey.objects.get().run_id} == {doubted.id}
    assert (notices > 0, Session.objects.count(), LimitUse.objects.count()) == (True, 0, 0)


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("6 months", "6 months (184 days)"),
        ("6mo", "6 months (184 days)"),
        (" 1 Month", "1 month (31 days)"),
        ("24 months", "2 years"),
        ("1 year and 6 months", "18 months (549 days)"),
        ("1,000 days", "1,000 days"),
        ("6 min", "6 minutes"),
    ],
)
def test_a_period_is_read_as_people_write_it(typed, words):
    assert retention.in_words(retention.read_period(typed)) == words


@pytest.mark.parametrize("typed", ["6m", "6 M", "1y 6m", "1y6m"])
def test_a_bare_m_is_refused_with_both_readings(engine, sayso, typed):
    with pytest.raises(Invalid, match="Write 6 months, or 6 minutes"):
        sayso("retention", "set", "*", typed)
    assert retention.periods() == {}


@pytest.fixture
def old_run(engine):
    engine.run(brief)
    engine.move_clock(days=200)


def test_the_page_states_the_period_before_it_erases(old_run):
    asked = form_on(browser_of("ada"), "/audit/retention/", "Save the period").send(period="6 months")
    assert re.search(r"would be kept for 6 months \(184 days\).* 1 conversation will be erased", asked.text)
    assert retention.periods() == {}
    assert "are kept for 6 months" in Page(asked).form("Save, and erase").send(follow=True).text


@pytest.mark.parametrize("arguments", [("set", "brief", "6 months"), ("unset", "brief")])
def test_the_command_states_the_period_and_asks_at_a_terminal(old_run, cast, sayso, monkeypatch, arguments):
    def answer(word):
        monkeypatch.setattr("sys.stdin", terminal := io.StringIO(word))
        terminal.isatty = lambda: True
        return sayso("retention", *arguments)

    retention.set_period(cast.ada, "brief", None)
    retention.set_period(cast.ada, "*", retention.read_period("6 months"))
    with pytest.raises(Refusal, match="Nothing was saved"):
        answer("no\n")
    assert retention.count_due(retention.periods()) == 0
    assert "Runs of brief would be kept for 6 months (184 days)" in answer("yes\n").out
    assert retention.count_due(retention.periods()) == 1


@pytest.mark.parametrize(("button", "typed"), [("Save the period", {"period": "3 years"}), ("Remove the period", {})])
def test_a_period_that_a_colleague_has_changed_is_not_replaced_unawares(old_run, cast, button, typed):
    retention.set_period(cast.ada, "brief", retention.read_period("2 years"))
    form = form_on(browser_of("ada"), "/audit/retention/", button)
    retention.set_period(cast.ada, "brief", seven := retention.read_period("7 years"))
    warned = form.send(**typed)
    assert (warned.status_code, "are kept for 7 years" in warned.text) == (409, True)
    assert retention.periods() == {"brief": seven}
    Page(warned).form("Save mine").send()
    assert retention.periods().get("brief") == (retention.read_period("3 years") if typed else None)
