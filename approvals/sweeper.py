"""The periodic sweeps that need no agent's code, so that every process runs them and they go on with no worker left."""

from approvals import delays
from approvals.absences import changing
from approvals.answering import deadlines, drafts
from approvals.gate import BACKENDS
from approvals.notifications.catching_up import tell_new_deciders
from people import admin_chain
from runs.engine import rollout
from runs.probes import Probe, any_of, exists, has_come
from runs.schedules.sweeper import notify_of_overdue
from runs.sweeper import advance_due_threads, notify_of_unattended, unblock

_APPROVALS = Probe(
    deadline=any_of(
        has_come("approvals_approval", each, "state = 'pending'") for each in ("expires_at", "escalates_at")
    ),
    delayed=exists("approvals_delayedcall"),
)

# What this process last swept under. They only save work: with any other value, the sweep looks again.
_swept_authority = b""
_swept_versions: dict[str, rollout.Assignment] = {}


def process_deadlines() -> None:
    """Do whatever has come due for approvals, blocked runs and outside agents. Many processes may do so at once."""
    try:
        sweep_approvals()
    finally:  # A lasting fault among the approvals must not keep runs waiting that need none.
        unblock()
    advance_due_threads(BACKENDS)


def do_chores() -> None:
    """Do what no run waits for, and what can therefore be looked for less often than deadlines."""
    notify_of_unattended(BACKENDS.notifier)
    notify_of_overdue(BACKENDS.notifier)
    drafts.discard_old()
    changing.record_due()


def sweep_approvals() -> None:
    """Expire and escalate approvals, and look at the pending ones again if rights, policies or tools have changed."""
    global _swept_authority, _swept_versions
    found = _APPROVALS.found()
    if "deadline" in found:
        deadlines.expire_and_escalate()
    if "delayed" in found:
        delays.forget_ended()
    if (authority := admin_chain.authority()) != _swept_authority:
        deadlines.forget_void_votes()
        deadlines.handle_undecidable()
        if tell_new_deciders():
            _swept_authority = authority
    if (versions := rollout.assignments()) != _swept_versions:
        deadlines.withdraw_outdated(dict(versions.items() - _swept_versions.items()))
        _swept_versions = versions
