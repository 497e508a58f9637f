"""The kinds of event, with what each one's encrypted `data` holds."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Any

from sayso.exceptions import Misconfigured

FORMAT = 1
COPIED = "step.copied"
"""The stored type of a fork's copy of an event, so that no query takes it for something that happened."""
# For each past format, the function that turns its data into the next one's. Stored events are never rewritten.
UPGRADES: dict[int, Callable[[str, dict[str, Any]], dict[str, Any]]] = {}


class Type(StrEnum):
    """Any event may carry `flags` for its run. A tool step's first has `asked` and `site`, and any newer `args`."""

    CREATED = "run.created"  # input, context, labels, budget, request; ceilings, originals, forkers, fork, earlier
    CLAIMED = "run.claimed"  # worker, until, recovered, version, budget
    INHERITED = "run.inherited"  # run, flags
    PARKED = "run.parked"  # reason, until, awaits, awaits_seq, approval
    RELEASED = "run.released"  # until
    PAUSED = "run.paused"  # reason, detail, unsettled
    RESUMED = "run.resumed"  # budget, note; its step, if any, is tried afresh
    COMPLETED = "run.completed"  # output
    FAILED = "run.failed"  # error, traceback; its step, if any, was the cause
    CANCELLED = "run.cancelled"  # reason, unsettled

    # Either may carry cache_read_tokens, cache_write_tokens, and instructions with instructions_version.
    REPLIED = "model.replied"  # model, parts, left_out, window, and then output or correction
    MODEL_FAILED = "model.failed"  # model, fault, error, retry_at

    # For a step that must wait before anything else is known of it. An outside agent's declares its tool as well:
    # action, effect, reversible, taints, description, schema, secret, preview.
    PROPOSED = "call.proposed"  # business
    ALLOWED = "call.allowed"  # policy, policy_version: an outside agent may claim it
    # With the authority for it: policy, policy_version, approvers, amounts, limited. An outside agent's has its claim.
    INTENDED = "call.intended"  # attempt, key, worker, timeout, business, summary
    PROGRESS = "call.progress"  # text
    RETRYING = "call.retrying"  # attempt, error, traceback, retry_at, doubt; uncounted if it never started
    UNKNOWN = "call.unknown"  # attempt, error, traceback, retry_at, doubt; over if only the other side can go on
    NOT_HAPPENED = "call.not_happened"  # source
    LATE = "call.late"  # attempt, ending, result or error
    MASKED = "call.masked"  # names, values: secrets to hide wherever the conversation is shown
    FELL_BACK = "call.fell_back"  # to, business
    SUCCEEDED = "call.succeeded"  # attempt, result, source, unverified, untrusted, max_age
    CALL_FAILED = "call.failed"  # attempt, error, traceback, invalid, untrusted_error
    REFUSED = "call.refused"  # reason, cause

    CHILD_STARTED = "child.started"  # child, free
    CHILD_ENDED = "child.ended"  # child, state, output, error, writes, last, next; its usage counts for this run too
    SAID = "thread.said"  # messages: what an outside agent sent along of its conversation

    SLEPT = "sleep.started"  # until
    WOKE = "sleep.ended"

    OPENED = "approval.opened"  # kind, and all that the approver is shown
    DECIDED = "approval.decided"  # decision, reason, via, warnings, chain_seq; edit, preview, answer or bulk
    COMMENTED = "approval.commented"  # text
    ESCALATED = "approval.escalated"  # to
    # An approved one is closed a second time if an approver changes their mind before the call starts.
    CLOSED = "approval.closed"  # state, reason, approvers, edited, taken_back_by, edit_undone, agent_version


@dataclass(slots=True)
class Entry:
    """An event that is yet to be appended. All but `data` is stored in clear.

    Never change one. It is not frozen only because that makes it several times as slow to build.
    """

    type: Type
    data: dict[str, Any] = field(default_factory=dict)
    step: int | None = None
    tool: str = ""
    actor: str = ""
    approval: str = ""
    args_hash: str = ""
    duration_ms: int | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_micros: int | None = None


@dataclass(slots=True, kw_only=True)
class Record(Entry):
    """An event as the journal holds it."""

    seq: int
    at: datetime
    copied: bool = False
    """A fork's copy of an event of its original. Nothing happened in this run."""


@dataclass(slots=True)
class Change:
    """Events, and the rows that must commit with them. Each of `writes` is given the events once they are appended."""

    entries: tuple[Entry, ...] = ()
    writes: tuple[Callable[[list[Record]], object], ...] = ()

    def __add__(self, other: "Change | Entry") -> "Change":
        other = Change.of(other)
        return Change(self.entries + other.entries, self.writes + other.writes)

    def write(self, records: list[Record]) -> None:
        for write in self.writes:
            write(records)

    @staticmethod
    def of(change: "Change | Entry") -> "Change":
        return change if isinstance(change, Change) else Change((change,))

    @staticmethod
    def writing(write: Callable[[list[Record]], object]) -> "Change":
        return Change(writes=(write,))


def upgrade(version: int, type: str, data: dict[str, Any]) -> dict[str, Any]:
    if version > FORMAT:
        raise Misconfigured(f"This run was written by a newer Sayso (event format {version}). Upgrade this process.")
    for old in range(version, FORMAT):
        data = UPGRADES[old](type, data)
    return data
