import pytest
from django.db import OperationalError

from runs.journal.swap import swap
from tests.support.engine import ALLOW_ALL, at, events
from tests.support.shop import Shop


@pytest.mark.both_databases
def test_a_commit_that_lands_after_it_was_given_up_is_not_recorded_twice(engine, monkeypatch):
    shop, sent = Shop(), []
    monkeypatch.setattr("runs.engine.sent_results.QUICK_MS", -1)

    def swap_late(*append):
        sent.append(append)
        if len(sent) == 1:
            raise OperationalError("The connection broke.")
        if len(sent) == 2:
            swap(*sent[0])
        return swap(*append)

    with at("after:tool", lambda: monkeypatch.setattr("runs.journal.journal.swap", swap_late)):
        run = engine.run(shop.goodwill, policies=ALLOW_ALL)
    assert (run.state, len(events(run, "call.succeeded")), events(run, "call.late")) == ("completed", 2, [])
