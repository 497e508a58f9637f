"""Works out who should hear of each notice, and makes a delivery for each of their destinations."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from functools import cached_property

from approvals.deciders import Deciders, absences_now
from approvals.models import ALL_TEAMS, Channel, Decision, Delivery, Destination, Notice
from approvals.notifications.channels import mail, slack
from approvals.notifications.destinations import create_account_mailboxes, create_slack_destinations, enabled
from approvals.notifications.outbox import ASKING, Topic, scheduled_agent, takes
from approvals.selectors.listing import listed
from approvals.terms import covers_for, covers_now, why_cannot_decide, why_not_in_own_right
from people.models import Absence, User, agents_teams, stands_in
from people.roles import WORKER, Actor, Role
from runs import clock, teams
from runs.ids import new_id
from runs.states import State

DECIDERS = "deciders"
"""Whoever may decide the approval when the notice comes due, escalations included."""


class Audiences:
    """Works out who should hear of each notice in a batch, by people's rights just now, in four queries.

    The notices come with their runs and approvals.
    """

    def __init__(self, notices: Sequence[Notice]) -> None:
        self._notices, self._teams = notices, agents_teams()
        self._reached: dict[int, set[str]] = {}

    @cached_property
    def _people(self) -> list[Actor]:
        users = User.objects.filter(is_active=True).annotate(stands_in=stands_in()).prefetch_related("groups")
        return [user.as_actor(self._teams) for user in users]

    @cached_property
    def _absences(self) -> list[Absence]:
        return absences_now() if any(person.covers for person in self._people) else []

    @cached_property
    def _voters(self) -> dict[str | None, set[int | None]]:
        """Who has voted on each approval, or been voted for by their stand-in."""
        voters: dict[str | None, set[int | None]] = defaultdict(set)
        votes = Decision.objects.filter(approval__in={notice.approval_id for notice in self._notices})
        for approval_id, *user_ids in votes.values_list("approval_id", "user_id", "absence__user"):
            voters[approval_id].update(user_ids)
        return voters

    def reaches(self, notice: Notice, destination: Destination) -> bool:
        """Return whether a notice should go to a destination.

        A webhook follows events, so unlike a person it hears of what is already over.
        """
        if not (destination.on and takes(destination, notice.type)):
            return False
        if destination.channel != Channel.WEBHOOK and _is_obsolete(notice):
            return False
        if destination.is_for_people:
            return destination.audience in self.of(notice)
        return not notice.audience.startswith("user:") and self.may_hear(notice, destination)

    def may_hear(self, notice: Notice, destination: Destination) -> bool:
        """Return whether the notice's team, if it has one, lets a destination know of it."""
        team = self._team_of(notice)
        kind, _, name = destination.audience.partition(":")
        if not destination.is_for_people:
            return destination.audience == ALL_TEAMS or destination.team == team
        if kind == "group":
            return not team or name in {team, *_asked_by_name(notice)}
        return not team or any(each.name == name and self._may_know(each, notice) for each in self._people)

    def _agents_behind(self, notice: Notice) -> tuple[str, ...]:
        if notice.run is None:
            return (scheduled_agent(notice),)
        return teams.lineage_of(notice.run) if self._teams else (notice.run.agent,)

    def _team_of(self, notice: Notice) -> str:
        return replace(WORKER, teams=self._teams).team_of(*self._agents_behind(notice))

    def _may_know(self, person: Actor, notice: Notice) -> bool:
        is_guest = person.has(Role.APPROVER) and not person.groups.isdisjoint(_asked_by_name(notice))
        if notice.approval and notice.type in ASKING and covers_for(person, notice.approval):
            return True
        return is_guest or person.acts_on(*self._agents_behind(notice))

    def of(self, notice: Notice) -> set[str]:
        """Return the people and groups to tell, as a destination names them."""
        if notice.id not in self._reached:
            self._reached[notice.id] = self._find(notice)
        return self._reached[notice.id]

    def _find(self, notice: Notice) -> set[str]:
        kind, _, name = notice.audience.partition(":")
        if kind == "user":
            is_news = any(each.name == name and self._is_news_to(each, notice) for each in self._people)
            return {notice.audience} if is_news else set()
        named = {name} if kind == "group" else set()
        if kind == DECIDERS and notice.approval:
            named = set(notice.approval.group_list)
        people = [
            person
            for person in self._people
            if (kind == DECIDERS or name in (person.roles if kind == "role" else _groups_of(person) & named))
            and self._can_act(person, notice)
        ]
        team = self._team_of(notice)
        if team and notice.type not in ASKING and kind == "group" and not people:  # No owner is in the team.
            people, named = (
                [each for each in self._people if each.has(Role.OPERATOR) and self._can_act(each, notice)],
                set(),
            )
        # A group that was not named hears only if no group was: its members may also belong to the one that was.
        groups = {group for person in people for group in person.groups if group in named or not named}
        if team:  # Others read a group's channel too, so it is not enough that one of its members may know.
            groups &= {team, *_asked_by_name(notice)}
        names = {person.name for person in people} - self._spared(notice)
        return {f"user:{name}" for name in names} | {f"group:{group}" for group in groups}

    def _spared(self, notice: Notice) -> set[str]:
        """Return the absent people who need not be asked, since their stand-in is."""
        if notice.approval is None or notice.type not in ASKING or not self._absences:
            return set()
        holders = [each.name for each in self._people if not why_not_in_own_right(each, notice.approval)]
        return Deciders(notice.approval, holders, self._absences).spared

    def _is_news_to(self, person: Actor, notice: Notice) -> bool:
        """Return whether a notice that was written for this one person still holds."""
        if notice.approval:
            return self._can_act(person, notice)
        return notice.type != Topic.WAITING or listed(person, "mine").exists()

    def _can_act(self, person: Actor, notice: Notice) -> bool:
        if notice.approval is None or notice.type not in ASKING:
            return self._may_know(person, notice)
        voters, covers = self._voters[notice.approval_id], covers_for(person, notice.approval)
        if person.user_id in voters or (covers and all(each.absent.user_id in voters for each in covers)):
            return False
        return not why_cannot_decide(person, notice.approval)


