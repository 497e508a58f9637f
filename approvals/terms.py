"""The terms on which people are asked, who may decide under them, and which votes count.

A vote counts only if its voter has had the right to cast it at every moment since. Otherwise it is void. This is worked
out from the admin chain whenever it is needed, so no way of losing and regaining a right can revive one. A stand-in's
vote rests on the right of the person whom it was for, and outlasts the absence unless an admin ended that.
"""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from functools import lru_cache
from typing import Any, NamedTuple

from django.db.models import Q

from approvals.models import Approval, Kind
from approvals.policies.rules import Match, OnTimeout
from approvals.policies.sentences import sentence
from people.admin_chain import Moment, PastRights
from people.models import HAS_TEAMS, Absence, Passkey, User, agents_teams
from people.roles import Actor, Cover, Role
from people.sql import Condition
from runs import clock, teams
from runs.history import History
from runs.journal import Erased, Journal, Record
from runs.journal.values import StoredTerms
from runs.models import Run
from runs.steps import Step
from sayso.exceptions import Tampered

ROLES = {Kind.ACTION: Role.APPROVER, Kind.OUTCOME: Role.OPERATOR, Kind.QUESTION: Role.APPROVER}


@dataclass(frozen=True)
class Terms:
    """A policy's demands as they stood when it asked. They are stored with the approval."""

    policy: str
    version: int
    sentence: str
    notes: list[str]
    approvers: list[str]
    quorum: int
    self_approval: bool
    editable: list[str] | None
    bulk: bool
    escalate: list[dict[str, Any]]
    timeout: float
    on_timeout: str
    confirm: str = ""

    @property
    def stored(self) -> StoredTerms:
        """The terms as an approval's first event holds them."""
        stored = StoredTerms(
            policy=self.policy,
            version=self.version,
            sentence=self.sentence,
            notes=self.notes,
            approvers=self.approvers,
            quorum=self.quorum,
            self_approval=self.self_approval,
            editable=self.editable,
            bulk=self.bulk,
            escalate=self.escalate,
            timeout=self.timeout,
            on_timeout=self.on_timeout,
        )
        if self.confirm:  # Release 0.1.0 cannot read terms that have the key.
            stored["confirm"] = self.confirm
        return stored

    @classmethod
    def of(cls, match: Match, version: int) -> "Terms":
        rule = match.rule
        return cls(
            policy=rule.name,
            version=version,
            sentence=sentence(rule),
            notes=list(match.notes),
            approvers=list(rule.approvers),
            quorum=rule.quorum,
            self_approval=rule.self_approval,
            editable=None if rule.editable is None else list(rule.editable),
            bulk=rule.bulk,
            escalate=[{**asdict(step), "to": list(step.to)} for step in sorted(rule.escalate, key=lambda s: s.after)],
            timeout=rule.timeout,
            on_timeout=rule.on_timeout.value,
            confirm=rule.confirm,
        )

    @property
    def cancels(self) -> bool:
        return self.on_timeout == OnTimeout.CANCEL

    def groups_after(self, seconds: float) -> list[str]:
        """Return the groups that may decide after this long a wait.

        Empty is any approver, which no escalation narrows.
        """
        added = [group for step in self.escalate if step["after"] <= seconds for group in step["to"]]
        return list(dict.fromkeys(self.approvers + added)) if self.approvers else []

    def admits(self, actor: Actor, run: Run, requesters: list[str], waited: float) -> bool:
        """Return whether this person may decide a call of the run after a wait of `waited` seconds."""
        return _why_cannot_decide(actor, run, Role.APPROVER, self.groups_after(waited), self.barred(requesters)) is None

    def barred(self, requesters: list[str]) -> str:
        """Return the requesters who may not decide, as `Approval.barred` stores them."""
        return "" if self.self_approval else joined(requesters)


def joined(names: list[str]) -> str:
    """Return names in the form that the columns of `Approval` store: `|a|b|`."""
    return f"|{'|'.join(names)}|" if names else ""


def why_cannot_decide(actor: Actor, approval: Approval) -> str | None:
    """Return why this person may not decide the approval, or None if they may, if only as a stand-in."""
    why = why_not_in_own_right(actor, approval)
    if why and actor.token_reaches(approval.run.agent) and _covers_with_right(actor, approval):
        return None if may_stand_in(actor, approval) else "You started this run, so you cannot decide it as a stand-in."
    return why


def why_not_in_own_right(actor: Actor, approval: Approval) -> str | None:
    if not actor.token_reaches(approval.run.agent):
        return "This token is limited to other agents."
    return _why_cannot_decide(actor, approval.run, ROLES[Kind(approval.kind)], approval.group_list, approval.barred)


