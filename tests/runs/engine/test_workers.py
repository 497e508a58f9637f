"""How one worker shares itself among runs."""

import pytest

from runs.driver import SUSPECT_CRASHES, drive
from runs.engine import pacing
from tests.support.engine import ALLOW_ALL, Crash, at, events
from tests.support.shop import Shop


def test_a_full_worker_hands_back_a_run_that_has_had_its_slice_and_each_turn_gets_somewhere(engine, monkeypatch):
    monkeypatch.setattr(pacing, "SLICE_SECONDS", -1)
    shop = Shop()
    engine.load(shop.goodwill, policies=ALLOW_ALL)
    monkeypatch.setattr(pacing, "SLICE_SECONDS_AN_EVENT", -1)
    monkeypatch.setattr(type(engine.worker), "is_full", True)
    assert not events(engine.work(engine.start(shop.goodwill)), "run.released"), "Nobody else waited."
    engine.worker.is_behind = True
    run = engine.work(engine.start(shop.goodwill))
    assert (run.state, len(events(run, "run.released")), shop.reads, shop.amounts) == ("completed", 1, 2, [5, 5])


def test_runs_that_may_be_killing_workers_are_tried_one_at_a_time(engine):
    shop = Shop()
    engine.load(shop.goodwill, policies=ALLOW_ALL)
    runs = []
    for _ in range(2):
        runs.insert(0, engine.start(shop.goodwill))
        for _ in range(SUSPECT_CRASHES + 1):
            engine.move_clock(seconds=11)
            with at("before:tool", die), pytest.raises(Crash):
                drive(engine.worker, runs[0].id)
    engine.move_clock(seconds=11)
    with at("before:tool", lambda: drive(engine.worker, runs[1].id)):
        drive(engine.worker, runs[0].id)
    assert shop.amounts == [5]
    assert engine.work(runs[1]).state == "completed"


def die():
    raise Crash
