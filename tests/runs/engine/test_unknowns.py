"""How an unknown outcome is settled: by the tool, by a person, or by the attempt's own late answer."""

import pytest

from approvals.gate import BACKENDS
from runs.control import operating
from runs.driver import drive
from sayso import Retry, Retryable, ToolError
from sayso.exceptions import Forbidden, Unanswered
from tests.support.engine import ALLOW_ALL, Hang, at, events, history, notices, output
from tests.support.shop import AT_ONCE, Before, Shop, then_raise

pytestmark = pytest.mark.on_postgresql


def timed_out(engine, shop, hang, then=None):
    """A run whose write has timed out before its effect, and still hangs."""
    shop.faults = [Before(lambda call: (hang(call), then and then()))]
    shop.refund.timeout = 0.01
    run = engine.run(shop.goodwill, policies=ALLOW_ALL)
    hang.wait()
    shop.refund.timeout = 60
    return run


def test_reconcile_finds_the_write_and_nobody_is_asked(engine):
    shop = Shop().reconciling()
    shop.faults = [then_raise]
    run = engine.run(shop.goodwill, policies=ALLOW_ALL)
    assert (output(run), len(shop.keys), run.approvals.count()) == ({"refunded": 5}, 1, 0)


def test_a_write_that_reconcile_does_not_find_is_retried_after_its_backoff_and_not_for_ever(engine):
    shop = Shop(retry=Retry(attempts=2, delay=60)).reconciling()
    shop.faults = [ConnectionError()] * 5
    run = engine.run(shop.goodwill, policies=ALLOW_ALL)
    assert (run.reason, len(shop.keys)) == ("timer", 1)
    assert "all 2 of its attempts" in output(engine.after(run, seconds=61))
    assert (len(shop.keys), run.flags) == (2, "write_failed")


@pytest.mark.parametrize("hook", [lambda: None, lambda: False, lambda: 1 / 0], ids=["none", "false", "raises"])
def test_a_person_is_asked_when_reconcile_cannot_tell(engine, hook):
    shop = Shop()
    shop.refund.reconcile(hook)
    shop.faults = [then_raise]
    engine.run(shop.goodwill, policies=ALLOW_ALL)
    assert "own check" in engine.pending()[0].shown["reconcile"]
    assert len(shop.keys) == 1


def test_a_lost_workers_attempt_is_ruled_out_only_after_its_timeout(engine):
    shop = Shop(timeout=300, retry=AT_ONCE).reconciling()
    engine.load(shop.goodwill, policies=ALLOW_ALL)
    run = engine.start(shop.goodwill)
    engine.crash("after:call.intended")
    engine.work(run)
    assert ("may still land" in engine.pending()[0].shown["reconcile"], shop.keys) == (True, [])
    engine.after(run, seconds=300)
    assert (run.state, shop.amounts, run.approvals.get().state) == ("completed", [5], "withdrawn")


@pytest.mark.both_databases
def test_an_attempt_that_still_runs_on_a_live_worker_is_never_ruled_out(engine):
    shop, hang = Shop(retry=AT_ONCE).reconciling(), Hang()
    run = timed_out(engine, shop, hang)
    engine.after(run, hours=1)
    assert (run.state, len(shop.keys)) == ("waiting", 1)
    hang.release(late_for=run)
    assert (output(engine.work(run)), shop.amounts) == ({"refunded": 5}, [5])


def test_only_an_operator_says_that_it_happened_and_their_result_is_the_calls(engine):
    shop = Shop()
    shop.faults = [then_raise]
    run = engine.run(shop.goodwill, policies=ALLOW_ALL)
    with pytest.raises(Forbidden):
        engine.decide("abe", "happened")
    engine.decide("opal", "happened", result={"receipt": 9})
    assert (output(engine.work(run)), len(shop.keys)) == ({"receipt": 9}, 1)


def test_it_did_not_happen_gives_the_same_operation_another_go_under_its_approval(engine):
    shop = Shop(retry=Retry(attempts=1))
    shop.faults = [ConnectionError()]
    run = engine.run(shop.goodwill)
    engine.decide("abe", "approve")
    engine.work()
    engine.decide("opal", "not_happened")
    assert (output(engine.work(run)), shop.amounts, shop.keys) == ({"refunded": 5}, [5], [shop.keys[0]] * 2)


@pytest.mark.both_databases
def test_a_late_result_settles_the_question(engine):
    shop, hang = Shop(), Hang()
    run = timed_out(engine, shop, hang)
    assert (hang.call.cancelled, len(engine.pending())) == (True, 1)
    hang.release(late_for=run)
    assert (engine.pending(), output(engine.work(run)), shop.amounts) == ([], {"refunded": 5}, [5])


