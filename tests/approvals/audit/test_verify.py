"""Each kind of tampering, done to the tables as someone with the database and without the keys could."""

import json
from contextlib import closing
from datetime import timedelta

import pytest
from django.db import connection, transaction
from django.db.models import F

from approvals.audit import seals
from approvals.audit.verify import Verification
from approvals.models import Channel, Notice
from approvals.notifications import destinations
from approvals.notifications.sender import Sender
from console.operations import erasure
from people import admin_chain, keys
from people.models import AdminEvent, Installation
from runs import clock
from runs.journal import walking
from runs.journal.swap import EVENT_COLUMNS
from runs.models import Event, Run
from sayso.crypto import chain_hash
from sayso.exceptions import Invalid, Tampered
from tests.support.receivers import Receiver


def problems(*given):
    return list(Verification(given).problems())


def problems_after(alter, *given):
    """The alteration is undone again."""
    with transaction.atomic():
        alter()
        found = problems(*given)
        transaction.set_rollback(True)
    return found


def copy(rows, **changes):
    return lambda: rows.model.objects.create(**rows.values().get() | changes)


def swap(rows, first, second):
    return lambda: [rows.filter(seq=old).update(seq=new) for old, new in ((first, -1), (second, first), (-1, second))]


def rehash(run):
    """The hashes take no key, so anyone can make them fit again."""
    run.events.filter(seq=2).update(actor="fay")
    previous = b""
    for seq, version, at, *columns, payload, _ in run.events.order_by("seq").values_list(*EVENT_COLUMNS):
        previous = chain_hash(previous, (run.id, seq, version, at.isoformat(), *columns), bytes(payload))
        run.events.filter(seq=seq).update(hash=previous)
    Run.objects.filter(id=run.id).update(head_hash=previous)


def remove(run, *tables):
    with connection.cursor() as cursor:
        for table, column in tables:
            cursor.execute(f"DELETE FROM {table} WHERE {column} = %s", [run.id])


def alterations(run):
    row, events, last = Run.objects.filter(id=run.id), Event.objects.filter(run=run), run.head_seq
    return {
        "column": lambda: events.filter(seq=3).update(actor="fay"),
        "payload": lambda: events.filter(seq=3).update(payload=b"x" * 40),
        "rehashed": lambda: rehash(run),
        "reordered": swap(events, 3, 4),
        "removed": lambda: events.filter(seq=3).delete(),
        "truncated": lambda: events.filter(seq=last).delete(),
        "emptied": lambda: (events.delete(), row.update(head_seq=0, head_hash=b"", head_mac=b"")),
        "appended": copy(events.filter(seq=last), seq=last + 1),
        "inserted far on": copy(events.filter(seq=last), seq=last + 50),
        "inserted before": copy(events.filter(seq=1), seq=0),
        "state": lambda: row.update(state="cancelled"),
        "moved out of seals": lambda: row.update(updated_at=F("updated_at") - timedelta(days=9)),
        "moved out of exports": lambda: row.update(created_at=F("created_at") + timedelta(days=9)),
        "key": lambda: row.update(wrapped_key=keys.ids()[0] + b"x" * 60),
        "row deleted": lambda: remove(run, ("runs_run", "id")),
    }


@pytest.mark.both_databases
def test_every_alteration_of_a_run_names_that_run_alone_even_once_it_is_erased(shop, cast, monkeypatch):
    monkeypatch.setattr(walking, "RUNS_AT_ONCE", 2)
    monkeypatch.setattr(walking, "EVENTS_AT_ONCE", 7)
    kept, erased, long = shop.pay(1, labels={"a": "b"}), shop.pay(2), shop.pay(600, "fay", "fin")
    key, rows = erased.wrapped_key, Run.objects.filter(id=kept.id)
    whole = Run.objects.filter(id=erased.id).values().get()
    erasure.erase(cast.ada, erased.id)
    assert (problems(), kept.head_seq <= 7 < long.head_seq) == ([], True)
    cases = [(run, *each) for run in (kept, erased, long) for each in alterations(run).items()]
    cases += [
        (kept, "labels", lambda: rows.update(labels={"a": "c"})),
        (kept, "another's key", lambda: rows.update(wrapped_key=key)),
        (kept, "key removed", lambda: rows.update(wrapped_key=b"")),
        (kept, "passed off as erased", lambda: rows.update(wrapped_key=b"", erased_at=clock.now())),
        (erased, "erasure undone", lambda: Run.objects.filter(id=erased.id).update(**whole)),
    ]
    found = {(run.id, name): problems_after(alter) for run, name, alter in cases}
    assert {case: said for case, said in found.items() if len(said) != 1 or case[0] not in said[0]} == {}
    assert f"Event 3 of run {erased.id}" in found[erased.id, "payload"][0]


