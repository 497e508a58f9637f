"""The changes that open, vote on and close an approval. Each holds an event and the rows that go with it."""

from datetime import timedelta
from typing import Any

from approvals.deciders import Deciders, note_recipients, with_names
from approvals.models import Approval, ApprovalState, Choice, Decision, Kind
from approvals.notifications import outbox
from approvals.notifications.outbox import Topic
from approvals.terms import as_stand_in
from people.admin_chain import chain_head
from people.roles import Actor
from people.sql import Insert, Statement
from runs.engine.writer import args_hash
from runs.history import History
from runs.ids import new_id
from runs.journal import Change, Entry, Record, Type, events
from runs.journal.records import Columns
from runs.models import Run
from runs.states import StepKind
from runs.steps import Step
from runs.teams import is_standalone

_insert = Insert(Approval)
_ADD_DECISION = Statement("""
    INSERT INTO approvals_decision (approval_id, user_id, absence_id, choice, seq, at)
    VALUES (:approval, :user, :absence, :choice, :seq, :at)
""")
_CLOSE = Statement("""
    UPDATE approvals_approval SET state = :state, closed_at = :at, escalates_at = NULL, put_to = :put_to, told = NULL
    WHERE id = :id
""")


def vote_change(approval: Approval, actor: Actor, choice: Choice, data: events.Vote, *, chain_seq: int = 0) -> Change:
    """Build the change that records a person's decision, in place of any earlier one of theirs.

    `chain_seq` saves a query if the caller has just read the head of the admin chain.
    """

    def write(records: list[Record]) -> None:
        record, user_id = next(each for each in records if each.type is Type.DECIDED), actor.user_id
        assert user_id
        if approval.quorum > 1 or not approval.pending:  # Otherwise an earlier decision would have closed it.
            Decision.objects.filter(approval=approval, user_id=user_id).delete()
        if choice is not Choice.RETRACT:
            who = {"user": user_id, "absence": data.get("absence")}
            _ADD_DECISION.execute(approval=approval.id, choice=choice.value, seq=record.seq, at=record.at, **who)
        if approval.groups and "absence" in data:
            approval.put_to = with_names(approval.put_to, as_stand_in(actor.name))
            approval.save(update_fields=["put_to"])
        elif approval.groups and f"|{actor.name}|" not in approval.put_to:
            note_recipients(approval)
            approval.save(update_fields=["put_to"])

    said: events.Decided = {"decision": choice, "via": actor.via, "chain_seq": chain_seq or chain_head(), **data}
    return Change((Entry(Type.DECIDED, said, **columns_of(approval, actor.name)),), (write,))


def close_change(
    approval: Approval, state: ApprovalState, why: events.Closing | None = None, *, authority: bytes = b""
) -> Change:
    """Build the change that closes an approval in `state` and notifies webhooks.

    `authority` saves a query if the caller has just read it.
    """

    def write(records: list[Record]) -> None:
        approval.state, approval.closed_at, approval.escalates_at, approval.told = state, records[0].at, None, None
        note_recipients(approval)
        _CLOSE.execute(id=approval.id, state=state.value, at=approval.closed_at, put_to=approval.put_to)
        if not authority or outbox.wants_endings(authority):
            outbox.tell_closed(approval)

    data: events.Closed = {"state": state, **why} if why else {"state": state}
    return Change((Entry(Type.CLOSED, data, **columns_of(approval)),), (write,))


def supersede_change(earlier_id: str, approval: Approval) -> Change:
    """Build the change that marks an earlier approval as replaced by this one."""
    row = Approval.objects.filter(id=earlier_id)
    return Change.writing(lambda _: row.update(state=ApprovalState.SUPERSEDED, superseded_by=approval))


def note_edit_change(approval: Approval, args: dict[str, Any]) -> Change:
    """Build the change that lets other approvals' warnings find an approval by its edit too."""
    row, digest = Approval.objects.filter(id=approval.id), args_hash(approval.tool, args)
    return Change.writing(lambda _: row.update(edited_hash=digest))


def columns_of(approval: Approval, actor: str = "") -> Columns:
    """Return the columns of a journal entry about this approval."""
    return Columns(
        step=approval.step, tool=approval.tool, actor=actor, approval=approval.id, args_hash=approval.args_hash
    )


def batch_of(run: Run, history: History, step: Step) -> str:
    """Return the id of the batch that a call belongs to, or an empty string if it was proposed alone.

    The id names the run and the step at which the batch began. All that a map's children ask is one batch.
    """
    if run.parent_id and run.slots:
        return f"{run.parent_id}-{run.batch}"
    if step.batch:
        return f"{run.id}-{step.batch}"
    beside = [each for each in history.steps[max(0, step.number - 2) : step.number + 1] if each.number != step.number]
    has_company = any(each.kind is StepKind.TOOL and each.proposed_in == step.proposed_in for each in beside)
    return f"{run.id}-{step.proposed_in}" if has_company else ""


def new_approval(run: Run, step: Step, kind: Kind, args: dict[str, Any]) -> Approval:
    """Return an approval for a step, which `open_change` will save."""
    digest = args_hash(step.tool, args)
    of_run = {"run": run, "agent": run.agent, "standalone": is_standalone(run)}
    return Approval(id=new_id(), step=step.number, kind=kind, tool=step.label, args_hash=digest, **of_run)


def open_change(approval: Approval, data: events.Opened, escalates_in: int | None, expires_in: float | None) -> Change:
    """Build the change that saves a new approval with its deadlines and notifies its deciders."""

    def write(records: list[Record]) -> None:
        opened = next(each for each in records if each.type is Type.OPENED)
        approval.seq, approval.created_at = opened.seq, opened.at
        approval.escalates_at = None if escalates_in is None else opened.at + timedelta(seconds=escalates_in)
        approval.expires_at = None if expires_in is None else opened.at + timedelta(seconds=expires_in)
        approval.urgent_at = approval.expires_at or opened.at
        deciders = Deciders.of(approval)
        deciders.note_as_recipients()
        deciders.note_as_told()
        _insert(approval)
        outbox.tell_deciders(approval, Topic.OPENED, approval.group_list)
        if deciders.are_too_few:
            outbox.tell_undecidable(approval)

    return Change((Entry(Type.OPENED, data, **columns_of(approval)),), (write,))
