"""A settled unknown outcome says what was answered, and first of all whether that proved wrong."""

import pytest

from sayso import ToolError
from tests.approvals.views.test_approval import words
from tests.runs.engine.test_unknowns import timed_out
from tests.support.engine import ALLOW_ALL, Hang
from tests.support.shop import Shop, then_raise


@pytest.fixture
def page(signed_in):
    return lambda approval: words(signed_in("val").get(approval.get_absolute_url()))


def test_it_says_that_it_happened_with_the_result_and_where_it_was_found(engine, page, signed_in):
    shop = Shop()
    shop.faults = [then_raise]
    engine.run(shop.goodwill, policies=ALLOW_ALL)
    approval = engine.decide("opal", "happened", result={"id": "re_77"}, reason="In the bank's list")
    engine.work()
    seen = page(approval)
    for part in ("opal answered that it happened", "It was not repeated.", "re_77", "In the bank's list"):
        assert part in seen
    assert "cannot tell whether it took effect" not in seen
    assert "It happened" in words(signed_in("val").get("/approvals/?show=closed"))


def test_it_says_that_it_did_not_happen_and_was_run_again(engine, page):
    shop = Shop()
    shop.faults = [ConnectionError()]
    engine.run(shop.goodwill, policies=ALLOW_ALL)
    approval = engine.decide("opal", "not_happened")
    assert "It has not run again yet." in page(approval)
    engine.work()
    assert all(part in page(approval) for part in ("opal answered that it did not happen", "It was then run again."))
    assert "twice" not in page(approval)


def repeat_on_another_worker(engine):
    """The first worker falls silent, as a frozen one does, and so its attempt is no longer waited for."""
    engine.load(*engine.worker.catalog.agents.values())
    engine.after(seconds=11)


def test_it_says_first_of_all_that_the_write_happened_twice(engine, page, api, signed_in):
    shop, hang = Shop(), Hang()
    run = timed_out(engine, shop, hang)
    approval = engine.decide("opal", "not_happened")
    repeat_on_another_worker(engine)
    hang.release(late_for=run)
    seen = page(approval)
    assert shop.amounts == [5, 5]
    assert "It happened twice. opal said that attempt 1 had not happened" in seen.partition("Did this happen?")[0]
    assert api("val").get(f"/approvals/{approval.id}").json()["warnings"][0].startswith("It happened twice.")
    assert "It happened twice" in words(signed_in("val").get("/approvals/?show=closed"))


def test_it_says_so_if_the_repeat_is_itself_unknown(engine, page):
    shop, hang = Shop(), Hang()
    run = timed_out(engine, shop, hang)
    approval = engine.decide("opal", "not_happened")
    shop.faults = [then_raise]
    repeat_on_another_worker(engine)
    hang.release(late_for=run)
    assert "It may have happened twice." in page(approval)


def test_it_says_so_if_the_late_report_came_before_any_repeat(engine, page):
    shop, hang = Shop(), Hang()
    run = timed_out(engine, shop, hang)
    approval = engine.decide("opal", "not_happened")
    hang.release(late_for=run)
    engine.work()
    assert ("It did happen after all, once." in page(approval), "run again" in page(approval)) == (True, False)


def test_it_says_so_if_what_was_said_to_have_happened_then_failed(engine, page):
    class Failing(Hang):
        def __call__(self, call=None):
            super().__call__(call)
            raise ToolError("Declined")

    hang = Failing()
    run = timed_out(engine, Shop(), hang)
    approval = engine.decide("opal", "happened")
    engine.work()
    hang.release(late_for=run)
    assert "It did not happen after all." in page(approval)
