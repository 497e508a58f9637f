"""Reads values that change whenever an approval's page, or the queue, would. Nothing is decrypted for them."""

import hashlib
from collections.abc import Collection
from typing import Any

from approvals.evidence.warnings import LATELY
from approvals.models import ApprovalState
from approvals.selectors.access import permitted_approvals
from people import admin_chain
from people.roles import Actor
from people.sql import Statement, aware
from runs import clock
from runs.ids import is_id

_REFRESH_SECONDS = 60
"""How soon a pending approval's page gains what time alone brings, such as a warning of stale evidence."""


_SIGNS = Statement("""
    SELECT approval.id, approval.state, approval.expires_at, approval.escalates_at, run.head_seq, (
        SELECT SUM(turn.head_seq) FROM runs_run turn
        WHERE turn.conversation = run.conversation AND turn.continues_id IS NOT NULL
    ), (
        SELECT SUM(asker.head_seq) FROM approvals_approval same JOIN runs_run asker ON asker.id = same.run_id
        WHERE (same.args_hash = approval.args_hash OR (same.edited_hash = approval.args_hash AND same.edited_hash > ''))
        AND (same.closed_at IS NULL OR same.closed_at >= :lately)
    ), (
        SELECT SUM(caller.head_seq) FROM runs_event intent JOIN runs_run caller ON caller.id = intent.run_id
        WHERE intent.type = 'call.intended' AND intent.args_hash = approval.args_hash AND intent.at > :lately
    )
    FROM approvals_approval approval JOIN runs_run run ON run.id = approval.run_id WHERE approval.id IN :ids
""")


def page_versions(ids: Collection[str]) -> dict[str, tuple[Any, ...]]:
    """Return, by each approval's id, its state and the numbers that change whenever its page would.

    Every event of a run moves its `head_seq`, so each of these sums grows with whatever it watches.
    """
    now = clock.now()
    lately = (now - LATELY).replace(hour=0, minute=0, second=0, microsecond=0)  # So that time alone seldom moves a sum.
    return {
        id: (state, [aware(moment) <= now for moment in (expires_at, escalates_at) if moment], *sums)
        for id, state, expires_at, escalates_at, *sums in _SIGNS.rows(ids=list(ids), lately=lately)
    }


def page_version(actor: Actor, approval_id: str) -> tuple[Any, ...] | None:
    """Return one approval's version, with everyone's rights, or None if this person may not see it."""
    if not (is_id(approval_id) and permitted_approvals(actor).filter(id=approval_id, run__erased_at=None).exists()):
        return None
    return (*page_versions([approval_id])[approval_id], admin_chain.authority())


def state_token(actor: Actor, approval_id: str, seen: str = "") -> str:
    """Return a token for the page's state, which is `seen` if a page drawn with that is still current.

    Read it before the page's own data, so that whatever happens in between makes it differ from the next one.
    """
    if (version := page_version(actor, approval_id)) is None:
        return ""
    now, (last, _, drawn) = clock.now().timestamp(), seen.partition("-")
    age = now - int(drawn[:12] if drawn.isdecimal() else 0)
    is_old = version[0] == ApprovalState.PENDING and age > _REFRESH_SECONDS
    return seen if last == digest(version) and not is_old else f"{digest(version)}-{now:.0f}"


def digest(facts: object) -> str:
    return hashlib.sha256(repr(facts).encode(errors="replace")).hexdigest()[:16]


_QUEUE = Statement("""
    SELECT COUNT(*), MAX(id), SUM(LENGTH("groups")), (
        SELECT SUM(vote.id) FROM approvals_approval several
        JOIN approvals_decision vote ON vote.approval_id = several.id
        WHERE several.state = 'pending' AND several.quorum > 1
    ) FROM approvals_approval WHERE state = 'pending'
""")


def queue_pulse() -> object:
    """Return a value that changes when any approval opens, gains a group by escalating, gets a vote or closes.

    It is read from the rows' indexes and kept nowhere, so it holds whichever process changed them.
    """
    return _QUEUE.first()
