"""Gives a grant together with an approval, releases the waiting calls that it covers, and revokes one."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, NamedTuple

from django.db.models import Q

from approvals.answering import edits
from approvals.gate import BACKENDS, match_call, policies_under
from approvals.grants import ledger
from approvals.grants.bounds import Amounts, amount_in, as_amount, share_of
from approvals.grants.covering import Candidate, may_cover
from approvals.grants.selectors import find_grant
from approvals.grants.standing import GivenGrant, bounds_of, read_grants, tool_digest, unended
from approvals.lifecycle import close_change
from approvals.models import Approval, ApprovalState, Grant, Kind
from approvals.policies.options import describe_duration
from approvals.policies.rules import GrantOffer
from approvals.terms import Terms, covers_for, takes_part, why_not_in_own_right
from people import admin_chain
from people.roles import Actor, Role
from runs import clock, teams
from runs.actions.driver import advance_thread_if_due
from runs.history import History
from runs.journal import Change, Entry, Journal, Type, events, locked
from runs.journal.records import Columns, OpenedRecord
from runs.journal.values import StoredGrant
from runs.models import Run
from runs.states import Flag
from sayso.exceptions import Forbidden, Invalid, suggest

_MOST_DIGITS = 40


@dataclass(frozen=True)
class GrantRequest:
    """What an approver asks to allow besides the call that they approve."""

    calls: int | None = None
    """Without it, as many as the policy offers."""
    seconds: int | None = None
    same: Sequence[str] = ()
    total: Mapping[str, Any] = field(default_factory=dict)
    releases: Sequence[str] | None = None
    """The waiting approvals that they were told it releases. Without them, it releases all that it covers."""


class Offer(NamedTuple):
    """What today's policy lets a person grant with an approval."""

    most: GrantOffer
    policy: str
    version: int


class Release(NamedTuple):
    """A waiting call that a new grant lets through."""

    approval: Approval
    operation: str
    share: Amounts


def offer_for(actor: Actor, journal: Journal, approval: Approval, opened: OpenedRecord) -> Offer:
    """Return what this person may grant with an approval, or raise `Invalid` or `Forbidden` with the reason."""
    found, version = edits.match_today(journal, approval, opened, opened.data["args"])
    if not found.rule.grants or approval.quorum > 1 or "confirm" in opened.data["terms"]:
        raise _refused("The policy for this call offers no grant. Approve it on its own.")
    if found.in_doubt:
        raise _refused("The policies could not settle this call, so it offers no grant. Approve it on its own.")
    if covers_for(actor, approval):
        raise Forbidden("A stand-in gives no grant, since it could outlast the absence. Approve this call on its own.")
    # An escalation adds people for a call that has waited, and a later call has not.
    if not Terms.of(found, version).admits(actor, journal.run, History([journal.created()]).requesters, 0):
        raise Forbidden("Only those whom the policy asks first may give a grant. Approve this call on its own.")
    return Offer(found.rule.grants, found.rule.name, version)


def is_offered(actor: Actor, approval: Approval) -> bool:
    """Check whether a person who may decide an approval may also give a grant with it."""
    if approval.kind != Kind.ACTION or not any(rule.grants for rule in policies_under(admin_chain.authority()).rules):
        return False
    journal = Journal(approval.run)
    try:
        offer_for(actor, journal, approval, journal.opened(approval.seq))
    except (Invalid, Forbidden):
        return False
    return True


def drawn_up(
    actor: Actor, journal: Journal, approval: Approval, opened: OpenedRecord, asked: GrantRequest
) -> StoredGrant:
    """Return a grant as the journal would hold it. Raise `Invalid` if it is out of the policy's bounds or unclear."""
    offer, args = offer_for(actor, journal, approval, opened), opened.data["args"]
    calls = offer.most.calls if asked.calls is None else asked.calls
    seconds = offer.most.time if asked.seconds is None else asked.seconds
    if type(calls) is not int or not 1 <= calls <= offer.most.calls:
        raise _refused(f"The policy lets you allow from 1 to {offer.most.calls:,} more calls.", "calls")
    if type(seconds) is not int or not 1 <= seconds <= offer.most.time:
        raise _refused(f"The policy lets a grant last for up to {describe_duration(offer.most.time)}.", "seconds")
    for part, names in (("same", asked.same), ("total", asked.total)):
        if (unknown := next((name for name in names if name not in args), None)) is not None:
            raise _refused(f"This call has no argument {unknown[:80]!r}. {suggest(unknown, args)}", part)
    return {
        "calls": calls,
        "until": clock.after(seconds),
        "same": {name: args[name] for name in asked.same},
        "total": {name: _most(opened, name, given) for name, given in asked.total.items()},
        "policy": offer.policy,
        "policy_version": offer.version,
        "tool_digest": tool_digest(opened.data["schema"], opened.data["effect"]),
        "tainted": Flag.TAINTED in journal.run.flag_list,
        "agents": None if actor.agents is None else sorted(actor.agents),
    }


def can_be_added_up(opened: OpenedRecord, name: str) -> bool:
    """Check whether a grant can have a total of this argument. A total of a secret would give it away."""
    return name not in opened.data["secret"] and amount_in(opened.data["args"], name, opened.data["schema"]) is not None


