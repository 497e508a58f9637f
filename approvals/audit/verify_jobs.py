"""Verifications that people ask for in the console or over the API, which a web process carries out in the background.

One runs at a time. Its process renews a lease each time that it saves its progress, and when that lapses any other goes
on from the last bookmark. The progress and the result are encrypted, so the database alone cannot forge an "intact".
"""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum

from django.db import IntegrityError, transaction
from django.db.models import QuerySet
from pydantic import TypeAdapter

from approvals.audit.seals import Seal
from approvals.audit.verify import Bookmark, Stage, Verification, count_events
from people.keys import keyring
from people.models import VerifyJob
from people.roles import Actor, Role
from runs import clock, ids
from runs.models import Run
from sayso.exceptions import Conflict, NotFound, Tampered

LOOK_SECONDS = 1
WORK_SECONDS = 0.05
"""How long a verification keeps its process busy before it rests."""
SAVE_SECONDS = 1
LEASE_SECONDS = 15
MOST_PROBLEMS = 200
MOST_UNFINISHED = 10
KEPT = 100
_MOST_ATTEMPTS = 5


class Outcome(StrEnum):
    WAITING = "waiting"
    RUNNING = "running"
    INTACT = "intact"
    ALTERED = "altered"
    UNFINISHED = "unfinished"


