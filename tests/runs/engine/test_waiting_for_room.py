"""A database with no room for a step is waited for. That is no crash, so it never pauses the run."""

import pytest
from django.db import OperationalError

from runs import driver
from runs.control import operating
from runs.engine import family
from runs.engine.workers import LocalWorker
from sayso import workflow
from tests.support.engine import ALLOW_ALL, at, events, output
from tests.support.shop import Shop

FULL = "could not extend file: No space left on device"


@pytest.fixture(autouse=True)
def no_pause(monkeypatch):
    monkeypatch.setattr(driver, "OUTAGE_SECONDS", 0)


def refusing(times, why=FULL, meanwhile=lambda: None):
    """Returns a function that fails as the database would, the first so many times."""
    left = iter(range(times))

    def refuse(*args):
        if next(left, None) is not None:
            meanwhile()
            raise OperationalError(why)

    return refuse


@pytest.mark.parametrize("why", [FULL, "sorry, too many clients already"])
def test_an_intent_that_is_refused_many_times_is_made_once_there_is_room(engine, why):
    with at("before:call.intended", refusing(driver.MAX_CRASHES + 1, why), once=False):
        run = engine.run(Shop().goodwill, policies=ALLOW_ALL)
        for _ in range(driver.MAX_CRASHES + 1):
            engine.after(run, seconds=11)
    assert (run.state, len(events(run, "run.claimed")), len(events(run, "call.intended"))) == ("completed", 1, 1)


def test_an_ending_that_was_rolled_back_for_lack_of_room_is_recorded_again(engine, monkeypatch):
    child = workflow(name="child")(lambda ctx: "Done.")
    parent = workflow(name="parent")(lambda ctx: ctx.delegate(child, "Go."))
    refuse, report = refusing(1), family.report_ending
    monkeypatch.setattr(family, "report_ending", lambda *args: refuse() or report(*args))
    engine.load(parent, child)
    assert output(engine.work(engine.start(parent))) == "Done."


def test_a_run_that_is_cancelled_while_it_waits_for_room_makes_no_call(engine):
    engine.load(agent := Shop().goodwill, policies=ALLOW_ALL)
    run = engine.start(agent)

    def cancel():
        operating.cancel(engine.cast.opal, run.id, backends=engine.worker.backends)

    with at("before:call.intended", refusing(1, meanwhile=cancel)):
        engine.work(run)
    assert (run.state, run.leased, events(run, "call.intended")) == ("cancelled", False, [])


def test_a_run_that_another_worker_takes_meanwhile_is_left_to_it(engine):
    engine.load(agent := Shop().goodwill, policies=ALLOW_ALL)
    run = engine.start(agent)

    def take_over():
        engine.move_clock(seconds=11)
        driver.drive(LocalWorker(engine.worker.catalog, engine.worker.backends), run.id)

    with at("before:call.intended", refusing(1, meanwhile=take_over)):
        engine.work(run)
    assert (run.state, len(events(run, "call.intended"))) == ("completed", 1)


def test_a_worker_that_is_stopping_does_not_wait_for_room(engine):
    with at("before:call.intended", refusing(1, meanwhile=lambda: setattr(engine.worker, "draining", True))):
        engine.load(agent := Shop().goodwill, policies=ALLOW_ALL)
        driver.drive(engine.worker, (run := engine.start(agent)).id)
    assert (engine.worker.is_busy, events(run, "run.released"), events(run, "call.intended")) == (False, [], [])
