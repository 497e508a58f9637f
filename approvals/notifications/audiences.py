"""Who should hear of a notice, going by people's rights and the state of things just now."""

from collections import defaultdict
from collections.abc import Sequence

from approvals.asking.terms import objection
from approvals.models import Channel, Decision, Destination, Notice
from approvals.notifications.topics import ASKING, Topic, takes
from people.models import User
from people.roles import Actor
from runs.states import State

DECIDERS = "deciders"
"""Whoever may decide the approval when the notice comes due, escalations included."""


class Audiences:
    """Answers for a batch of notices, which come with their runs and approvals, from three queries."""

    def __init__(self, notices: Sequence[Notice]) -> None:
        users = User.objects.filter(is_active=True).prefetch_related("groups")
        self._people = [user.as_actor() for user in users]
        self._voters: dict[str | None, set[int]] = defaultdict(set)
        votes = Decision.objects.filter(approval__in={notice.approval_id for notice in notices})
        for approval_id, user_id in votes.values_list("approval_id", "user_id"):
            self._voters[approval_id].add(user_id)
        self._reached: dict[int, set[str]] = {}

    def reaches(self, notice: Notice, destination: Destination) -> bool:
        """A webhook follows events, so unlike a person it hears of what is already over."""
        if not (destination.on and takes(destination, notice.type)):
            return False
        if destination.channel != Channel.WEBHOOK and _is_over(notice):
            return False
        return not destination.audience or destination.audience in self.of(notice)

    def of(self, notice: Notice) -> set[str]:
        """The people and groups to tell, as a destination names them."""
        if notice.id not in self._reached:
            self._reached[notice.id] = self._find(notice)
        return self._reached[notice.id]

    def _find(self, notice: Notice) -> set[str]:
        kind, _, name = notice.audience.partition(":")
        named = {name} if kind == "group" else set()
        if kind == DECIDERS and notice.approval:
            named = set(notice.approval.group_list)
        people = [
            person
            for person in self._people
            if (kind == DECIDERS or name in (person.roles if kind == "role" else person.groups & named))
            and self._can_act(person, notice)
        ]
        # A group that was not named hears only if no group was: its members may also belong to the one that was.
        groups = {group for person in people for group in person.groups if group in named or not named}
        return {f"user:{person.name}" for person in people} | {f"group:{group}" for group in groups}

    def _can_act(self, person: Actor, notice: Notice) -> bool:
        if notice.approval is None or notice.type not in ASKING:
            return True
        return person.user_id not in self._voters[notice.approval_id] and not objection(person, notice.approval)


def _is_over(notice: Notice) -> bool:
    if notice.approval:
        return not notice.approval.pending
    if notice.run and notice.type == Topic.PAUSED:
        return notice.run.state != State.PAUSED
    return bool(notice.run and notice.type == Topic.UNATTENDED and notice.run.ended)