@dataclass
class Report:
    """What a verification has checked and found so far."""

    id: str
    asked_by: str
    asked_at: datetime
    seals: int
    sealed_up_to: str
    """The time of the latest seal that was given."""
    began_at: datetime | None = None
    ended_at: datetime | None = None
    is_complete: bool = False
    total: int = 0
    """How many events there were when it began."""
    checked: int = 0
    """How many it has got through, which may be past the bookmark."""
    bookmark: Bookmark = field(default_factory=Bookmark)
    problems: list[str] = field(default_factory=list)
    """The first of those found before the bookmark."""
    problem_count: int = 0
    attempts: int = 0
    """How many processes have taken it since its bookmark last moved."""

    @property
    def outcome(self) -> Outcome:
        if not self.ended_at:
            return Outcome.RUNNING if self.began_at else Outcome.WAITING
        if not self.is_complete:
            return Outcome.UNFINISHED
        return Outcome.ALTERED if self.problem_count else Outcome.INTACT

    @property
    def percent(self) -> int:
        """The share of the events that is done. It reaches 100 only at the end, since the files come last."""
        return 100 if self.is_complete else min(99, 100 * self.checked // max(self.total, 1))

    @property
    def doing(self) -> str:
        words = {Stage.ADMIN_CHAIN: "the seals and the admin chain", Stage.RUNS: "the runs", Stage.FILES: "the files"}
        return words[self.bookmark.stage]


_REPORT, _SEALS = TypeAdapter(Report), TypeAdapter(list[Seal])


def request(actor: Actor, given: Sequence[Seal] = ()) -> Report:
    """Ask for a verification, or return the same person's same one if that is still going."""
    actor.require(Role.AUDITOR, "verify the record")
    seals = sorted(set(given), key=lambda seal: (seal.seq, seal.hash, seal.time))
    terms = _SEALS.dump_json(seals)
    key = keyring().keyed_hash("verification", actor.name, terms.decode())
    unfinished = VerifyJob.objects.exclude(key=None)
    if same := unfinished.filter(key=key).first():
        return _read(same)
    if unfinished.count() >= MOST_UNFINISHED:
        raise Conflict(f"{MOST_UNFINISHED} verifications are waiting already. Ask again when one has ended.")
    report = Report(ids.new_id(), actor.name, clock.now(), len(seals), seals[-1].time if seals else "")
    sealed = {"sealed_report": _sealed(report), "sealed_seals": keyring().admin.seal(terms, f"seals of {report.id}")}
    try:
        with transaction.atomic():
            VerifyJob.objects.create(id=report.id, key=key, due_at=report.asked_at, **sealed)
    except IntegrityError:  # A second tap has just made it.
        return request(actor, given)
    old = VerifyJob.objects.filter(key=None).order_by("-id").values_list("id", flat=True)[KEPT:]
    VerifyJob.objects.filter(id__in=list(old)).delete()
    return report


def find(actor: Actor, job_id: str) -> Report:
    actor.require(Role.AUDITOR, "see a verification")
    if ids.is_id(job_id) and (job := _without_seals().filter(id=job_id).first()):
        return _read(job)
    raise NotFound(f"There is no such verification. Only the latest {KEPT} are kept.")


def latest(actor: Actor, count: int = 10) -> list[Report]:
    """Return the newest verifications. One whose row was altered has no result, and is left out."""
    actor.require(Role.AUDITOR, "see verifications")
    found = []
    for job in _without_seals().order_by("-id")[:count]:
        with suppress(Tampered):
            found.append(_read(job))
    return found


def _without_seals() -> QuerySet[VerifyJob]:
    return VerifyJob.objects.defer("sealed_seals")


def _read(job: VerifyJob) -> Report:
    report = _REPORT.validate_json(keyring().admin.open(bytes(job.sealed_report), f"verification {job.id}"))
    if job.key is None:  # No process will take it, whatever it last said.
        report.ended_at = report.ended_at or job.due_at
    return report


def _sealed(report: Report) -> bytes:
    return keyring().admin.seal(_REPORT.dump_json(report), f"verification {report.id}")


# Carrying one out.


class _TakenOver(Exception):
    """The lease lapsed, and another process has the verification."""


def work(rest: Callable[[], None] = lambda: None) -> None:
    """Carry out the oldest unfinished verification, unless another process has it. `rest` is called between bursts."""
    job = _without_seals().exclude(key=None).order_by("id").first()
    if job is None or job.due_at > clock.now():
        return
    try:
        _Attempt(job, rest).run()
    except _TakenOver:
        return
    except Tampered:  # As when its own row was altered. It stays unfinished, and must not hold up the others.
        VerifyJob.objects.filter(id=job.id).update(key=None)


class _Attempt:
    """One process's turn at a verification."""

    def __init__(self, job: VerifyJob, rest: Callable[[], None]) -> None:
        self._job, self._rest, self._report = job, rest, _read(job)
        given = _SEALS.validate_json(keyring().admin.open(bytes(job.sealed_seals), f"seals of {job.id}"))
        self._check = Verification(given, self._advance, self._report.bookmark)
        # What was found past the report's bookmark. A successor would find it again, so it is not saved yet.
        self._pending: list[str] = []
        self._pending_count = 0
        self._rested = self._saved = time.monotonic()

    def run(self) -> None:
        report = self._report
        report.attempts += 1
        if report.attempts <= _MOST_ATTEMPTS:
            if not report.began_at:
                report.began_at, report.total = clock.now(), count_events(Run.objects.all())
            self._save()
            for problem in self._check.problems():
                self._follow_bookmark()
                self._pending += [problem] if len(self._pending) < MOST_PROBLEMS else []
                self._pending_count += 1
                self._advance(0)
            self._keep_pending()
            report.bookmark, report.is_complete = self._check.bookmark, True
        report.ended_at = clock.now()
        self._save(key=None, sealed_seals=b"")

    def _advance(self, count: int) -> None:
        if time.monotonic() - self._rested < WORK_SECONDS:
            return
        if time.monotonic() - self._saved >= SAVE_SECONDS:
            self._follow_bookmark()
            self._save()
        self._rest()
        self._rested = time.monotonic()

    def _follow_bookmark(self) -> None:
        if self._check.bookmark != self._report.bookmark:
            self._keep_pending()
            self._report.bookmark, self._report.attempts = self._check.bookmark, 1

    def _keep_pending(self) -> None:
        report = self._report
        report.problems = (report.problems + self._pending)[:MOST_PROBLEMS]
        report.problem_count += self._pending_count
        self._pending, self._pending_count = [], 0

    def _save(self, **columns: object) -> None:
        """Store the report and renew the lease, unless another process has stored one since this one did."""
        job, self._report.checked = self._job, self._check.events
        stored = {"sealed_report": _sealed(self._report), "due_at": clock.after(LEASE_SECONDS), "saves": job.saves + 1}
        if not VerifyJob.objects.filter(id=job.id, saves=job.saves).update(**stored, **columns):
            raise _TakenOver
        job.saves, self._saved = job.saves + 1, time.monotonic()
