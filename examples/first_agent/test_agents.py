"""The real engine and your real tools, with a scripted model. Run these with: python -m pytest"""

from pathlib import Path

from agents import PAID, refund, support

from sayso.testing import approve, call

POLICIES = Path(__file__).with_name("policies.yaml")


def test_a_large_refund_waits_for_a_person(sayso):
    sayso.policies(POLICIES)
    run = sayso.run(support, "Refund order 1001", model=[call(refund, order_id="1001", amount=480), "Done."])
    assert run.pending[0].summary == "Refund $480.00 on order 1001"
    assert PAID["1001"] == 480

    run.decide(approve())
    assert run.state == "completed"
    assert PAID["1001"] == 0


def test_a_small_refund_needs_nobody(sayso):
    sayso.policies(POLICIES)
    run = sayso.run(support, "Refund order 1002", model=[call(refund, order_id="1002", amount=15), "Done."])
    assert run.state == "completed"
    assert PAID["1002"] == 0
