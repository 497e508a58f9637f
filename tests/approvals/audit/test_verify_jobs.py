import pytest
from django.db import connection

from approvals.audit import seals, verify, verify_jobs
from approvals.audit.verify import Verification
from people.models import AdminEvent, VerifyJob
from runs.models import Event
from sayso.exceptions import Conflict, Tampered


class Killed(BaseException):
    pass


@pytest.fixture(autouse=True)
def _resting_at_every_event(monkeypatch):
    monkeypatch.setattr(verify_jobs, "WORK_SECONDS", 0)
    monkeypatch.setattr(verify_jobs, "SAVE_SECONDS", 0)


def killed_at(rests):
    left = iter(range(rests))

    def rest():
        if next(left, None) is None:
            raise Killed

    with pytest.raises(Killed):
        verify_jobs.work(rest)


def test_its_progress_is_stored_as_it_goes_with_no_transaction_open(shop, cast):
    shop.pay(5)
    asked, depth, seen = verify_jobs.request(cast.ada), len(connection.atomic_blocks), []
    verify_jobs.work(lambda: seen.append((verify_jobs.find(cast.ada, asked.id), len(connection.atomic_blocks))))
    total = Event.objects.count() + AdminEvent.objects.count()
    assert [report.checked for report, _ in seen] == list(range(1, total + 1))
    assert {(report.outcome, report.percent < 100, blocks) for report, blocks in seen} == {("running", True, depth)}
    done = verify_jobs.find(cast.ada, asked.id)
    assert (asked.outcome, done.outcome, done.checked, done.bookmark.runs) == ("waiting", "intact", total, 1)


@pytest.mark.both_databases
def test_another_process_goes_on_after_a_kill_and_counts_nothing_twice(shop, cast, move_clock):
    runs = [shop.pay(5) for _ in range(3)]
    Event.objects.filter(run__in=runs[::2], seq=3).update(actor="fay")
    whole = Verification()
    expected = list(whole.problems())
    asked = verify_jobs.request(cast.ada)
    killed_at(AdminEvent.objects.count() + 5)
    verify_jobs.work()
    halfway = verify_jobs.find(cast.ada, asked.id)
    assert (halfway.outcome, halfway.problems, halfway.bookmark.runs) == ("running", expected[:1], 1)
    move_clock(seconds=verify_jobs.LEASE_SECONDS + 1)
    killed_at(whole.events - halfway.bookmark.events)  # Just as it finds the last problem.
    move_clock(seconds=verify_jobs.LEASE_SECONDS + 1)
    verify_jobs.work()
    done = verify_jobs.find(cast.ada, asked.id)
    assert (done.outcome, done.problems, done.problem_count) == ("altered", expected, 2)
    assert (done.checked, done.bookmark.runs) == (whole.events, 3)


def test_a_process_that_was_taken_over_stores_nothing_more(shop, cast, move_clock):
    shop.pay(5)
    asked, ends = verify_jobs.request(cast.ada), []

    def stall():
        move_clock(seconds=verify_jobs.LEASE_SECONDS + 1)
        verify_jobs.work()
        ends.append(verify_jobs.find(cast.ada, asked.id))

    verify_jobs.work(stall)
    assert (ends, ends[0].outcome) == ([verify_jobs.find(cast.ada, asked.id)], "intact")


def test_one_that_keeps_breaking_ends_without_vouching_for_anything(shop, cast, move_clock, monkeypatch):
    shop.pay(5)
    monkeypatch.setattr(verify, "problem_of", lambda *arguments, **options: 1 / 0)
    asked = verify_jobs.request(cast.ada)
    for _ in range(5):
        with pytest.raises(ZeroDivisionError):
            verify_jobs.work()
        move_clock(seconds=verify_jobs.LEASE_SECONDS + 1)
    verify_jobs.work()
    assert verify_jobs.find(cast.ada, asked.id).outcome == "unfinished"


def test_asking_again_joins_the_one_that_is_going_but_never_one_that_had_other_seals(cast):
    seal = seals.seal(cast.ada)
    first, again, sealed = (verify_jobs.request(cast.ada, given) for given in ([], [], [seal]))
    assert (again.id, sealed.id != first.id) == (first.id, True)
    verify_jobs.work()
    verify_jobs.work()
    assert verify_jobs.request(cast.ada).id not in (first.id, sealed.id)


def test_only_so_many_wait_and_only_so_many_are_kept(cast, monkeypatch):
    monkeypatch.setattr(verify_jobs, "MOST_UNFINISHED", 1)
    monkeypatch.setattr(verify_jobs, "KEPT", 1)
    for _ in range(3):
        verify_jobs.work()
        verify_jobs.request(cast.ada)
    with pytest.raises(Conflict, match="waiting already"):
        verify_jobs.request(cast.ada, [seals.seal(cast.ada)])
    assert VerifyJob.objects.count() == 2


def test_it_counts_every_problem_and_lists_the_first(shop, cast, monkeypatch):
    monkeypatch.setattr(verify_jobs, "MOST_PROBLEMS", 1)
    Event.objects.filter(run__in=[shop.pay(5), shop.pay(5)], seq=3).update(actor="fay")
    asked = verify_jobs.request(cast.ada)
    verify_jobs.work()
    done = verify_jobs.find(cast.ada, asked.id)
    assert (done.problem_count, len(done.problems)) == (2, 1)


def test_an_earlier_result_cannot_be_passed_off_as_a_later_one(cast):
    first = verify_jobs.request(cast.ada)
    verify_jobs.work()
    second = verify_jobs.request(cast.ada)
    VerifyJob.objects.filter(id=second.id).update(sealed_report=VerifyJob.objects.get(id=first.id).sealed_report)
    with pytest.raises(Tampered):
        verify_jobs.find(cast.ada, second.id)
    verify_jobs.work()
    assert ([each.id for each in verify_jobs.latest(cast.ada)], VerifyJob.objects.exclude(key=None).count()) == (
        [first.id],
        0,
    )
