from datetime import timedelta

import pytest
from django.db.models import F

from approvals.models import Approval
from runs.history import History
from runs.journal import Entry, Journal, Stale, Type
from runs.models import Event, Run
from sayso.exceptions import Tampered
from tests.support.engine import notices
from tests.support.shop import Shop

pytestmark = pytest.mark.on_postgresql


def swap_payloads(rows, events, earlier):
    first, second = events.get(seq=2).payload, events.get(seq=3).payload
    events.filter(seq=2).update(payload=second)
    events.filter(seq=3).update(payload=first)


def set_back(rows, events, earlier):
    rows.update(**{name: getattr(earlier, name) for name in ("head_seq", "head_hash", "head_mac", "state")})


def add_event(rows, events, earlier):
    last = events.order_by("seq").values().last()
    Event.objects.create(**{**last, "seq": last["seq"] + 1})


ALTERATIONS = {
    "payload": lambda rows, events, _: events.filter(seq=3).update(payload=b"x" * 40),
    "swapped": swap_payloads,
    "actor": lambda rows, events, _: events.filter(actor="abe").update(actor="fay"),
    "time": lambda rows, events, _: events.filter(seq=1).update(at=F("at") - timedelta(seconds=1)),
    "removed": lambda rows, events, _: events.filter(seq=3).delete(),
    "cut short": lambda rows, events, _: events.filter(seq=rows.get().head_seq).delete(),
    "added": add_event,
    "set back": set_back,
    "head": lambda rows, events, _: rows.update(head_seq=0),
    "flags": lambda rows, events, _: rows.update(flags="edited"),
    "requester": lambda rows, events, _: rows.update(requester=None),
}


@pytest.mark.parametrize("alteration", ALTERATIONS)
def test_an_altered_run_is_caught_left_as_it_is_and_not_executed(engine, alteration):
    shop = Shop()
    run = engine.run(shop.goodwill)
    engine.decide("abe", "approve")
    rows, events = Run.objects.filter(id=run.id), Event.objects.filter(run=run)
    ALTERATIONS[alteration](rows, events, run)
    count = events.count()
    with pytest.raises(Tampered, match=run.id):
        History.of(rows.get())
    engine.work()
    assert (shop.keys, events.count()) == ([], count)
    assert notices("run.tampered") == [("run.tampered", "role:operator")]


def test_altering_an_approvals_row_grants_nothing(engine):
    shop = Shop()
    engine.run(
        shop.goodwill, policies="policies: [{name: two, tools: [refund], then: ask, approvers: [finance], quorum: 2}]"
    )
    Approval.objects.update(groups="", quorum=1)
    engine.decide("abe", "approve")
    engine.work()
    assert (shop.keys, engine.pending()[0].approval.quorum) == ([], 2)


def test_a_reader_that_is_behind_the_head_sees_no_tampering_and_cannot_append(engine):
    run = engine.run(Shop().goodwill)
    engine.decide("abe", "approve")
    assert len(Journal(run).read()) == run.head_seq
    with pytest.raises(Stale):
        Journal(run).append(Entry(Type.CANCELLED, {"reason": "", "unsettled": False}))


def test_the_deadline_of_an_altered_run_tells_its_owner_once_and_holds_up_no_other(engine, caplog):
    shop = Shop()
    altered, other = engine.run(shop.goodwill), engine.run(shop.goodwill)
    Run.objects.filter(id=altered.id).update(flags="edited")
    assert engine.after(other, days=3).state == "completed"
    assert (len(notices("run.tampered")), caplog.text.count("was altered")) == (1, 1)
