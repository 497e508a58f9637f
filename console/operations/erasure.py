"""Erases a conversation and its copies, by destroying their keys and whatever else tells of their content.

The hash chains stay, and still verify.
"""

import secrets
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Final

from django.db import connection, transaction
from django.db.models import Q, QuerySet

from approvals.models import Approval, ApprovalState, Attachment, Draft, GrantUse, LimitUse, SlackClick, SlackMessage
from approvals.slack.outdated import write_again
from console import observers, resubmission
from people.admin_chain import ERASED, admin_change
from people.roles import Actor, Role
from runs import faults, ids, signals
from runs.digests import digest_due
from runs.engine import business_keys
from runs.history import History
from runs.journal import Journal, Type, splices
from runs.models import Blob, ChatToken, Run, SharedResult
from runs.search import indexing
from sayso.exceptions import Conflict, Invalid, NotFound


class ErasureReason(StrEnum):
    """Why a conversation is erased."""

    REQUESTED = "the conversation"
    FORK = "a fork"
    UNDO = "an undo"
    DUPLICATE = "was given a result as a duplicate"


def conversations_reached(conversation: str) -> dict[str, ErasureReason]:
    """Return the conversations that an erasure of this one reaches, each with the reason.

    They are itself, its forks at any depth, whichever were given a result by one of these, and their forks in turn.
    The undos of any of these go too, since they hold copies of arguments and results.

    What the last two kinds have shared of their own results is not followed, or one request could erase a long chain of
    strangers' conversations. Those that are erased already are included, since their copies may not be.
    """
    reached = {conversation: ErasureReason.REQUESTED}
    reached |= dict.fromkeys(_forks_of(reached), ErasureReason.FORK)
    shared = SharedResult.objects.filter(source__conversation__in=reached).order_by("recipient")
    recipients = shared.values_list("recipient__conversation", flat=True)
    reached |= {each: ErasureReason.DUPLICATE for each in recipients if each not in reached}
    reached |= dict.fromkeys(_forks_of(reached), ErasureReason.FORK)
    undos = Run.objects.filter(undoes__conversation__in=reached).order_by("id").values_list("conversation", flat=True)
    return reached | {each: ErasureReason.UNDO for each in undos if each not in reached}


def _forks_of(conversations: Collection[str]) -> list[str]:
    """Return the forks of these conversations at any depth, without the conversations themselves."""
    found: list[str] = []
    originals = list(conversations)
    while originals:
        forks = Run.objects.filter(forked_from__conversation__in=originals).order_by("id")
        originals = [each for each in forks.values_list("conversation", flat=True) if each not in conversations]
        found += originals
    return found


UNLINKED = "erased-"
"""How the key of a limit's use starts once it no longer names its run."""
MAX_REFERENCE = 200
_AUTHORITY: Final = ("policy", "policy_version", "approvers", "stood_in", "grant")


@dataclass(frozen=True)
class Erasure:
    runs: int
    """How many this erased: none, if it had been done before."""
    copies: list[str]
    """The other conversations that went with it."""


def find_any_run(run_id: str) -> Run:
    """Return a run, erased or not. The caller has checked the right to see every run."""
    if ids.is_id(run_id := run_id.strip().lower()) and (run := Run.objects.filter(id=run_id).first()):
        return run
    raise NotFound(f"There is no run {run_id[:40]!r}.")


def runs_of(*conversations: str) -> QuerySet[Run]:
    """Return the runs of these conversations, with children after every root, which is the order for locking them."""
    return Run.objects.filter(conversation__in=conversations).order_by("lineage", "id")


def why_not_erasable(*conversations: str) -> str | None:
    """Return why these conversations cannot be erased yet, as far as their rows can tell, or None."""
    pending = Approval.objects.filter(run__conversation__in=conversations, state=ApprovalState.PENDING)
    # Asked for the first in order, PostgreSQL would go through everyone's pending approvals.
    if waiting := min(pending.values_list("id", "run"), default=None):
        return f"{_name(Run.objects.get(id=waiting[1]))} waits for a person. Settle approval {waiting[0]} first."
    if run := runs_of(*conversations).filter(Q(ended_at=None) | Q(due_at__isnull=False)).first():
        if run.ended:
            return f"{_name(run)} still has a call to settle. Wait for its worker."
        return f"{_name(run)} is {run.state}. Let it end, or cancel it."
    return None


def _name(run: Run) -> str:
    return f"The fork {run.id}" if run.forked_from_id else f"Run {run.id}"


def erase(actor: Actor, run_id: str, reference: str = "") -> Erasure:
    """Erase the run's whole conversation and every copy of it. `reference` stays in the admin chain for good."""
    from evaluation.reports import saving  # It brings the whole engine with it, which a web process starts without.

    actor.require(Role.ADMIN, "erase a conversation")
    if len(reference := reference.strip()) > MAX_REFERENCE:
        raise Invalid(f"A reference may be at most {MAX_REFERENCE} characters long.")
    conversation = find_any_run(run_id).conversation
    reached = conversations_reached(conversation)
    for each in reached:  # No other runs: this process may be a command, which sends no spans.
        while not why_not_erasable(each) and digest_due(observers.digesters(), conversation=each):
            pass
    remains = _read_kept_facts(reached)
    faults.point("erasure:read")
    with transaction.atomic():
        erased = _destroy_keys(reached, remains)
        if conversations_reached(conversation) != reached:
            raise Conflict("Nothing was erased, because the conversation has just been copied. Look at it again.")
        saving.erase_quotes(runs_of(*reached))
        _record(actor, erased, remains, cause="request", reference=reference, requested=conversation)
    empty_write_ahead_log()
    return Erasure(len(erased), sorted({run.conversation for run in erased} - {conversation}))


