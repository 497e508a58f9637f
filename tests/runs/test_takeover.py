"""A dead worker's runs are taken over before their leases end, and that is no less safe than waiting for it."""

from contextlib import closing

import pytest
from django.test import Client
from django.urls import reverse

from approvals.gate import BACKENDS
from console.dashboard.selectors import live_workers
from runs import clock, lifelines, takeover
from runs.control import operating
from runs.driver import MAX_CRASHES
from runs.models import Worker
from sayso import Retry
from tests.support.engine import ALLOW_ALL, Crash, at, events, history, notices, output
from tests.support.shop import Shop


class Fleet:
    """The engine's worker with a real lifeline, and the successors that replace it when it dies."""

    def __init__(self, engine):
        self.engine, self._lifelines = engine, []

    def start(self, agent):
        self.engine.load(agent, policies=ALLOW_ALL)
        self._give_lifeline()
        return self.engine.start(agent)

    def freeze_at(self, point):
        """Have the worker go no further than there. It keeps its lifeline."""

        def stop():
            raise Crash

        with at(point, stop), pytest.raises(Crash):
            self.engine.work()

    def die_at(self, point):
        """Kill the worker there, start another, and let it look. The clock does not move."""
        self.freeze_at(point)
        self.dead = self.engine.worker
        self.dead.lifeline.close()
        self.engine.load(*self.dead.catalog.agents.values())
        self._give_lifeline()
        self.look()

    def look(self):
        for _ in range(2):
            takeover.watch(self.engine.worker.lifeline)

    def _give_lifeline(self):
        self._lifelines.append(lifeline := lifelines.for_this_process(is_worker=True))
        lifeline.hold()
        self.engine.worker.lifeline = lifeline
        self.engine.worker.beat()

    def close(self):
        for lifeline in self._lifelines:
            lifeline.close()


@pytest.fixture
def fleet(engine, monkeypatch):
    monkeypatch.setattr("django.conf.settings.SAYSO_LEASE_SECONDS", 600)
    monkeypatch.setattr(lifelines, "GRACE_SECONDS", 0)
    with closing(Fleet(engine)) as fleet:
        yield fleet


@pytest.mark.both_databases
def test_a_dead_workers_run_goes_on_before_its_lease_ends(engine, fleet):
    run = fleet.start((shop := Shop()).goodwill)
    fleet.die_at("after:tool")
    assert output(engine.work(run)) == {"refunded": 5}
    assert [claim.data["recovered"] for claim in events(run, "run.claimed")] == [False, True]
    assert shop.amounts == [5]


def test_only_the_dead_workers_runs_are_freed(engine, fleet):
    others = fleet.start((shop := Shop()).goodwill)
    fleet.freeze_at("after:tool")
    own = fleet.start(shop.goodwill)
    fleet.die_at("after:tool")
    engine.work(own, others)
    assert (own.state, others.state, others.fence) == ("completed", "running", 1)


def test_a_write_that_the_tool_finds_is_settled_at_once(engine, fleet):
    run = fleet.start((shop := Shop().reconciling()).goodwill)
    fleet.die_at("after:call.intended")
    shop.refunds.append((history(run).steps[1].key(run), "A1", 5))  # Its request was on its way.
    assert output(engine.work(run)) == {"refunded": 5}
    assert shop.amounts == [5]


def test_a_write_that_lands_after_its_worker_died_is_not_repeated_however_short_its_timeout(engine, fleet):
    run = fleet.start((shop := Shop(timeout=1).reconciling()).goodwill)
    fleet.die_at("after:call.intended")
    engine.work(run)
    engine.after(run, seconds=500)
    assert (run.state, shop.keys) == ("waiting", [])
    shop.refunds.append((history(run).steps[1].key(run), "A1", 5))
    assert output(engine.after(run, seconds=101)) == {"refunded": 5}
    assert shop.keys == []


