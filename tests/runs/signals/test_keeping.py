"""How long a signal is kept, and what erases it."""

import pytest

from approvals.audit import export
from approvals.audit.search import TimeRange
from approvals.gate import BACKENDS
from console.operations import erasure, retention
from runs import holds
from runs.control import operating
from runs.models import Hearing, Listener, Signal
from tests.support.engine import output


def dropped_after(engine, **length):
    engine.after(**length)
    return retention.clean()["signals"]


def resume(engine, run):
    operating.resume(engine.cast.opal, run.id, operating.ResumeOptions(), BACKENDS)
    return output(engine.work(run))


@pytest.mark.both_databases
def test_a_signal_that_nobody_heard_is_dropped_after_seven_days(engine, waiting, send):
    waiting({}, {"timeout": 10**7, "senders": "managers"})
    heard = send(1)
    send(2, key="other"), send("ignored", by="fay")
    assert [dropped_after(engine, days=days) for days in (6, 2)] == [0, 2]
    assert Signal.objects.get() == heard


@pytest.mark.both_databases
def test_the_signals_that_a_paused_run_waits_for_are_kept(engine, waiting, send):
    runs = [waiting({"key": sender, "senders": "finance"}) for sender in ("rae", "opal", "fay")]
    for run, sender in zip(runs, ("rae", "opal", "fay"), strict=True):
        operating.pause(engine.cast.opal, run.id, BACKENDS)
        send(sender, key=sender, by=sender)
    assert dropped_after(engine, days=30) == 0
    assert [resume(engine, run) for run in runs] == [["rae"], ["opal"], ["fay"]]


def test_a_signal_is_kept_for_a_run_that_a_hold_stopped_before_its_wait(engine, waiting, send):
    holds.hold(engine.cast.opal, "collect")
    run = waiting()
    send(1)
    assert dropped_after(engine, days=30) == 0
    holds.release(engine.cast.opal, "collect")
    assert output(engine.work(run)) == [1]


def test_a_cancelled_run_keeps_nothing(engine, waiting, send):
    operating.cancel(engine.cast.opal, waiting().id, BACKENDS)
    send(1)
    assert (dropped_after(engine, days=8), Listener.objects.count()) == (1, 0)


@pytest.mark.both_databases
def test_a_signal_is_erased_with_its_run_and_a_repeat_does_not_bring_it_back(engine, waiting, send):
    run = waiting()
    send("private", idempotency_key="evt_1")
    erasure.erase(engine.cast.ada, engine.work(run).id)
    send("private", idempotency_key="evt_1")
    left = Signal.objects.get()
    assert (bytes(left.payload), bytes(left.wrapped_key), left.digest, left.request) == (b"", b"", "", "")
    assert (output(waiting({"since": 1000, "timeout": 0})), Hearing.objects.count()) == (["timed out"], 0)
    assert dropped_after(engine, days=8) == 1


def test_an_erasure_spares_a_signal_until_another_run_that_waits_has_heard_it(engine, waiting, send):
    first, paused = waiting(), waiting()
    operating.pause(engine.cast.opal, paused.id, BACKENDS)
    send(1)
    erasure.erase(engine.cast.ada, engine.work(first).id)
    assert resume(engine, paused) == [1]
    erasure.erase(engine.cast.ada, paused.id)
    assert bytes(Signal.objects.get().payload) == b""


def test_the_audit_export_says_who_sent_what_a_run_heard(engine, waiting, send):
    waiting()
    sent = send({"amount": 12}, by="opal")
    engine.work()
    rows = {row["type"]: row for row in export.Export(engine.cast.ada, TimeRange(), content=True).rows()}
    heard = rows["call.succeeded"]
    assert rows["signal.awaited"]["details"]["key"] == "paid"
    assert (heard["actor"], heard["details"]["result"]) == ("opal", {"amount": 12})
    assert heard["details"]["signal"]["id"] == sent.id
