"""Erasure: destroying the keys of a conversation's runs, and whatever else tells of their content. The chains stay."""

import secrets
from dataclasses import dataclass

from django.db import connection, transaction
from django.db.models import Q, QuerySet

from approvals.models import Approval, ApprovalState, Attachment, Draft, LimitUse
from console.forms import submissions
from people.chain import admin_change
from people.refusals import Conflict, Invalid, NotFound
from people.roles import Actor, Role
from runs import ids
from runs.digests import digest_due
from runs.engine import business_keys
from runs.history import History
from runs.journal import Journal
from runs.models import Run

ERASED = "conversation.erased"
UNLINKED = "erased-"
"""How the key of a limit's use starts once it no longer names its run."""
MAX_REFERENCE = 200


@dataclass(frozen=True)
class Erasure:
    runs: int
    """How many this erased: none, if it had been done before."""
    forks: list[str]
    """They have their own copies, and are not erased with it."""


def find_any_run(run_id: str) -> Run:
    """Erased or not. The caller has checked the right to see every run."""
    if ids.is_id(run_id := run_id.strip().lower()) and (run := Run.objects.filter(id=run_id).first()):
        return run
    raise NotFound(f"There is no run {run_id[:40]!r}.")


def runs_of(conversation: str) -> QuerySet[Run]:
    """Children included, and after every root, which is the order in which runs are locked."""
    return Run.objects.filter(conversation=conversation).order_by("lineage", "id")


def forks_of(conversation: str) -> list[str]:
    """Forks of forks included."""
    found: list[str] = []
    originals = [conversation]
    while forks := list(Run.objects.filter(forked_from__conversation__in=originals).order_by("id")):
        found += [fork.id for fork in forks if not fork.erased_at]
        originals = [fork.conversation for fork in forks]
    return found


def obstacle(conversation: str) -> str | None:
    """Why it cannot be erased yet, as far as rows can tell."""
    if waiting := Approval.objects.filter(run__conversation=conversation, state=ApprovalState.PENDING).first():
        return f"Run {waiting.run_id} waits for a person. Settle approval {waiting.id} first."
    if run := runs_of(conversation).filter(Q(ended_at=None) | Q(due_at__isnull=False)).first():
        if run.ended:
            return f"Run {run.id} still has a call to settle. Wait for its worker."
        return f"Run {run.id} is {run.state}. Let it end, or cancel it."
    return None


def erase(actor: Actor, run_id: str, reference: str = "") -> Erasure:
    """Erase the run's whole conversation on request. `reference` stays in the admin chain for good."""
    actor.require(Role.ADMIN, "erase a conversation")
    if len(reference := reference.strip()) > MAX_REFERENCE:
        raise Invalid(f"A reference may be at most {MAX_REFERENCE} characters long.")
    conversation = find_any_run(run_id).conversation
    # No other runs: this process may be a command, which sends no spans.
    while not obstacle(conversation) and digest_due(conversation=conversation):
        pass
    count = destroy(actor, conversation, cause="request", reference=reference)
    empty_write_ahead_log()
    return Erasure(count, forks_of(conversation))


def destroy(actor: Actor, conversation: str, **why: str) -> int:
    """All of it or none. Returns how many runs it had. An altered run raises `Tampered`: it is evidence."""
    runs = runs_of(conversation).filter(erased_at=None)
    if reason := obstacle(conversation):
        raise Conflict(f"Nothing was erased. {reason}")
    # Read before the locks are taken, since a long journal takes its time.
    remains = {run.id: _remains(run) for run in runs}
    with transaction.atomic():
        if not (locked := list(runs.select_for_update(no_key=True))):
            return 0
        # Asked again, since a run that was added while this waited for a lock is not among the locked.
        if dict(runs.values_list("id", "head_seq")) != {run_id: each.head_seq for run_id, each in remains.items()}:
            raise Conflict("Nothing was erased, because the conversation has just changed. Look at it again.")
        for run in locked:
            business_keys.outlive(run, remains[run.id].done)
            Journal(run).erase()
        _forget(conversation, [key for each in remains.values() for key in each.limited])
        with admin_change(actor) as record:
            submissions.erase_answers()
            record(ERASED, conversation, runs=len(locked), agents=sorted({run.agent for run in locked}), **why)
    return len(locked)


@dataclass(frozen=True)
class _Remains:
    """What must be known of a run after its journal can no longer be read."""

    head_seq: int
    done: business_keys.Done
    limited: set[str]
    """The operations that drew on a limit."""


def _remains(run: Run) -> _Remains:
    records = Journal(run).read()
    history = History(records)
    if doubted := next((step for step in history.steps if step.doubts), None):
        raise Conflict(f"Nothing was erased. It is not known whether step {doubted.number} of run {run.id} happened.")
    if run.undigested:
        raise Conflict(f"Nothing was erased. Run {run.id} is not yet counted in the figures. Try again in a moment.")
    limited = {
        record.data.get("key") or history.steps[record.step - 1].key(run)
        for record in records
        if record.step and record.data.get("limited") and not record.copied
    }
    return _Remains(run.head_seq, business_keys.done_in(history), limited)


def _forget(conversation: str, limited: list[str]) -> None:
    approvals = Approval.objects.filter(run__conversation=conversation)
    Draft.objects.filter(approval__in=approvals).delete()
    Attachment.objects.filter(approval__in=approvals).delete()
    approvals.update(words="", args_hash="")
    for operation in limited:  # The amount goes on counting, or an erasure would make room under a limit.
        LimitUse.objects.filter(operation=operation).update(operation=UNLINKED + secrets.token_hex(16))


def empty_write_ahead_log() -> None:
    """SQLite's log holds earlier copies of a row. If a long reader is in the way, a later checkpoint does this."""
    if connection.vendor == "sqlite":
        with connection.cursor() as cursor:
            [patience] = cursor.execute("PRAGMA busy_timeout").fetchone()
            cursor.execute("PRAGMA busy_timeout=2000")
            try:
                cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            finally:
                cursor.execute(f"PRAGMA busy_timeout={patience:d}")
