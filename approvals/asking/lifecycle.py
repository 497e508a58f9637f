"""Builds the changes that open, vote on and close an approval. Each holds an event and the rows that go with it."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any

from approvals import origins
from approvals.asking.judging import actor_named
from approvals.evidence import attachments, similar_calls
from approvals.models import Approval, ApprovalState, Choice, Decision, Kind
from approvals.notifications import outbox
from approvals.notifications.outbox import Topic
from approvals.policies.rules import ASK_ANYONE, Match
from approvals.selectors import listing
from approvals.terms import Terms, joined, note_recipients, void_approvers
from people.admin_chain import chain_head
from people.roles import Actor
from runs.engine.writer import args_hash
from runs.gate import ActionFacts, OutcomeFacts, Proposal, Verdict
from runs.history import History
from runs.ids import new_id
from runs.journal import Change, Entry, Record, Type, events
from runs.journal.records import Columns
from runs.journal.values import StoredPreview
from runs.models import Run
from runs.redaction import patterns
from runs.redaction.masking import Mask, mask_of, secret_values
from runs.steps import Step
from sayso.builtin_tools import Question

OUTCOME_ESCALATES_SECONDS = 3600


def ask(proposal: Proposal, verdict: Verdict, shown: ActionFacts) -> Change:
    """Build the change that opens an approval for a call, superseding any earlier one."""
    step, tool, requesters = proposal.step, proposal.tool, proposal.history.requesters
    # Today's policy may allow the call outright. People consented to other facts, so the same ones are asked again.
    terms: Terms = verdict.terms or Terms(**step.asks[-1].data["terms"])
    approval = _new_approval(proposal.run, step, Kind.ACTION, proposal.args)
    approval.policy, approval.policy_version, approval.quorum = terms.policy, terms.version, terms.quorum
    approval.groups = joined(terms.approvers)
    approval.barred = terms.barred(requesters)
    earlier, summary = step.grant.approval if step.grant else None, (shown["preview"] or {}).get("summary")
    data: events.Opened = {
        "kind": approval.kind,
        **shown,
        "preview": attachments.without_file_data(shown["preview"]),
        "args": proposal.args,
        "secret": list(tool.secret),
        "origins": origins.trace(proposal.run, proposal.history, step, proposal.args, tool.secret),
        "unusual": similar_calls.unusual_amounts(tool.name, similar_calls.amounts_of(tool, proposal.args)),
        "description": tool.description,
        "effect": tool.effect.value,
        "reversible": tool.reversible,
        "schema": tool.schema,
        "terms": terms.stored,
        "changed": shown["changed"] or verdict.reason,
        "supersedes": earlier,
        "done_by_original": similar_calls.done_by_original(proposal.history.originals, approval.args_hash),
        "agent_version": proposal.run.version,
    }
    change = _open_change(approval, data, terms.escalate[0]["after"] if terms.escalate else None, terms.timeout)
    approval.words = _search_index(proposal.run, proposal.history, step, [proposal.args, summary], tool.secret)
    change += attachments.store_change(approval, shown["preview"])
    if earlier:
        row = Approval.objects.filter(id=earlier)
        change += Change.writing(lambda _: row.update(state=ApprovalState.SUPERSEDED, superseded_by=approval))
    if step.grant and not step.grant.complete and not shown["changed"] and terms.quorum > 1:
        editor = actor_named(proposal.authority, step.grant.approvers[0])
        if terms.admits(editor, requesters, 0) and not void_approvers(step, requesters, terms, [editor]):
            change += vote_change(approval, editor, Choice.APPROVE, {"reason": "", "via": "their edit"})
    return change


def ask_question(proposal: Proposal) -> Change:
    """Build the change that puts an agent's question to people.

    No policy applies: a question changes nothing, and its answer approves nothing.
    """
    step, tool = proposal.step, proposal.tool
    assert isinstance(tool, Question)
    terms = replace(Terms.of(Match(replace(ASK_ANYONE, approvers=tool.to)), 0), timeout=tool.patience, sentence="")
    approval = _new_approval(proposal.run, step, Kind.QUESTION, proposal.args)
    approval.groups = joined(terms.approvers)
    approval.words = _search_index(proposal.run, proposal.history, step, [proposal.args])
    data: events.Opened = {
        "kind": approval.kind,
        "args": proposal.args,
        "effect": tool.effect.value,
        "preview": None,
        "terms": terms.stored,
    }
    return _open_change(approval, data, None, terms.timeout)


def ask_outcome(run: Run, history: History, step: Step, shown: OutcomeFacts) -> Change:
    """Build the change that asks an operator whether a write with an unknown outcome happened."""
    assert step.intent
    previewed = (step.asks[-1].data["preview"] or {}).get("summary") if step.asks and not step.edit else None
    summary = step.intent.data.get("summary") or previewed
    approval = _new_approval(run, step, Kind.OUTCOME, step.args)
    data: events.Opened = {
        "kind": approval.kind,
        **shown,
        "args": step.args,
        "effect": step.effect,
        "key": step.key(run),
        "preview": {"summary": summary, "changes": {}, "basis": None, "code": None} if summary else None,
    }
    approval.words = _search_index(run, history, step, [step.args, summary, data["key"]])
    return _open_change(approval, data, OUTCOME_ESCALATES_SECONDS, None)


def vote_change(approval: Approval, actor: Actor, choice: Choice, data: events.Vote) -> Change:
    """Build the change that records a person's decision, in place of any earlier one of theirs."""

    def write(records: list[Record]) -> None:
        record, user_id = next(each for each in records if each.type is Type.DECIDED), actor.user_id
        assert user_id
        Decision.objects.filter(approval=approval, user_id=user_id).delete()
        if choice is not Choice.RETRACT:
            Decision.objects.create(approval=approval, user_id=user_id, choice=choice, seq=record.seq, at=record.at)
        if approval.groups and f"|{actor.name}|" not in approval.put_to:
            note_recipients(approval)
            approval.save(update_fields=["put_to"])

    said: events.Decided = {"decision": choice, "via": actor.via, "chain_seq": chain_head(), **data}
    return Change((Entry(Type.DECIDED, said, **columns_of(approval, actor.name)),), (write,))


