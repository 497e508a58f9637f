from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from approvals.gate import BACKENDS
from approvals.policies.history.suggestions import ApprovalEnding, PolicyHealth, Symptom, measure_health
from runs import clock
from runs.control import operating
from tests.support.browser import accessibility_violations
from tests.support.shop import Shop

POLICIES = """
policies:
  - {name: small, tools: [refund], when: args.amount < 10, then: ask}
  - {name: large, tools: [refund], then: ask, timeout: 1h}
  - {name: idle, tools: [refund], then: ask}
"""


@pytest.fixture
def answered(engine, cast):
    """`small` is approved at once ten times. `large` ends once in every way, and one still waits."""
    shop = Shop()
    engine.load(shop.goodwill, policies=POLICIES)

    def ask(amount, then=None, minutes=0, **answer):
        run = engine.work(engine.start(shop.goodwill, amount))
        engine.after(minutes=minutes)
        if then:
            engine.decide("fay", then, **answer)
            engine.work()
        return run

    for _ in range(10):
        ask(5, "approve")
    ask(50, "approve", 10)
    ask(50, "edit", 20, args={"order_id": "A1", "amount": 40, "notify": True})
    ask(50, "reject", 30)
    ask(50, None, 61)
    operating.cancel(cast.opal, ask(50).id, BACKENDS)
    ask(50)


@pytest.mark.both_databases
def test_each_policy_has_its_volume_times_and_shares(answered):
    overall, (small, large, idle) = measure_health(clock.now() - timedelta(days=1), ["idle"])
    assert (overall.asked, small.asked, large.asked, large.waiting, idle.asked) == (16, 10, 6, 1, 0)
    assert [large.share(ending) for ending in ApprovalEnding] == [0.25] * 4
    assert (large.median // 600, large.nine_in_ten // 600) == (2, 3)
    assert (small.symptom, large.symptom, idle.symptom) == (Symptom.RUBBER_STAMPED, None, None)


@pytest.mark.parametrize(
    ("history", "symptom"),
    [
        ([("approved", 5)] * 9, None),
        ([("approved", 5)] * 9 + [("superseded", 900)], Symptom.RUBBER_STAMPED),
        ([("approved", 5)] * 8 + [("approved", 900)] * 2, None),
        ([("approved", 5)] * 99 + [("rejected", 5)], None),
        ([("approved", 900)] * 9 + [("expired", 0)] * 3, Symptom.UNANSWERED),
        ([("approved", 900), ("rejected", 900)] * 5, Symptom.OPPOSED),
        ([("withdrawn", 1), ("pending", 0)] * 10, None),
    ],
)
def test_a_warning_needs_evidence(history, symptom):
    health = PolicyHealth("p")
    for state, seconds in history:
        health.add(state, False, 1)
        health.seconds += [seconds] * (state not in ("pending", "expired", "withdrawn"))
    assert health.symptom == symptom


def test_the_page_points_out_a_rubber_stamp_to_admins_only(answered, signed_in, move_clock):
    ada = signed_in("ada")
    with CaptureQueriesContext(connection) as queries:
        assert ada.get("/policies/health/?days=many").text.count("Always approved, within seconds") == 1
    assert sum("approvals_decision" in query["sql"] and "edit" in query["sql"] for query in queries) == 1
    assert signed_in("fay").get("/policies/health/").status_code == 403
    move_clock(days=8)
    assert "Nobody was asked in the last 7 days" in ada.get("/policies/health/?days=7").text


def test_the_page_is_accessible_and_fits_a_phone(answered, site, open_as):
    page = open_as(f"{site}/policies/health/", "ada", viewport={"width": 375, "height": 800})
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        assert accessibility_violations(page) == []
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
