"""Which votes are void. A vote counts only if its voter has had the right to cast it at every moment since.

This is worked out from the admin chain whenever it is needed, so no way of losing and regaining a right can revive one.
"""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

from approvals.asking.terms import Terms
from people.models import User
from people.past_rights import Moment, PastRights
from people.roles import Actor
from runs.journal import Record
from runs.steps import Step


class Vote(NamedTuple):
    """A person's approval, with the terms that it must go on meeting."""

    record: Record
    terms: Terms
    requesters: list[str]
    opened_at: datetime


def void_among(votes: Sequence[Vote], voters: Iterable[Actor] | None = None) -> list[Record]:
    """Return the events of the votes that are void. `voters` saves two queries if the caller has them."""
    if not votes:
        return []
    if voters is None:
        users = User.objects.filter(username__in={vote.record.actor for vote in votes}).prefetch_related("groups")
        voters = [user.as_actor() for user in users]
    people, past = {each.name: each for each in voters}, PastRights([_moment(vote.record) for vote in votes])

    def has_held(vote: Vote) -> bool:
        # By the groups that were asked at the time, or an escalation would give a lost right back.
        waited = (vote.record.at - vote.opened_at).total_seconds()
        rights = past.held_since(people[vote.record.actor], _moment(vote.record))
        return all(vote.terms.admits(each, vote.requesters, waited) for each in rights)

    return [vote.record for vote in votes if not has_held(vote)]


def void_approvers(
    step: Step, requesters: list[str], today: Terms | None = None, voters: Iterable[Actor] | None = None
) -> list[str]:
    """Return those who approved a step and whose votes are void, by the terms that asked them or by today's."""
    if step.grant is None:
        return []
    asked, latest = step.asks[-1], {vote.actor: vote for vote in step.votes}
    then = Terms(**asked.data["terms"])
    records = [latest[name] for name in step.grant.approvers if name in latest]
    votes = [Vote(record, then, requesters, asked.at) for record in records]
    if today and today != then:
        is_same_policy = today.policy == then.policy  # Time spent waiting under another policy escalates nothing.
        votes += [Vote(each, today, requesters, asked.at if is_same_policy else each.at) for each in records]
    return list(dict.fromkeys(record.actor for record in void_among(votes, voters)))


def _moment(vote: Record) -> Moment:
    return Moment(vote.data.get("chain_seq"), vote.at)