def takes_part(actor: Actor, approval: Approval) -> bool:
    """Check whether its team lets someone who sees an approval do more than read it, such as comment."""
    is_guest = actor.has(Role.APPROVER) and not actor.groups.isdisjoint(approval.group_list)
    return is_guest or teams.acts_on(actor, approval.run) or bool(covers_for(actor, approval))


def why_requester_lost_right(requester: Actor, run: Run) -> str | None:
    """Return why a run's requester, or its forker, could no longer start the run at the top of its tree.

    An outside agent's team is its token's, which each of its requests checks.
    """
    top = teams.agents_behind(run, requester)[-1] if run.parent_id else run.agent
    if run.outside or requester.acts_on(top):
        return None
    return f"{requester.name}, on whose behalf this runs, is not in the team of the agent that they started."


def decidable_by(actor: Actor) -> Q:
    """Return `why_cannot_decide` as a filter: the approvals that this person may decide and has not voted on."""
    theirs = _has_free_seat(actor)
    for cover in covers_now(actor):
        theirs |= _has_free_seat(cover.absent) & open_to_stand_in(actor) & ~_has_vote_of(actor)
    return theirs


def _has_free_seat(holder: Actor) -> Q:
    kinds = [kind for kind, role in ROLES.items() if holder.has(role)]
    theirs = Q(kind__in=kinds) & in_groups_of(holder) & ~Q(barred__contains=f"|{holder.name}|") & ~_has_vote_of(holder)
    if others := [agent for agent, team in holder.teams.items() if team not in holder.groups]:
        as_admin = Q(kind=Kind.OUTCOME) if holder.has(Role.ADMIN) else Q()
        theirs &= names_group_of(holder) | as_admin | teams.outside_of(holder, others, teams.OF_APPROVAL)
    return theirs


def _has_vote_of(person: Actor) -> Q:
    """Return a filter for the pending approvals that this person has voted on, or that their stand-in has for them."""
    # Only one that needs several people is still pending after a vote, and those few have an index.
    voted = """{id} IN (
        SELECT vote.approval_id FROM approvals_approval several
        JOIN approvals_decision vote ON vote.approval_id = several.id
        WHERE several.state = 'pending' AND several.quorum > 1
        AND (vote.user_id = :person OR vote.absence_id IN (SELECT id FROM people_absence WHERE user_id = :person))
    )"""
    return Q(Condition(voted, person=person.user_id or 0))


def in_groups_of(actor: Actor) -> Q:
    """Return a filter for the approvals that name one of this person's groups, or no group at all."""
    return Q(groups="") | names_group_of(actor)


def names_group_of(actor: Actor) -> Q:
    """Return a filter for the approvals that name one of this person's groups."""
    return Q(Q(id__in=[]), *(Q(groups__contains=f"|{group}|") for group in sorted(actor.groups)), _connector=Q.OR)


def _why_cannot_decide(actor: Actor, run: Run, role: Role, groups: list[str], barred: str) -> str | None:
    """With no `groups`, the run's team is asked. An admin operates every team's runs, but approves only as a member."""
    if actor.user_id is None or not actor.has(role):
        return f"Deciding this takes the {role} role."
    if f"|{actor.name}|" in barred:
        return "You started this run, and the policy wants someone else to decide."
    is_operating = role is Role.OPERATOR and actor.has(Role.ADMIN)
    if not groups and not is_operating and (team := teams.team_of(run, actor)):
        groups = [team]
    if groups and actor.groups.isdisjoint(groups):
        return f"Only members of {' or '.join(groups)} may decide this."
    return None


# Stand-ins.


def covers_now(actor: Actor) -> list[Cover]:
    """Return the absences in force in which this person stands in. It takes an approver on both sides."""
    if not actor.has(Role.APPROVER):
        return []
    return [each for each in actor.covers if each.since <= clock.now() < each.until and each.absent.has(Role.APPROVER)]


def covers_for(actor: Actor, approval: Approval) -> list[Cover]:
    """Return the absences by which this person may decide the approval. Their own right, if any, goes first."""
    covers = _covers_with_right(actor, approval)
    if not covers or not actor.token_reaches(approval.run.agent) or not why_not_in_own_right(actor, approval):
        return []
    return covers if may_stand_in(actor, approval) else []


def _covers_with_right(actor: Actor, approval: Approval) -> list[Cover]:
    return [each for each in covers_now(actor) if not why_not_in_own_right(each.absent, approval)]


