"""Changing one's mind: an approver may take their approval back, or reject after all, until the call starts."""

from typing import Any

from approvals.asking.lifecycle import closing, voting
from approvals.models import Approval, ApprovalState, Choice
from approvals.queue.reading import Dossier
from people.refusals import Conflict
from people.roles import Actor
from runs.history import History
from runs.journal import Change, Journal, Record
from runs.states import StepState
from runs.steps import Step
from sayso.tools import Effect


def is_yet_to_start(approval: Approval, step: Step) -> bool:
    """Return whether the call is approved by this approval, and has not begun under it."""
    if approval.state != ApprovalState.APPROVED or step.state is not StepState.PENDING:
        return False
    if step.effect == Effect.READ and approval.run.leased:  # A read leaves no intent, so its worker may have begun it.
        return False
    has_started = any(intent.approval == approval.id for intent in step.intents)
    return step.grant is not None and step.grant.approval == approval.id and not has_started


def require_time_left(journal: Journal, approval: Approval) -> None:
    """Refuse a change of mind that comes too late. The run is locked, so no intent can commit before this does."""
    if not approval.pending and not is_yet_to_start(approval, History(journal.read()).steps[approval.step - 1]):
        raise Conflict("It is too late to change your decision: the call has already started, or its run has ended.")


def retraction(dossier: Dossier, opened: Record, actor: Actor, said: dict[str, Any]) -> Change:
    """While it is pending this only takes the vote away. Once it is approved, the engine asks everyone afresh."""
    approval = dossier.approval
    if approval.pending:
        return voting(approval, actor, Choice.RETRACT, said)
    undone = {"args": opened.data["args"], "edit_undone": True} if dossier.edit else {}
    closed = closing(approval, ApprovalState.SUPERSEDED, approvers=[], edited=False, taken_back_by=actor.name, **undone)
    return voting(approval, actor, Choice.RETRACT, said) + closed