def _most(opened: OpenedRecord, name: str, given: Any) -> str:
    if not can_be_added_up(opened, name):
        why = "it is secret, or in this call it is not a number of 0 or more"
        raise _refused(f"The argument {name[:80]!r} cannot be added up: {why}.", f"total.{name}")
    most = as_amount(given)
    if not most or abs(most.adjusted()) + len(most.as_tuple().digits) > _MOST_DIGITS:
        raise _refused("A total must be a number above 0, like 200 or 49.50.", f"total.{name}")
    return f"{most:f}"


def _refused(why: str, part: str = "") -> Invalid:
    return Invalid(f"Nothing was approved. {why}", {f"grant.{part}".removesuffix("."): why})


def would_release(
    actor: Actor,
    approval: Approval,
    stored: StoredGrant,
    among: Sequence[str] | None = None,
    journal_of: Callable[[str], Journal] = Journal.of,
) -> Iterator[Release]:
    """Yield the waiting calls that a new grant covers and has room for, oldest first.

    They are those of the approval's turn and its descendants, which is as far as one lock reaches.
    """
    root, bounds, authority = approval.run.root_id, bounds_of(approval.tool, stored), admin_chain.authority()
    tree = Run.objects.filter(Q(id=root) | Q(lineage__startswith=f"{root}-"), conversation=approval.run.conversation)
    waiting = Approval.objects.filter(run__in=tree, tool=approval.tool, kind=Kind.ACTION, quorum=1)
    waiting = waiting.filter(state=ApprovalState.PENDING, expires_at__gt=clock.now()).exclude(id=approval.id)
    used: list[Amounts] = []

    @cache
    def replayed(run_id: str) -> tuple[Run, History]:
        journal = journal_of(run_id)
        return journal.run, History(journal.stream())

    for each in list(waiting.select_related("run").defer("words").order_by("run_id", "step")):
        if len(used) == bounds.calls:
            return
        if (among is not None and each.id not in among) or why_not_in_own_right(actor, each):
            continue
        if teams.team_of(each.run, actor) != teams.team_of(approval.run, actor):
            continue
        run, history = replayed(each.run_id)
        step = history.steps[each.step - 1]
        if step.approval != each.id or _needs_a_look(shown := step.asks[-1].data) or "confirm" in shown["terms"]:
            continue
        if (share := share_of(bounds, step.tool, shown["args"], shown["schema"], used)) is None:
            continue
        traits = {name: shown[name] for name in ("args", "effect", "reversible", "schema")}
        found, _ = match_call(authority, run, history, step, tool=step.tool, **traits)
        call = Candidate(run, history, step, shown["args"], shown["schema"], shown["effect"], shown["secret"])
        if may_cover(stored, actor.name, call, found):
            used.append(share)
            yield Release(each, step.key(run), share)


def _needs_a_look(shown: events.Opened) -> bool:
    """Check whether a call was put to people for more than its policy: it is asked again, or cannot be previewed."""
    return bool(shown["changed"]) or "follows" in shown or "error" in (shown["preview"] or {})


def give(actor: Actor, journal: Journal, approval: Approval, approving: Change, asked: GrantRequest) -> None:
    """Append an approval together with its grant, and release the waiting calls. The caller has locked the run."""
    stored = drawn_up(actor, journal, approval, journal.opened(approval.seq), asked)

    @cache
    def journal_of(run_id: str) -> Journal:
        with locked(run_id) as other:  # The lock lasts as long as the caller's transaction.
            return journal if run_id == journal.run.id else other

    among = None if asked.releases is None else list(asked.releases)
    releases = list(would_release(actor, approval, stored, among, journal_of))
    vote, *rest = approving.entries
    data: Any = {**vote.data, "grant": {**stored, "releases": [each.approval.id for each in releases]}}
    decision, *_ = journal.append(Change((replace(vote, data=data), *rest), approving.writes))
    assert decision.type is Type.DECIDED
    where = {"seq": decision.seq, "conversation": journal.run.conversation, "expires_at": stored["until"]}
    grant = GivenGrant(Grant.objects.create(approval=approval, **where), decision)
    # Their room is kept for them, so that no call which comes later can take it first.
    ledger.record(grant, {each.operation: each.share for each in releases})
    for each in releases:
        released: events.Closing = {"grant": grant.id, "granted_by": actor.name}
        journal_of(each.approval.run_id).append(close_change(each.approval, ApprovalState.APPROVED, released))


def may_revoke(actor: Actor) -> bool:
    return actor.has(Role.APPROVER, Role.OPERATOR)


def revoke(actor: Actor, grant_id: str) -> None:
    """End a grant, so that no further call starts under it. One that has ended already is left as it is."""
    if not may_revoke(actor):
        actor.require(Role.APPROVER, "revoke a grant")
    approval = find_grant(actor, grant_id).approval
    if not takes_part(actor, approval):
        raise Forbidden("Only its team, and those its approval was put to, may revoke this grant.")
    with locked(approval.run_id) as journal:
        end(actor, journal, approval)
        advance_thread_if_due(journal.run, BACKENDS)


def end(actor: Actor, journal: Journal, approval: Approval) -> None:
    """Revoke the grant that was given with an approval, if there is one. The caller has locked the run."""
    row = unended().filter(pk=approval.id)
    is_in_force = any(not grant.ending() for grant in read_grants(row.select_related("approval__run")))
    if is_in_force and row.update(ended_at=clock.now(), revoked_by=actor.name):
        about: Columns = {"tool": approval.tool, "actor": actor.name, "approval": approval.id}  # It is of no step.
        journal.append(Entry(Type.GRANT_REVOKED, {"via": actor.via}, **about))
