"""Lets a workflow compute its next call while PostgreSQL commits the result of its last.

The result is sent at once, as a statement that commits by itself, so it does not depend on this process any more. It is
*confirmed*, which is to wait for that commit, before any tool or hook is called and before anything else is appended.
So only the workflow's own code runs ahead, and that cannot act.

If the result turns out not to have committed, it is recorded in the ordinary way. The workflow has then seen an event
that is not the one in the journal, so it is unwound, and the next claim replays it.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NoReturn

from django.db import connection

from runs import faults
from runs.database import DATABASE_AWAY
from runs.engine import jobs, outcomes
from runs.engine.attempts import Attempt, AttemptResult, Ending
from runs.engine.lease import RETRY_SECONDS, Lease, Lost, Suspended
from runs.history import History
from runs.journal import Change, Journal, Type
from runs.journal.swap import can_send
from runs.models import Run

QUICK_MS = 20
"""After a longer call there is nothing to gain, and it is likelier that someone else has appended."""


def send(attempt: Attempt, result: AttemptResult, describe: Callable[[], Change]) -> bool:
    """Send the change that records a result without waiting for its commit. Return False if it has to be waited for."""
    lease, before = attempt.lease, attempt.lease.run
    try:
        if _is_worth_sending(attempt, result) and can_send():
            change = describe()
            if [entry.type for entry in change.entries] == [Type.SUCCEEDED] and (answer := lease.send(change)):
                lease.unconfirmed = _Sent(attempt, result, change, before, answer).confirm
                return True
    except DATABASE_AWAY:  # It was not sent, and `Lease.report` knows how to wait.
        connection.close()
    return False


def _is_worth_sending(attempt: Attempt, result: AttemptResult) -> bool:
    """Check for a workflow's quick call on a worker that has no other run, whose commit it could share."""
    lease = attempt.lease
    is_quick = result.ending is Ending.RETURNED and (result.duration_ms or 0) <= QUICK_MS
    return lease.may_run_ahead and is_quick and len(lease.worker.leases) == 1 and not attempt.lender


@dataclass
class _Sent:
    """A result that the lease's history holds already, and the database may not yet."""

    attempt: Attempt
    result: AttemptResult
    change: Change
    before: Run
    answer: Callable[[], bytes | None]

    def confirm(self) -> bytes:
        """Wait for the commit, and return the installation's authority as of then."""
        jobs.keep_thread_ready()  # The wait has room for it.
        try:
            authority = self.answer()
        except DATABASE_AWAY:
            connection.close()
            authority = None
        if authority is None:
            self._record_afresh(self.attempt.lease)
        faults.point(f"after:{Type.SUCCEEDED}")
        return authority

    def _record_afresh(self, lease: Lease) -> NoReturn:
        attempt, result, asked = self.attempt, self.result, self.attempt.step
        lease.journal = Journal(self.before)
        lease.history = _history_of(lease.journal)
        if (step := lease.history.step(asked.number)) is None:  # A read has no event before its result.
            step = lease.history.add(asked.kind, asked.asked_tool, asked.asked)
            step.site, step.patches = asked.site, asked.patches
        try:
            lease.report(lambda: outcomes.conclude(lease, step, attempt, result), sent=self.change)
        except Lost:
            outcomes.report_without_lease(attempt, result)
            raise
        raise Suspended


def _history_of(journal: Journal) -> History:
    """Read a journal, however long the database is away."""
    while True:
        try:
            return History(journal.stream())
        except DATABASE_AWAY:
            connection.close()
            time.sleep(RETRY_SECONDS)
