"""Opening, voting on and closing an approval: each as its event together with its rows."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from datetime import timedelta
from typing import Any

from approvals.asking.judging import person
from approvals.asking.terms import Terms, joined, note_recipients, void_approvers
from approvals.evidence import attachments, origins, similar_calls
from approvals.models import Approval, ApprovalState, Choice, Decision, Kind
from approvals.notifications import outbox
from approvals.notifications.outbox import Topic
from approvals.policies.rules import ASK_ANYONE, Match
from approvals.selectors import listing
from people.admin_chain import chain_head
from people.roles import Actor
from runs.engine.writer import args_hash
from runs.gate import Proposal, Verdict
from runs.history import History
from runs.ids import new_id
from runs.journal import Change, Entry, Record, Type
from runs.models import Run
from runs.redaction import patterns
from runs.redaction.masking import Mask, mask_of, secret_values
from runs.steps import Step
from sayso.builtin_tools import Question

OUTCOME_ESCALATES_SECONDS = 3600


def ask(proposal: Proposal, verdict: Verdict, shown: dict[str, Any]) -> Change:
    step, tool, requesters = proposal.step, proposal.tool, proposal.history.requesters
    # Today's policy may allow the call outright. People consented to other facts, so the same ones are asked again.
    terms: Terms = verdict.terms or Terms(**step.asks[-1].data["terms"])
    approval = _new(proposal.run, step, Kind.ACTION, proposal.args)
    approval.policy, approval.policy_version, approval.quorum = terms.policy, terms.version, terms.quorum
    approval.groups = joined(terms.approvers)
    approval.barred = terms.barred(requesters)
    earlier, summary = step.grant.approval if step.grant else None, (shown["preview"] or {}).get("summary")
    data = {
        **shown,
        "preview": attachments.described(shown["preview"]),
        "args": proposal.args,
        "secret": list(tool.secret),
        "origins": origins.trace(proposal.run, proposal.history, step, proposal.args, tool.secret),
        "unusual": similar_calls.unusual(tool.name, similar_calls.of(tool, proposal.args)),
        "description": tool.description,
        "effect": tool.effect.value,
        "reversible": tool.reversible,
        "schema": tool.schema,
        "terms": asdict(terms),
        "changed": shown["changed"] or verdict.reason,
        "supersedes": earlier,
        "done_by_original": similar_calls.done_by_original(proposal.history.originals, approval.args_hash),
        "agent_version": proposal.run.version,
    }
    change = _opening(approval, data, terms.escalate[0]["after"] if terms.escalate else None, terms.timeout)
    approval.words = _words(proposal.run, proposal.history, step, [proposal.args, summary], tool.secret)
    change += attachments.keeping(approval, shown["preview"])
    if earlier:
        row = Approval.objects.filter(id=earlier)
        change += Change.writing(lambda _: row.update(state=ApprovalState.SUPERSEDED, superseded_by=approval))
    if step.grant and not step.grant.complete and not shown["changed"] and terms.quorum > 1:
        editor = person(proposal.authority, step.grant.approvers[0])
        if terms.admits(editor, requesters, 0) and not void_approvers(step, requesters, terms, [editor]):
            change += vote_change(approval, editor, Choice.APPROVE, {"reason": "", "via": "their edit"})
    return change


def ask_question(proposal: Proposal) -> Change:
    """No policy applies: a question changes nothing, and its answer approves nothing."""
    step, tool = proposal.step, proposal.tool
    assert isinstance(tool, Question)
    terms = replace(Terms.of(Match(replace(ASK_ANYONE, approvers=tool.to)), 0), timeout=tool.patience, sentence="")
    approval = _new(proposal.run, step, Kind.QUESTION, proposal.args)
    approval.groups = joined(terms.approvers)
    approval.words = _words(proposal.run, proposal.history, step, [proposal.args])
    data = {"args": proposal.args, "effect": tool.effect.value, "preview": None, "terms": asdict(terms)}
    return _opening(approval, data, None, terms.timeout)


def ask_outcome(run: Run, history: History, step: Step, shown: dict[str, Any]) -> Change:
    assert step.intent
    previewed = (step.asks[-1].data["preview"] or {}).get("summary") if step.asks and not step.edit else None
    summary = step.intent.data.get("summary") or previewed
    data = {
        **shown,
        "args": step.args,
        "effect": step.effect,
        "key": step.key(run),
        "preview": {"summary": summary, "changes": {}, "basis": None, "code": None} if summary else None,
    }
    approval = _new(run, step, Kind.OUTCOME, step.args)
    approval.words = _words(run, history, step, [step.args, summary, data["key"]])
    return _opening(approval, data, OUTCOME_ESCALATES_SECONDS, None)


def vote_change(approval: Approval, actor: Actor, choice: Choice, data: dict[str, Any]) -> Change:
    """Record a person's decision, in place of any earlier one of theirs."""

    def write(records: list[Record]) -> None:
        record, user_id = next(each for each in records if each.type is Type.DECIDED), actor.user_id
        assert user_id
        Decision.objects.filter(approval=approval, user_id=user_id).delete()
        if choice is not Choice.RETRACT:
            Decision.objects.create(approval=approval, user_id=user_id, choice=choice, seq=record.seq, at=record.at)
        if approval.groups and f"|{actor.name}|" not in approval.put_to:
            note_recipients(approval)
            approval.save(update_fields=["put_to"])

    said = {"decision": choice, "via": actor.via, "chain_seq": chain_head(), **data}
    return Change((event_of(approval, Type.DECIDED, said, actor.name),), (write,))