def destroy(actor: Actor, conversation: str, **why: str) -> int:
    """Erase one conversation and no copy of it, as retention does. Returns how many runs it had."""
    remains = _read_kept_facts([conversation])
    with transaction.atomic():
        erased = _destroy_keys([conversation], remains)
        _record(actor, erased, remains, **why)
    return len(erased)


@dataclass(frozen=True)
class _KeptFacts:
    """What must be known of a run after its journal can no longer be read."""

    head_seq: int
    done: business_keys.Done
    limited: set[str]
    """The operations that drew on a limit."""
    executions: list[dict[str, Any]]
    """Under which policy, and with whose approval, each began. The votes alone do not say which of them counted."""


def _read_kept_facts(conversations: Collection[str]) -> dict[str, _KeptFacts]:
    """Read what must be kept of each run.

    Call it before any lock is taken, since a long journal takes its time. An altered run raises `Tampered`.
    """
    if reason := why_not_erasable(*conversations):
        raise Conflict(f"Nothing was erased. {reason}")
    return {run.id: _kept_facts(run) for run in runs_of(*conversations).filter(erased_at=None)}


def _kept_facts(run: Run) -> _KeptFacts:
    records = [splices.as_stored(each) if each.type is Type.SAID else each for each in Journal(run).stream()]
    history = History(records)
    if doubted := next((step for step in history.steps if step.doubts), None):
        raise Conflict(f"Nothing was erased. It is not known whether step {doubted.number} of run {run.id} happened.")
    if run.undigested:
        raise Conflict(f"Nothing was erased. Run {run.id} is not yet counted in the figures. Try again in a moment.")
    own = [record for record in records if not record.copied]
    limited = {
        record.data.get("key") or history.steps[record.step - 1].key(run)
        for record in own
        if record.step and record.data.get("limited")
    }
    executions = [
        {"run": run.id, "seq": record.seq} | {name: record.data[name] for name in _AUTHORITY if name in record.data}
        for record in own
        if record.type is Type.INTENDED
    ]
    return _KeptFacts(run.head_seq, business_keys.done_in(history), limited, executions)


def _destroy_keys(conversations: Collection[str], remains: dict[str, _KeptFacts]) -> list[Run]:
    """Lock and erase their runs, inside the caller's transaction. Returns those that were not erased already."""
    runs = runs_of(*conversations).filter(erased_at=None)
    if not (locked := list(runs.select_for_update(no_key=True))):
        return []
    # Asked again, since a run that was added while this waited for a lock is not among the locked.
    if dict(runs.values_list("id", "head_seq")) != {run_id: each.head_seq for run_id, each in remains.items()}:
        raise Conflict("Nothing was erased, because the conversation has just changed. Look at it again.")
    for run in locked:
        business_keys.keep_after_erasure(run, remains[run.id].done)
        Journal(run).erase()
    indexing.forget([run.id for run in locked])
    _forget(conversations, [key for each in remains.values() for key in each.limited])
    return locked


def _record(actor: Actor, erased: list[Run], remains: dict[str, _KeptFacts], **why: str) -> None:
    """Record the erasure as one event of the admin chain for each conversation."""
    if not erased:
        return
    by_conversation = defaultdict(list)
    for run in erased:
        by_conversation[run.conversation].append(run)
    with admin_change(actor) as record:
        resubmission.erase_answers()
        for conversation, runs in by_conversation.items():
            agents = sorted({run.agent for run in runs})
            executions = [each for run in runs for each in remains[run.id].executions]
            record(ERASED, conversation, runs=len(runs), agents=agents, executions=executions, **why)


def _forget(conversations: Collection[str], limited: list[str]) -> None:
    approvals = Approval.objects.filter(run__conversation__in=conversations)
    Draft.objects.filter(approval__in=approvals).delete()
    SlackClick.objects.filter(message__approval__in=approvals).delete()
    write_again(SlackMessage.objects.filter(approval__in=approvals), note="")
    GrantUse.objects.filter(grant__conversation__in=conversations).delete()
    Attachment.objects.filter(approval__in=approvals).delete()
    Blob.objects.filter(conversation__in=conversations).delete()
    signals.erase_heard(conversations)
    ChatToken.objects.filter(conversation__in=conversations, conversation__gt="").delete()
    approvals.update(words="", args_hash="", edited_hash="")
    for operation in limited:  # The amount goes on counting, or an erasure would make room under a limit.
        LimitUse.objects.filter(operation=operation).update(operation=UNLINKED + secrets.token_hex(16))


def empty_write_ahead_log() -> None:
    """Truncate SQLite's write-ahead log.

    The log holds earlier copies of a row. If a long reader is in the way, a later checkpoint does this.
    """
    if connection.vendor == "sqlite":
        with connection.cursor() as cursor:
            [patience] = cursor.execute("PRAGMA busy_timeout").fetchone()
            cursor.execute("PRAGMA busy_timeout=2000")
            try:
                cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            finally:
                cursor.execute(f"PRAGMA busy_timeout={patience:d}")
