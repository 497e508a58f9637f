import pytest

from approvals.sweeper import do_chores
from runs import broker, sweeper
from runs.driver import drive
from sayso import workflow
from tests.support.engine import notices
from tests.support.shop import Shop

pytestmark = pytest.mark.on_postgresql


@pytest.fixture
def sent(monkeypatch):
    messages = []
    monkeypatch.setattr(broker, "wake", lambda run_id, agent, urgent: messages.append(run_id))
    return messages


def test_a_lost_message_is_sent_again_by_a_worker_that_has_the_agent(engine, sent):
    shop = Shop()
    engine.load(workflow(name="other")(lambda ctx: None))
    stranger = engine.worker
    engine.load(shop.goodwill)
    run = engine.start(shop.goodwill)
    sweeper.Sweeper(stranger).sweep()
    drive(stranger, run.id)
    assert (sent, shop.reads) == ([run.id], 0)
    sweeper.Sweeper(engine.worker).sweep()
    assert sent == [run.id] * 2


def test_a_waiting_run_gets_no_message_until_it_is_decided(engine, sent):
    run = engine.run(Shop().goodwill)
    sent.clear()
    sweeper.Sweeper(engine.worker).sweep()
    assert sent == []
    engine.decide("abe", "approve")
    assert sent == [run.id]


def test_a_message_is_not_repeated_at_once_unless_the_run_has_moved_since(engine, sent, monkeypatch):
    monkeypatch.setattr(sweeper, "RESEND_SECONDS", 3600)
    shop = Shop()
    engine.load(shop.goodwill)
    run, sweep = engine.start(shop.goodwill), sweeper.Sweeper(engine.worker).sweep
    sent.clear()
    sweep(), sweep()
    assert sent == [run.id]
    engine.work(run)
    engine.decide("abe", "approve")
    sent.clear()
    sweep()
    assert sent == [run.id]


def test_a_dead_workers_run_is_sent_once_its_lease_has_lapsed(engine, sent):
    shop = Shop()
    engine.load(shop.goodwill)
    run = engine.start(shop.goodwill)
    engine.crash("after:tool")
    sent.clear()
    sweeper.Sweeper(engine.worker).sweep()
    assert sent == [run.id]


def test_the_owner_is_told_once_of_a_run_that_no_worker_can_take(engine):
    shop = Shop()
    engine.load(shop.goodwill)
    engine.start(shop.goodwill)
    engine.move_clock(minutes=1)
    do_chores()
    do_chores()
    assert notices() == [("run.unattended", "role:operator")]