def _groups_of(person: Actor) -> frozenset[str]:
    """Return their own groups, and those of the people whom they stand in for."""
    return person.groups.union(*(cover.absent.groups for cover in covers_now(person)))


def _asked_by_name(notice: Notice) -> list[str]:
    """Return the groups that the notice asks for a decision by name, which may be outside its team."""
    if notice.approval is None or notice.type not in ASKING:
        return []
    return notice.approval.group_list


def _is_obsolete(notice: Notice) -> bool:
    if notice.approval:
        return not notice.approval.pending
    if notice.run and notice.type == Topic.PAUSED:
        return notice.run.state != State.PAUSED
    return bool(notice.run and notice.type == Topic.UNATTENDED and notice.run.ended)


BATCH = 500
_EARLIEST_REMINDER = timedelta(days=1)


def route() -> int:
    """Turn a batch of due notices into deliveries, and return how many notices it took.

    Every step can be repeated, so processes may race here or die midway.
    """
    due = Notice.objects.filter(due_at__lte=clock.now()).select_related("run", "approval__run")
    if not (notices := list(due.order_by("due_at")[:BATCH])):
        return 0
    Notice.objects.bulk_create(_reminders(notices), ignore_conflicts=True)
    if mail.is_set_up():
        create_account_mailboxes()
    if slack.is_set_up():
        create_slack_destinations()
    if destinations := list(enabled()):
        Delivery.objects.bulk_create(_deliveries(notices, destinations), batch_size=500, ignore_conflicts=True)
    Notice.objects.filter(id__in=[notice.id for notice in notices]).update(due_at=None)
    return len(notices)


def _deliveries(notices: list[Notice], destinations: list[Destination]) -> list[Delivery]:
    audiences, now = Audiences(notices), clock.now()
    deliveries = [
        Delivery(
            id=new_id(), destination=to, notice=notice, occasion=_deduplication_key(notice), created_at=now, due_at=now
        )
        for notice in notices
        for to in destinations
        if audiences.reaches(notice, to)
    ]
    # Racing processes insert in the same order, and so cannot deadlock.
    return sorted(deliveries, key=lambda each: (each.destination_id, each.occasion))


def _deduplication_key(notice: Notice) -> str:
    """Return the key that keeps one event from being delivered twice.

    One approval can escalate several times. The notices of each time were written at the same moment.
    """
    if notice.type == Topic.WAITING and notice.approval:  # They may have gained the right before its opening was sent.
        return f"{Topic.OPENED} {notice.about}"
    moment = notice.created_at.isoformat() if notice.type == Topic.ESCALATED else ""
    return f"{notice.type} {notice.about} {moment}".strip()


def _reminders(notices: list[Notice]) -> list[Notice]:
    """Return a reminder for each new approval, due when a quarter of its time is left."""
    now, reminders = clock.now(), []
    for notice in notices:
        if notice.type == Topic.OPENED and (approval := notice.approval) and approval.pending and approval.expires_at:
            due_at = approval.expires_at - min((approval.expires_at - approval.created_at) / 4, _EARLIEST_REMINDER)
            if due_at > now:
                about = {"about": approval.id, "approval": approval, "run_id": approval.run_id}
                reminders.append(Notice(type=Topic.REMINDER, audience=DECIDERS, created_at=now, due_at=due_at, **about))
    return sorted(reminders, key=lambda each: each.about)