@pytest.mark.both_databases
@pytest.mark.parametrize(("error", "amounts"), [(ToolError("declined"), []), (Retryable("busy"), [5])], ids=repr)
def test_a_late_failure_settles_it_too(engine, error, amounts):
    def fail():
        raise error

    shop, hang = Shop(retry=AT_ONCE), Hang()
    run = timed_out(engine, shop, hang, fail)
    hang.release(late_for=run)
    assert (engine.work(run).state, engine.pending(), shop.amounts) == ("completed", [], amounts)


@pytest.mark.both_databases
def test_a_late_result_overrules_a_person_before_the_write_is_repeated(engine):
    shop, hang = Shop(), Hang()
    run = timed_out(engine, shop, hang)
    engine.decide("opal", "not_happened")
    hang.release(late_for=run)
    assert (output(engine.work(run)), shop.amounts) == ({"refunded": 5}, [5])


@pytest.mark.both_databases
def test_a_write_is_not_repeated_while_its_earlier_attempt_still_runs(engine, signed_in):
    shop, hang = Shop(), Hang()
    run = timed_out(engine, shop, hang)
    engine.decide("opal", "not_happened")
    engine.after(run, hours=1)
    assert (run.reason, len(shop.keys), notices("write.stuck")) == ("attempt", 1, [("write.stuck", "role:operator")])
    assert f"still running on the worker {engine.worker.name}" in signed_in("opal").get(run.get_absolute_url()).text
    hang.release(late_for=run)
    assert (output(engine.work(run)), shop.amounts) == ({"refunded": 5}, [5])


@pytest.mark.both_databases
@pytest.mark.parametrize("error", [ConnectionError(), Unanswered("lost")], ids=repr)
def test_it_is_repeated_once_that_attempt_has_ended_with_no_result(engine, error):
    def fail():
        raise error

    shop, hang = Shop(), Hang()
    run = timed_out(engine, shop, hang, fail)
    engine.decide("opal", "not_happened")
    engine.work()
    hang.release(late_for=run)
    assert (output(engine.work(run)), shop.amounts) == ({"refunded": 5}, [5])


def test_a_persons_no_is_enough_for_a_request_whose_answer_was_lost(engine):
    shop = Shop()
    shop.faults = [Unanswered("The gateway gave up.")]
    run = engine.run(shop.goodwill, policies=ALLOW_ALL)
    engine.decide("opal", "not_happened")
    assert (output(engine.work(run)), shop.amounts, events(run, "call.late")) == ({"refunded": 5}, [5], [])


@pytest.mark.both_databases
def test_the_owner_is_told_when_a_write_that_a_person_ruled_out_lands_after_its_repeat(engine):
    shop, hang = Shop(), Hang()
    run = timed_out(engine, shop, hang)
    engine.decide("opal", "not_happened")
    engine.work()
    engine.load(shop.goodwill)  # The first worker falls silent, as a frozen one does.
    engine.after(seconds=11)
    hang.release(late_for=run)
    assert (shop.amounts, notices("write.late")) == ([5, 5], [("write.late", "role:operator")])


@pytest.mark.parametrize("effect", ["write", "idempotent"])
def test_an_intent_in_a_cancelled_run_still_ends_in_a_question(engine, effect):
    shop = Shop(effect=effect, retry=AT_ONCE)
    engine.load(shop.goodwill, policies=ALLOW_ALL)
    run = engine.start(shop.goodwill)
    engine.crash("after:tool", times=2)
    operating.cancel(engine.cast.opal, run.id, BACKENDS)
    engine.work()
    engine.decide("opal", "not_happened")
    engine.work(run)
    assert (run.state, run.due_at, history(run).step(2).state, len(shop.keys)) == ("cancelled", None, "cancelled", 1)


def test_an_unanswered_question_goes_to_the_admins(engine):
    shop = Shop()
    shop.faults = [then_raise]
    engine.run(shop.goodwill, policies=ALLOW_ALL)
    engine.after(hours=2)
    assert notices() == [("approval.opened", "role:operator"), ("approval.escalated", "role:admin")]


def test_a_run_that_is_paused_between_two_workers_still_asks(engine):
    shop = Shop()
    shop.faults = [then_raise]
    engine.load(shop.goodwill, policies=ALLOW_ALL)
    run = engine.start(shop.goodwill)
    with at("after:call.unknown", lambda: setattr(engine.worker, "draining", True)):
        drive(engine.worker, run.id)
    operating.pause(engine.cast.opal, run.id, BACKENDS)
    engine.load(shop.goodwill)
    assert (engine.work(run).state, run.due_at, len(engine.pending())) == ("paused", None, 1)
