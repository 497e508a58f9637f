"""What a person's rejection, stop or request for changes means for the later calls of its conversation.

A rejection stands, so that nobody is asked the same again, until the agent has had input from a person or a person has
approved something else. A request for changes lets the call be proposed again at once. Either way the same call then
goes to a person, whatever a policy or a grant would allow.
"""

from dataclasses import dataclass, replace

from django.db.models import Exists, OuterRef, Q, QuerySet

from approvals import stopped_turns
from approvals.models import Approval, ApprovalState, Choice, Kind
from approvals.policies.rules import Match, Then
from approvals.terms import Terms
from runs.engine.writer import args_hash
from runs.gate import Proposal
from runs.journal import Journal, Type
from runs.journal.records import RefusedRecord
from runs.models import Event
from runs.models.journal import NOT_ROUTINE
from sayso.tools import NOT_WRITES

_ASKED_AGAIN = "A person turned this same call down earlier in the conversation, so only a person can let it run now."
_MOST_COMPARED = 20


@dataclass(frozen=True)
class Objection:
    """A person rejected a call, asked for changes to it, or stopped it during its delay."""

    approval: Approval | None
    """The call's last approval. One that a policy allowed and a person then stopped has none."""


def standing_rejection(proposal: Proposal) -> RefusedRecord | None:
    """Return a person's rejection of this same call, if it still keeps people from being asked."""
    digest = args_hash(proposal.tool.name, proposal.args)
    rejection = proposal.history.rejections.get(digest) or stopped_turns.standing_rejection(proposal.run, digest)
    if rejection and _others(proposal).filter(state=ApprovalState.APPROVED, closed_at__gt=rejection.at).exists():
        return None
    return rejection


def last_objection(proposal: Proposal, *, may_be_stopped: bool) -> Objection | None:
    """Return when a person last turned this same call down, unless one has approved it since.

    `may_be_stopped` says that its policy has a delay, during which it may have been stopped in another run.
    """
    step = proposal.step
    if (step.intents and not step.asks) or not _may_have_objections(proposal):  # A retry is no new proposal.
        return None
    digest = args_hash(proposal.tool.name, proposal.args)
    # Any form that the step took counts, or the agent could go round a person with what their edit had replaced.
    forms = Approval.objects.filter(Q(args_hash=digest) | Q(edited_hash=digest, edited_hash__gt=""))
    same = Exists(forms.filter(run=OuterRef("run"), step=OuterRef("step")))
    as_it_is = Q(edited_hash=digest) | Q(args_hash=digest, edited_hash="")
    decided = Q(same, state=ApprovalState.REJECTED) | Q(as_it_is, state=ApprovalState.APPROVED)
    last = _others(proposal).filter(decided).select_related("run").order_by("closed_at").last()
    if may_be_stopped or proposal.history.has_objections:
        # Only a stop, or the repeat of what was turned down, is a refusal by a person that names no approval.
        refusals = Event.objects.filter(NOT_ROUTINE, run__conversation=proposal.run.conversation, type=Type.REFUSED)
        stops = refusals.filter(args_hash=digest, approval="", actor__gt="")
        since = stops.filter(at__gt=last.closed_at) if last else stops
        if not (last and last.state == ApprovalState.REJECTED) and (stop := since.only("step").order_by("at").last()):
            return Objection(Approval.objects.filter(run=stop.run_id, step=stop.step or 0).order_by("seq").last())
    return Objection(last) if last and last.state == ApprovalState.REJECTED else None


def asked_again(found: Match, objection: Objection) -> Match:
    """Return how to ask about a call that was turned down. If a policy now allows it, the same people are asked."""
    if found.rule.then is Then.ASK:
        return found
    found = found.asking(_ASKED_AGAIN)
    if earlier := objection.approval:
        terms = Terms(**Journal(earlier.run).opened(earlier.seq).data["terms"])
        editable = None if terms.editable is None else tuple(terms.editable)
        rule = replace(found.rule, approvers=tuple(terms.approvers), quorum=terms.quorum)
        rule = replace(rule, self_approval=terms.self_approval, editable=editable, confirm=terms.confirm)
        return replace(found, rule=rule)
    return found


def followed_by(proposal: Proposal, objection: Objection | None) -> Approval | None:
    """Return the approval that this call is another try at, to show its approver what was said then.

    That is its `last_objection`, or else the most similar open request for changes to a call of its tool.
    """
    if not _may_have_objections(proposal):
        return None
    if objection:
        return objection.approval
    run = proposal.run
    # A child's requests are about its own part of the work.
    own = _others(proposal).filter(Q(run=run) if run.parent_id else Q(run__parent=None), tool=proposal.step.label)
    answered = own.filter(state__in=[ApprovalState.APPROVED, ApprovalState.REJECTED])
    is_open = ~Exists(answered.filter(created_at__gt=OuterRef("closed_at")))
    requests = own.filter(is_open, state=ApprovalState.REJECTED, decisions__choice=Choice.REVISE)

    def shared_arguments(request: Approval) -> int:
        then = Journal(request.run).opened(request.seq).data["args"]
        return sum(then.get(name) == value for name, value in proposal.args.items())

    latest = requests.select_related("run").order_by("-closed_at")[:_MOST_COMPARED]
    return max(latest, key=shared_arguments, default=None)


def _may_have_objections(proposal: Proposal) -> bool:
    """Check without a query, so that a run on its own pays nothing. A read answers only to its own run's."""
    run, history = proposal.run, proposal.history
    has_company = run.id != run.conversation or history.has_delegated
    return history.has_objections or (has_company and proposal.tool.effect not in NOT_WRITES)


def _others(proposal: Proposal) -> QuerySet[Approval]:
    """Return the approvals of the conversation's other calls."""
    actions = Approval.objects.filter(run__conversation=proposal.run.conversation, kind=Kind.ACTION)
    return actions.exclude(run=proposal.run, step=proposal.step.number).defer("words")
