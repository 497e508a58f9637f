"""Locks an approval's run, and reads all that a decision on it rests on.

A run waits for these queries, so they are plain SQL. One statement reads what every decision needs, and tells whether
there is anything for the dearer queries to find: a secret to mask, a changed tool, or the cause of a warning.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from django.db import transaction

from approvals.answering import deadlines
from approvals.evidence.later_events import HAS_LATER_TURN
from approvals.evidence.similar_calls import HAS_IDENTICAL
from approvals.evidence.warnings import ApprovalWarning, warnings_for
from approvals.models import Approval
from approvals.selectors.access import NO_SUCH_APPROVAL, find_to_decide
from approvals.selectors.details import ApprovalDetail, detail_from, with_void_votes
from approvals.terms import why_not_in_own_right
from people.roles import Actor
from people.sql import Selected, Statement
from runs.ids import is_id
from runs.journal import Journal, locked
from runs.journal.journal import SELECTED_EVENT, as_opened
from runs.journal.records import OpenedRecord
from runs.models import Run
from runs.redaction.masking import Mask, mask_of
from runs.redaction.patterns import patterns_under
from sayso.exceptions import NotFound, Tampered

_APPROVAL, _RUN = Selected(Approval, "approval", defer=["words"]), Selected(Run, "run")
_WITH_RUN = f"""
    SELECT {_APPROVAL}, {_RUN} FROM approvals_approval approval JOIN runs_run run ON run.id = approval.run_id
    WHERE approval.id = :id
"""
_FIND = Statement(_WITH_RUN)
_LOCK_IF_ROOT = Statement(f"{_WITH_RUN} AND run.parent_id IS NULL", locking="FOR NO KEY UPDATE OF run")
# A row for the approval's opening, and one for each of its decisions and closings.
_READ = Statement(f"""
    SELECT
        (SELECT authority FROM people_installation), (SELECT head_seq FROM people_installation),
        (SELECT version FROM runs_publishedagent WHERE name = :agent),
        EXISTS (
            SELECT 1 FROM runs_event masked JOIN runs_run holder ON holder.id = masked.run_id
            WHERE masked.type = 'call.masked' AND holder.conversation = :conversation
        ),
        {HAS_IDENTICAL}, {HAS_LATER_TURN}, {_APPROVAL}, {SELECTED_EVENT}
    FROM approvals_approval approval JOIN runs_event event ON event.run_id = approval.run_id
    WHERE approval.id = :id AND event.seq >= approval.seq AND (
        event.seq = approval.seq
        OR (event.approval = approval.id AND event.type IN ('approval.decided', 'approval.closed'))
    )
    ORDER BY event.seq
""")


class LockedApproval(NamedTuple):
    """An approval as it stands while its run is locked."""

    journal: Journal
    detail: ApprovalDetail
    opened: OpenedRecord
    """It is not masked."""
    authority: bytes
    chain_seq: int
    """The head of the admin chain."""
    has_identical: bool
    has_later_turn: bool
    version_in_force: str | None

    def warnings(self) -> list[ApprovalWarning]:
        """Return the warnings that hold for its call as it was proposed."""
        may_have_messages = self.has_later_turn or self.journal.run.outside
        found = warnings_for([self.detail], identical=self.has_identical, messages=may_have_messages)
        return found[self.detail.approval.id]


@contextmanager
def locked_approval(actor: Actor, approval_id: str) -> Iterator[LockedApproval]:
    """Lock the run of an approval that this person may see, apply any deadline that is due, and yield the approval.

    It raises what `find_to_decide` does.
    """
    with transaction.atomic():
        journal = _lock(actor, approval_id)
        held = _read(journal, approval_id)
        asked_under = held.opened.data.get("agent_version", journal.run.version)
        if deadlines.is_due(held.detail.approval) or held.version_in_force not in (None, asked_under):
            deadlines.apply_deadlines(journal, held.detail.approval)
            held = _read(journal, approval_id)
        yield held


def _lock(actor: Actor, approval_id: str) -> Journal:
    """Lock an approval's run until the caller's transaction ends, and return its journal."""
    row = (_LOCK_IF_ROOT.first(id=approval_id) or _FIND.first(id=approval_id)) if is_id(approval_id) else None
    if row is None:
        raise NotFound(NO_SUCH_APPROVAL)
    approval = _APPROVAL.read(row)
    approval.run = _RUN.read(row, len(_APPROVAL))
    # Whoever may decide a pending approval in their own right may also see it.
    if actor.narrowed_to or not approval.pending or why_not_in_own_right(actor, approval):
        find_to_decide(actor, approval_id)
    if approval.run.parent_id is None:
        return Journal(approval.run)
    with locked(approval.run_id) as journal:  # The root of its tree comes first.
        return journal


def _read(journal: Journal, approval_id: str) -> LockedApproval:
    run = journal.run
    rows = _READ.rows(id=approval_id, agent=run.agent, conversation=run.conversation, root=run.root_id)
    if not rows:
        raise Tampered(f"The events of approval {approval_id} were removed from run {run.id}.")
    authority, chain_seq, version, has_secrets, has_identical, has_later_turn, *rest = rows[0]
    approval = _APPROVAL.read(rest)
    approval.run = run
    records = [journal.decode_row(row) for row in rows]
    mask = mask_of(run) if has_secrets else Mask.of([], patterns_under(authority))
    [detail] = with_void_votes([detail_from(approval, records, mask)])
    opened = as_opened(run.id, records[0])
    return LockedApproval(
        journal, detail, opened, authority, chain_seq, bool(has_identical), bool(has_later_turn), version
    )
