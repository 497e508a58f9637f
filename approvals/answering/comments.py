"""What approvers say to each other about an approval. It is in the audit trail, and the agent never reads it."""

from approvals.asking.lifecycle import event_of
from approvals.queue.access import find_approval
from people.refusals import Invalid
from people.roles import Actor, Role
from runs.journal import Record, Type, locked

MAX_LENGTH = 4000


def may_comment(actor: Actor) -> bool:
    return actor.has(Role.APPROVER, Role.OPERATOR)


def comment(actor: Actor, approval_id: str, text: str) -> Record:
    if not may_comment(actor):
        actor.require(Role.APPROVER, "comment on an approval")
    approval, text = find_approval(actor, approval_id), text.strip()
    if not 0 < len(text) <= MAX_LENGTH:
        raise Invalid(f"A comment must have from 1 to {MAX_LENGTH:,} characters.", {"text": "empty or too long"})
    with locked(approval.run_id) as journal:
        return journal.append(event_of(approval, Type.COMMENTED, {"text": text}, actor.name))[0]
