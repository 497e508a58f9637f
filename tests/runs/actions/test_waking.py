"""No worker takes a thread, so whoever makes one due advances it. No sweeper runs in these tests."""

import pytest

from approvals.answering import deadlines
from approvals.gate import BACKENDS
from runs.control import operating
from runs.models import Run
from tests.runs.actions.test_actions import Outside


@pytest.fixture
def pending(engine, api):
    """The id of a thread whose one action waits for a person, for an hour at most."""
    engine.set_policies("policies: [{name: ask, tools: ['*'], then: ask, timeout: 1h}]")
    return Outside(api("rae")).ask()["run"]


def state(run_id):
    return Run.objects.values_list("state", "reason").get(id=run_id)


def test_a_decision_advances_its_thread(engine, pending):
    engine.decide("abe", "approve")
    assert state(pending) == ("waiting", "outside")


def test_an_expiry_advances_its_thread(engine, pending):
    engine.move_clock(hours=2)
    deadlines.expire_and_escalate()
    assert state(pending) == ("waiting", "outside")


def test_pausing_leaves_nothing_due_and_resuming_parks_the_thread_again(engine, pending):
    operating.pause(engine.cast.opal, pending, BACKENDS)
    assert Run.objects.get(id=pending).due_at is None
    operating.resume(engine.cast.opal, pending, operating.ResumeOptions(), BACKENDS)
    assert state(pending) == ("waiting", "approval")


def test_cancelling_leaves_nothing_due(engine, pending):
    operating.cancel(engine.cast.opal, pending, BACKENDS)
    assert Run.objects.get(id=pending).due_at is None
