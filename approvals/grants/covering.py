"""Decides whether a grant stands in for the approval of a call.

The gate asks before every attempt, and the same rule chooses the waiting calls that a new grant releases.
"""

from functools import partial
from typing import Any, NamedTuple

from approvals.evidence import similar_calls
from approvals.grants import ledger
from approvals.grants.bounds import Amounts, share_of
from approvals.grants.standing import GivenGrant, bounds_of, read_grants, tool_digest, unended
from approvals.models import Approval, ApprovalState, Kind
from approvals.policies.origins.tracing import Tracer, ValueSource
from approvals.policies.rules import Match
from approvals.terms import Terms
from runs.engine.writer import args_hash
from runs.gate import Proposal
from runs.history import History
from runs.journal import Change, Type
from runs.journal.values import StoredGrant
from runs.models import Event, Run
from runs.models.journal import NOT_ROUTINE
from runs.states import Flag
from runs.steps import Step
from runs.teams import RunTeams


class Candidate(NamedTuple):
    """A call that a policy wants approved. Unlike a `Proposal`, it can be built without the tool's code."""

    run: Run
    history: History
    step: Step
    args: dict[str, Any]
    schema: dict[str, Any]
    effect: str
    secret: list[str]


class Cover(NamedTuple):
    """A grant that lets a call through."""

    grant: GivenGrant
    reserve: Change
    """Commits with the intent, and raises `Stale` if the grant has ended or filled up in between."""


def find_cover(proposal: Proposal, found: Match) -> Cover | None:
    """Return the oldest grant in force that covers a call, which `found` wants approved."""
    run, step, tool = proposal.run, proposal.step, proposal.tool
    rows = unended().filter(conversation=run.conversation, approval__tool=step.label).select_related("approval__run")
    call = Candidate(run, proposal.history, step, proposal.args, tool.schema, tool.effect.value, list(tool.secret))
    operation = step.key(run)
    for grant in read_grants(rows.order_by("pk")):
        share = share_of(grant.bounds, step.tool, call.args, call.schema, ledger.used(grant, but=operation))
        if share is None or grant.ending() or _has_heard_from_tainted_child(grant, run):
            continue
        if grant.run.id != run.id and (teams := RunTeams()).of(grant.run) != teams.of(run):
            continue
        if may_cover(grant.stored, grant.giver, call, found):
            return Cover(grant, Change.writing(partial(_reserve, grant, share, operation)))
    return None


def _has_heard_from_tainted_child(grant: GivenGrant, run: Run) -> bool:
    """Check whether text that some child read before a grant was given has reached this run since.

    Reading it afterwards ends the grant outright. This does not, so that the child's siblings stay covered.
    """
    if Flag.TAINTED not in run.flag_list:
        return False
    given = grant.decision.at
    tainted = Run.objects.filter(conversation=run.conversation, flags__contains=Flag.TAINTED).exclude(id=grant.run.id)
    reported = tainted.filter(parent__isnull=False, created_at__lte=given, ended_at__gte=given)
    return (reported.filter(parent=run) if run.parent_id and run.created_at <= given else reported).exists()


def _reserve(grant: GivenGrant, share: Amounts, operation: str, records: object) -> None:
    ledger.reserve(grant, share, operation)


def may_cover(stored: StoredGrant, giver: str, call: Candidate, found: Match) -> bool:
    """Check all that a grant demands of a call, apart from its bounds."""
    rule, run = found.rule, call.run
    if found.in_doubt or not rule.grants or rule.quorum > 1 or rule.name != stored["policy"]:
        return False
    if f"|{giver}|" in Terms.of(found, 0).barred(call.history.requesters):
        return False
    if stored["agents"] is not None and run.agent not in stored["agents"]:
        return False
    if Flag.TAINTED in run.flag_list and not stored["tainted"]:  # Read before the grant, where its giver did not look.
        return False
    if tool_digest(call.schema, call.effect) != stored["tool_digest"]:
        return False
    # People have had their say on this very call, and theirs is the last word.
    if call.step.consent or call.step.edits:
        return False
    is_retry = call.step.intent is not None and "grant" in call.step.intent.data
    return is_retry or not (_has_history(call) or _is_suspect(stored, call))


def _has_history(call: Candidate) -> bool:
    """Check whether a person last turned this same call down or edited it, or it may repeat another."""
    digest = args_hash(call.step.tool, call.args)
    others = Approval.objects.filter(run__conversation=call.run.conversation, tool=call.step.label)
    if others.filter(kind=Kind.OUTCOME, state=ApprovalState.PENDING).exists():
        return True
    # By the events, since a call that a person stopped in its delay may have had no approval.
    events = Event.objects.filter(NOT_ROUTINE, run__conversation=call.run.conversation, args_hash=digest, actor__gt="")
    said = events.filter(type__in=[Type.DECIDED, Type.REFUSED]).order_by("at", "seq").values_list("type", "approval")
    if last := said.last():
        as_it_is = others.filter(id=last[1], state=ApprovalState.APPROVED, edited_hash="")
        if last[0] == Type.REFUSED or not as_it_is.exists():
            return True
    return bool(call.history.originals) and similar_calls.done_by_original(call.history.originals, digest)


def _is_suspect(stored: StoredGrant, call: Candidate) -> bool:
    """Check whether a value that the grant leaves open comes from outsiders' text, or is an unusual amount."""
    bounds = bounds_of(call.step.tool, stored)
    tracer = Tracer(call.run, call.history, call.step, call.args, call.schema)
    if any(tracer.origin_of(name) == ValueSource.UNTRUSTED for name in call.args if name not in bounds.same):
        return True
    amounts = similar_calls.amounts_in(call.args, call.schema, call.secret)
    unbounded = {name: each for name, each in amounts.items() if name not in bounds.same and name not in bounds.total}
    return bool(similar_calls.unusual_amounts(call.run, call.step.tool, unbounded))