@pytest.mark.both_databases
def test_every_alteration_of_the_admin_chain_is_found(cast, monkeypatch):
    monkeypatch.setattr(admin_chain, "EVENTS_AT_ONCE", 3)
    events, head = AdminEvent.objects.all(), Installation.objects.values().get()
    with admin_chain.admin_change(cast.ada) as record:
        last = record("hold.placed", "refund").seq
    cases = {
        "column": lambda: events.filter(seq=4).update(actor="ada"),
        "payload": lambda: events.filter(seq=4).update(payload=b"x" * 40),
        "reordered": swap(events, 3, 4),
        "removed": lambda: events.filter(seq=4).delete(),
        "truncated": lambda: events.filter(seq=last).delete(),
        "appended": copy(events.filter(seq=last), seq=last + 7),
        "inserted before": copy(events.filter(seq=1), seq=0),
        "head set back": lambda: Installation.objects.update(**head),
        "authority set back": lambda: Installation.objects.update(authority=head["authority"]),
    }
    assert problems() == []
    assert [name for name, alter in cases.items() if "admin chain" not in "".join(problems_after(alter))] == []


@pytest.mark.both_databases
def test_a_seal_reveals_a_deleted_run_a_run_set_back_and_a_restored_backup(engine, shop, cast):
    gone, waiting = shop.pay(1), shop.pay(100)
    early, backup = Run.objects.filter(id=waiting.id).values().get(), Installation.objects.values().get()
    first = seals.seal(cast.ada)
    engine.move_clock(hours=1)
    engine.decide("abe", "approve")
    engine.work()
    seals.seal(cast.ada)
    engine.move_clock(hours=1)
    seals.seal(cast.ada)
    latest = seals.seal(cast.ada)
    assert [admin_chain.details(each)["runs"] for each in seals.made()] == [0, 1, 2, 2]

    def delete():
        remove(gone, ("runs_event", "run_id"), ("runs_run", "id"))

    def set_back():
        waiting.events.filter(seq__gt=early["head_seq"]).delete()
        Run.objects.filter(id=waiting.id).update(**early)

    def restore():
        delete()
        set_back()
        AdminEvent.objects.filter(seq__gt=backup["head_seq"]).delete()
        Installation.objects.update(**backup)

    def restore_and_go_on():
        restore()
        while seals.seal(cast.ada).seq < latest.seq:
            pass

    assert problems(first, latest) == []
    [deleted], [older] = problems_after(delete, latest), problems_after(set_back, latest)
    assert (f"Run {gone.id} was deleted" in deleted, f"Run {waiting.id} no longer has" in older) == (True, True)
    assert problems_after(restore) == []
    for alter in (restore, restore_and_go_on):
        [said] = problems_after(alter, latest, first)
        assert (first.time in said, "restored from an earlier backup" in said) == (True, True)


def test_seals_come_by_themselves_reach_a_webhook_and_are_read_back_from_its_log(engine, shop, sayso, tmp_path):
    with closing(Receiver()) as receiver:
        destinations.add(engine.cast.ada, Channel.WEBHOOK, receiver.url, events=["audit.*"])
        shop.pay(1)
        rights, sender = admin_chain.authority(), Sender("https://sayso.example.com")
        for minutes in (0, 59, 2, 0, 59, 2):
            engine.move_clock(minutes=minutes)
            seals.seal_if_due()
        sender.tick()
        sender.finish()
    assert (receiver.seen("type"), admin_chain.authority()) == (["audit.sealed"] * 2, rights)
    assert receiver.seen("seal") == list(Notice.objects.filter(run=None).order_by("id").values_list("about", flat=True))
    log = tmp_path / "seals.log"
    log.write_text("\ufeff" + "".join(f" {json.dumps(each.json)}\r\n" for each in receiver.requests))
    line = sayso("audit", "seal").out
    done = sayso("audit", "verify", "--seal", log, "--seal", line)
    assert (done.code, "It holds all that was sealed" in done.out) == (0, True)

    seq = line.split()[2]
    with pytest.raises(Tampered, match="was altered"):
        sayso("audit", "verify", "--seal", line.replace(f" {seq} ", " 1 "))
    for text, why in (("", "no seal"), (line + line[:100], "cut short")):
        log.write_text(text)
        with pytest.raises(Invalid, match=why):
            sayso("audit", "verify", "--seal", log)
    with pytest.raises(Invalid, match="cannot be read"):
        sayso("audit", "verify", "--seal", tmp_path / "missing")
