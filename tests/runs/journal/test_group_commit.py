"""Appends that come at the same time share a commit, and each still stands or falls alone."""

import threading

import pytest
from django.db import DataError, IntegrityError, OperationalError, connection

from people import admin_chain
from runs.journal import Entry, Journal, Stale, Type, group_commit, locked, swap
from tests.support.engine import events, in_thread
from tests.support.services import wait_for
from tests.support.shop import Shop

pytestmark = pytest.mark.both_databases


class Batches:
    """Keeps a first append from committing, so that those which are sent meanwhile must all share the next commit."""

    def __init__(self, engine):
        self.sizes, self.fault, self.proceed = [], None, threading.Event()
        self.commits = group_commit.GroupCommit(self._write)
        engine.load(agent := Shop().goodwill)
        self.first, *self.runs = [engine.start(agent) for _ in range(4)]

    def _write(self, appends):
        self.sizes.append(len(appends))
        self.proceed.wait(60)
        if self.fault and len(appends) > 1:
            raise self.fault
        return swap.write_appends(appends)

    def send(self, *appends):
        self.ahead = in_thread(note, Journal(self.first))
        wait_for(lambda: self.sizes)
        sent = [in_thread(each) for each in appends]
        wait_for(lambda: self.commits.count_waiting() == len(sent))
        self.proceed.set()
        return sent


@pytest.fixture
def batches(engine, monkeypatch):
    made = Batches(engine)
    monkeypatch.setattr(group_commit, "MAX_WAIT_SECONDS", 60)
    monkeypatch.setattr(swap, "shared_commits", made.commits)
    return made


def note(journal, text="hello", authority=None, **columns):
    return journal.append(Entry(Type.PROGRESS, {"text": text}, **columns), authority=authority)


def notes(run):
    return [record.data["text"] for record in events(run, Type.PROGRESS)]


def test_each_run_gets_its_own_events_from_one_commit(batches):
    columns = {"tool": 'q"\\é', "cost_micros": 2**40, "authority": admin_chain.authority()}
    sent = batches.send(*(lambda run=run: note(Journal(run), run.id, **columns) for run in batches.runs))
    assert [each.result()[0].seq for each in sent] == [2, 2, 2]
    assert (batches.sizes, [notes(run) for run in batches.runs]) == ([1, 3], [[run.id] for run in batches.runs])


def test_a_moved_head_or_authority_stops_only_its_own_append(batches):
    moved, overruled, sound = batches.runs
    with locked(moved.id) as journal:
        note(journal, "first")
    sent = batches.send(
        lambda: note(Journal(moved)), lambda: note(Journal(overruled), authority=b"old"), lambda: note(Journal(sound))
    )
    assert [type(each.exception()) for each in sent] == [Stale, Stale, type(None)]
    assert [notes(run) for run in batches.runs] == [["first"], [], ["hello"]]


def test_of_two_appends_to_one_run_only_one_lands(batches):
    run = batches.runs[0]
    sent = batches.send(lambda: note(Journal(run), "a"), lambda: note(Journal(run), "b"))
    landed = [each.result()[0].data["text"] for each in sent if not isinstance(each.exception(), Stale)]
    assert notes(run) == landed
    assert len(landed) == 1


def test_an_append_that_the_database_refuses_fails_no_other(batches):
    bad, sound, _ = batches.runs
    refused, fine = batches.send(lambda: note(Journal(bad), tool=None), lambda: note(Journal(sound)))
    assert isinstance(refused.exception(), DataError | IntegrityError)
    assert (fine.exception(), notes(bad), notes(sound)) == (None, [], ["hello"])


def test_a_locked_run_holds_up_no_other(batches):
    if connection.vendor == "sqlite":
        pytest.skip("SQLite has one lock for all runs.")
    held, free, _ = batches.runs
    with locked(held.id):
        waiting, through = batches.send(lambda: note(Journal(held)), lambda: note(Journal(free)))
        assert (through.exception(60), waiting.done()) == (None, False)
    assert (waiting.exception(60), notes(held)) == (None, ["hello"])


def test_all_who_shared_a_commit_hear_that_the_database_went_away(batches):
    batches.fault = OperationalError("gone")
    sent = batches.send(*(lambda run=run: note(Journal(run)) for run in batches.runs))
    assert [type(each.exception()) for each in sent] == [OperationalError] * 3
    assert note(Journal(batches.runs[0]))


def test_nobody_waits_long_behind_a_commit_that_is_stuck(batches, monkeypatch):
    monkeypatch.setattr(group_commit, "MAX_WAIT_SECONDS", 0.01)
    stuck = in_thread(note, Journal(batches.first))
    wait_for(lambda: batches.sizes)
    note(Journal(batches.runs[0]))
    assert (stuck.done(), notes(batches.runs[0])) == (False, ["hello"])
    batches.proceed.set()
    assert stuck.result()