def close_change(approval: Approval, state: ApprovalState, **data: Any) -> Change:
    def write(records: list[Record]) -> None:
        approval.state, approval.closed_at, approval.escalates_at = state, records[0].at, None
        note_recipients(approval)
        approval.save(update_fields=["state", "closed_at", "escalates_at", "put_to"])
        outbox.tell_closed(approval)

    return Change((event_of(approval, Type.CLOSED, {"state": state, **data}),), (write,))


def indexing_edit(approval: Approval, args: dict[str, Any], preview: dict[str, Any] | None) -> Change:
    """Let search, and the warnings of other approvals, find it by the edit as well as by the original."""
    words = approval.words + listing.index(mask_of(approval.run).value([args, (preview or {}).get("summary")]))
    row, digest = Approval.objects.filter(id=approval.id), args_hash(approval.tool, args)
    return Change.writing(lambda _: row.update(words=words, edited_hash=digest))


def withdraw(step: Step, reason: str) -> Change:
    if not step.approval:
        return Change()
    return close_change(Approval.objects.get(id=step.approval), ApprovalState.WITHDRAWN, reason=reason)


def event_of(approval: Approval, type: Type, data: dict[str, Any], actor: str = "") -> Entry:
    return Entry(type, data, approval.step, approval.tool, actor, approval.id, approval.args_hash)


def _new(run: Run, step: Step, kind: Kind, args: dict[str, Any]) -> Approval:
    digest = args_hash(step.tool, args)
    return Approval(id=new_id(), run=run, step=step.number, kind=kind, tool=step.label, args_hash=digest)


def _words(run: Run, history: History, step: Step, texts: list[Any], secret: Sequence[str] = ()) -> str:
    """Search must not confirm a guess at a secret, so it knows only what is shown."""
    newest = {"names": secret, "values": secret_values(secret, texts[0])}
    mask = Mask.of([history.secrets, newest], patterns.patterns())
    shown = mask_of(run).value(mask.value(texts))  # Its children and later turns have secrets too.
    return listing.index(step.label, run.agent, history.requester, shown)


def _opening(approval: Approval, data: dict[str, Any], escalates_in: int | None, expires_in: float | None) -> Change:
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

    return Change((event_of(approval, Type.OPENED, {"kind": approval.kind, **data}),), (write,))