def close_change(approval: Approval, state: ApprovalState, why: events.Closing | None = None) -> Change:
    """Build the change that closes an approval in `state` and notifies webhooks."""

    def write(records: list[Record]) -> None:
        approval.state, approval.closed_at, approval.escalates_at = state, records[0].at, None
        note_recipients(approval)
        approval.save(update_fields=["state", "closed_at", "escalates_at", "put_to"])
        outbox.tell_closed(approval)

    data: events.Closed = {"state": state, **why} if why else {"state": state}
    return Change((Entry(Type.CLOSED, data, **columns_of(approval)),), (write,))


def index_edit_change(approval: Approval, args: dict[str, Any], preview: StoredPreview | None) -> Change:
    """Build the change that lets search, and other approvals' warnings, find an approval by its edit too."""
    words = approval.words + listing.index(mask_of(approval.run).value([args, (preview or {}).get("summary")]))
    row, digest = Approval.objects.filter(id=approval.id), args_hash(approval.tool, args)
    return Change.writing(lambda _: row.update(words=words, edited_hash=digest))


def withdraw(step: Step, reason: str) -> Change:
    """Build the change that withdraws the step's open approval, if it has one."""
    if not step.approval:
        return Change()
    return close_change(Approval.objects.get(id=step.approval), ApprovalState.WITHDRAWN, {"reason": reason})


def columns_of(approval: Approval, actor: str = "") -> Columns:
    """Return a journal entry about this approval."""
    return Columns(
        step=approval.step, tool=approval.tool, actor=actor, approval=approval.id, args_hash=approval.args_hash
    )


def _new_approval(run: Run, step: Step, kind: Kind, args: dict[str, Any]) -> Approval:
    digest = args_hash(step.tool, args)
    return Approval(id=new_id(), run=run, step=step.number, kind=kind, tool=step.label, args_hash=digest)


def _search_index(run: Run, history: History, step: Step, texts: list[Any], secret: Sequence[str] = ()) -> str:
    """Return the approval's search index. It holds only what is shown, so search cannot confirm a guessed secret."""
    newest: events.Masked = {"names": list(secret), "values": list(secret_values(secret, texts[0]))}
    mask = Mask.of([history.secrets, newest], patterns.patterns())
    shown = mask_of(run).value(mask.value(texts))  # Its children and later turns have secrets too.
    return listing.index(step.label, run.agent, history.requester, shown)


def _open_change(approval: Approval, data: events.Opened, escalates_in: int | None, expires_in: float | None) -> Change:
    """Build the change that saves a new approval with its deadlines and notifies its deciders."""

    def write(records: list[Record]) -> None:
        opened = next(each for each in records if each.type is Type.OPENED)
        approval.seq, approval.created_at = opened.seq, opened.at
        approval.escalates_at = None if escalates_in is None else opened.at + timedelta(seconds=escalates_in)
        approval.expires_at = None if expires_in is None else opened.at + timedelta(seconds=expires_in)
        approval.urgent_at = approval.expires_at or opened.at
        note_recipients(approval)
        approval.save(force_insert=True)
        outbox.tell_deciders(approval, Topic.OPENED, approval.group_list)
        if outbox.is_undecidable(approval):
            outbox.tell_undecidable(approval)

    return Change((Entry(Type.OPENED, data, **columns_of(approval)),), (write,))