def test_a_write_that_never_left_is_made_once_the_lease_would_have_ended(engine, fleet):
    run = fleet.start((shop := Shop(timeout=1).reconciling()).goodwill)
    fleet.die_at("after:call.intended")
    engine.work(run)
    assert output(engine.after(run, seconds=601)) == {"refunded": 5}
    assert (shop.amounts, notices("approval.opened")) == ([5], [])


def test_a_lease_that_began_after_the_last_heartbeat_is_waited_out_too(engine, fleet):
    run = fleet.start(Shop().goodwill)
    engine.move_clock(seconds=100)
    engine.worker.beat = lambda: None
    fleet.die_at("after:call.intended")
    assert Worker.objects.get(name=fleet.dead.name).alive_until == events(run, "run.claimed")[0].data["until"]


def test_nobody_is_asked_about_a_write_until_the_lease_would_have_ended(engine, fleet):
    run = fleet.start(Shop().goodwill)
    fleet.die_at("after:call.intended")
    engine.work(run)
    assert (len(events(run, "call.unknown")), engine.pending()) == (1, [])
    engine.after(run, seconds=601)
    assert [each.approval.kind for each in engine.pending()] == ["outcome"]


def test_a_run_that_is_cancelled_meanwhile_is_not_let_go_without_its_question(engine, fleet, monkeypatch):
    run = fleet.start(Shop().goodwill)
    fleet.die_at("after:call.intended")
    engine.work(run)
    lease_ends = Worker.objects.get(name=fleet.dead.name).alive_until
    monkeypatch.setattr(clock, "sleep", lambda seconds: engine.move_clock(seconds=seconds))
    operating.cancel(engine.cast.opal, run.id, backends=BACKENDS)
    engine.work(run)
    [asked] = engine.pending()
    assert asked.approval.created_at >= lease_ends
    assert [each.seq for each in events(run, "run.released")] == [run.head_seq]


def test_a_run_that_loses_a_second_worker_at_one_step_waits_for_the_lease_until_it_is_paused(engine, fleet):
    run = fleet.start(Shop().goodwill)
    fleet.die_at("before:tool")
    for _ in range(MAX_CRASHES - 1):
        fleet.die_at("before:tool")
        assert engine.work(run).due_at > clock.after(500)
        engine.move_clock(seconds=601)
    assert engine.work(run).reason == "crash_loop"


def test_a_write_that_kills_each_worker_before_it_leaves_is_given_up(engine, fleet):
    run = fleet.start(Shop(timeout=1, retry=Retry(attempts=2, delay=0)).reconciling().goodwill)
    for _ in range(2):
        fleet.die_at("after:call.intended")
        engine.work(run)
        engine.move_clock(seconds=601)
    assert engine.work(run).ended
    assert len(events(run, "call.intended")) == 2


def test_a_worker_that_was_taken_for_dead_is_alive_again_with_its_next_heartbeat(engine, fleet):
    fleet.start(Shop().goodwill)
    fleet.die_at("after:tool")
    assert not Worker.objects.alive(clock.now()).filter(name=fleet.dead.name).exists()
    fleet.dead.beat()
    assert Worker.objects.alive(clock.now()).filter(name=fleet.dead.name).exists()


def test_the_workers_page_and_the_metrics_miss_a_dead_worker_at_once(engine, fleet, signed_in):
    fleet.start(Shop().goodwill)
    fleet.die_at("after:tool")
    page = signed_in("ada").get(reverse("workers"))
    assert [worker.name for worker, _ in page.context["lost"]] == [fleet.dead.name]
    assert [worker.name for worker in live_workers(engine.cast.ada)] == [engine.worker.name]


def test_readiness_misses_a_dead_worker_at_once(engine, fleet):
    fleet.start(Shop().goodwill)
    fleet.die_at("after:tool")
    engine.worker.sign_off()
    assert Client().get("/readyz").json().get("detail") == "No worker is alive."
