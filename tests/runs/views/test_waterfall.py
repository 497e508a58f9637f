from datetime import UTC, datetime, timedelta

import pytest

from runs.views.waterfall import Axis, EventTiming, Segment, segments_of
from sayso import Retry, Retryable
from tests.support.engine import ALLOW_ALL
from tests.support.pages import words
from tests.support.shop import Shop

ZERO = datetime.fromtimestamp(0, UTC)


def spans_of(*marks, now=100):
    rows = [EventTiming(1, 1, type, "refund", ZERO + timedelta(seconds=at), ms) for type, at, ms in marks]
    return [(span.kind, span.began, span.ended) for span in segments_of(rows, ZERO + timedelta(seconds=now))]


def test_a_step_is_cut_into_what_it_waited_for_and_what_it_did():
    assert spans_of(
        ("approval.opened", 0, None), ("approval.decided", 5, None), ("approval.closed", 10, None),
        ("call.intended", 11, None), ("call.retrying", 13, 2000),
        ("call.intended", 20, None), ("call.progress", 21, None), ("call.succeeded", 23, 3000),
    ) == [("person", 0, 10), ("failed", 11, 13), ("timer", 13, 20), ("tool", 20, 23)]  # fmt: skip
    lost = spans_of(("call.intended", 1, None), ("call.unknown", 12, None), ("approval.opened", 13, None))
    assert lost == [("failed", 1, 12), ("doubt", 12, 13), ("person", 13, 100)]
    assert spans_of(("model.failed", 4, 4000), ("model.replied", 9, 2000)) == [
        ("failed", 0, 4), ("timer", 4, 7), ("model", 7, 9),
    ]  # fmt: skip


def test_a_long_wait_can_be_drawn_short():
    found = [Segment("tool", 0, 5), Segment("person", 5, 995), Segment("tool", 995, 1000)]
    assert [Axis(found, shorten=False).share(at) for at in (0, 5, 500, 1000)] == [0, 0.005, 0.5, 1]
    assert [Axis(found, shorten=True).share(at) * 12 for at in (0, 5, 995, 1000)] == pytest.approx([0, 5, 7, 12])
    assert Axis([Segment("tool", 3, 3)], shorten=True).share(3) == 0


@pytest.mark.both_databases
def test_the_waterfall_says_where_the_time_went(engine, signed_in):
    run = engine.run(Shop().goodwill)
    engine.move_clock(hours=3)
    engine.decide("abe", "approve")
    seen = words(signed_in("val").get(f"{engine.work(run).get_absolute_url()}waterfall/"))
    assert "on a worker Waiting for a person × 1 3 hours" in seen
    assert "2. refund waiting for a person 3 hours" in seen


def test_a_step_with_very_many_attempts_has_few_bars(engine, signed_in):
    shop = Shop(retry=Retry(attempts=30, delay=0), breaker=None)
    shop.faults = [Retryable()] * 29
    run = engine.run(shop.goodwill, policies=ALLOW_ALL)
    rows = signed_in("val").get(f"/runs/{run.id}/waterfall/").context["rows"]
    assert (len(shop.keys), len(rows[1]["bars"])) == (30, 11)