def may_stand_in(actor: Actor, approval: Approval) -> bool:
    """Check what is asked of a stand-in themselves: to be an approver, and under any policy not to be the requester."""
    if not actor.has(Role.APPROVER) or approval.kind != Kind.ACTION:
        return actor.has(Role.APPROVER) and approval.kind == Kind.QUESTION
    run = approval.run
    if run.requester_id == actor.user_id or f"|{actor.name}|" in approval.barred:
        return False
    may_have_forkers = run.parent_id or run.forked_from_id or run.continues_id or run.scheduled
    try:
        return not (may_have_forkers and actor.name in _requesters_of(run.root_id))
    except (Erased, Tampered):
        return False


@lru_cache(maxsize=4096)
def _requesters_of(run_id: str) -> tuple[str, ...]:
    return tuple(History([Journal.of(run_id).created()]).requesters)


def open_to_stand_in(actor: Actor) -> Q:
    """Return `may_stand_in` as a filter. It knows of forkers, whom only a journal names, only if they are barred."""
    return ~Q(barred__contains=f"|{actor.name}|") & ~Q(kind=Kind.ACTION, run__requester=actor.user_id)


def as_stand_in(name: str) -> str:
    """Return how `Approval.put_to` names one who decided as a stand-in. It shows them the approval, not its run."""
    return f"{name} as a stand-in"


def seat_of(vote: Record) -> str:
    """Return the name of the person whose right a vote rests on."""
    return vote.data.get("for_user") or vote.actor


# Void votes.


class VoteWithTerms(NamedTuple):
    """A person's approval, with the terms that it must go on meeting."""

    record: Record
    terms: Terms
    run: Run
    requesters: list[str]
    opened_at: datetime


def void_among(votes: Sequence[VoteWithTerms], voters: Iterable[Actor] | None = None) -> list[Record]:
    """Return the events of the votes that are void. `voters` saves two queries if the caller has them."""
    if not votes:
        return []
    people = {each.name: each for each in voters or ()}
    if missing := {name for vote in votes for name in (vote.record.actor, seat_of(vote.record))} - people.keys():
        users = User.objects.filter(username__in=missing).prefetch_related("groups").annotate(has_teams=HAS_TEAMS)
        of_agents = agents_teams()
        people |= {user.username: user.as_actor(of_agents if user.has_teams else {}) for user in users}
    past = PastRights([_moment(vote.record) for vote in votes])
    absences = {absence for vote in votes if (absence := vote.record.data.get("absence"))}
    withdrawn = Absence.objects.filter(is_withdrawn=True).only("id").in_bulk(absences) if absences else {}

    def has_held(vote: VoteWithTerms) -> bool:
        # By the groups that were asked at the time, or an escalation would give a lost right back.
        waited = (vote.record.at - vote.opened_at).total_seconds()
        if absence := vote.record.data.get("absence"):
            own = past.held_since(people[vote.record.actor], _moment(vote.record))
            if absence in withdrawn or not all(each.has(Role.APPROVER) for each in own):
                return False
        rights = past.held_since(people[seat_of(vote.record)], _moment(vote.record))
        return all(vote.terms.admits(each, vote.run, vote.requesters, waited) for each in rights)

    return [vote.record for vote in votes if not has_held(vote)]


def void_approvers(
    run: Run, step: Step, requesters: list[str], today: Terms | None = None, voters: Iterable[Actor] | None = None
) -> list[str]:
    """Return those who approved a step and whose votes are void, by the terms that asked them or by today's."""
    if step.consent is None:
        return []
    asked, latest = step.asks[-1], {vote.actor: vote for vote in step.votes}
    then = Terms(**asked.data["terms"])
    records = [latest[name] for name in step.consent.approvers if name in latest]
    votes = [VoteWithTerms(record, then, run, requesters, asked.at) for record in records]
    if today and today != then:
        is_same_policy = today.policy == then.policy  # Time spent waiting under another policy escalates nothing.
        votes += [
            VoteWithTerms(each, today, run, requesters, asked.at if is_same_policy else each.at) for each in records
        ]
    return list(dict.fromkeys(record.actor for record in void_among(votes, voters)))


def unsigned_approvers(step: Step, today: Terms) -> list[str]:
    """Return the step's approvers who lack a signature that the terms which asked them, or today's, demand.

    A signature stops counting once its passkey is removed, since that may have been for theft.
    """
    if step.consent is None or not (today.confirm or step.asks[-1].data["terms"].get("confirm")):
        return []
    latest = {vote.actor: vote.data.get("signature") for vote in step.votes}
    used = Passkey.objects.filter(credential_id__in=[each["credential_id"] for each in latest.values() if each])
    signers = set(used.values_list("user__username", flat=True))
    return [name for name in step.consent.approvers if name not in signers]


def _moment(vote: Record) -> Moment:
    return Moment(vote.data.get("chain_seq"), vote.at)
