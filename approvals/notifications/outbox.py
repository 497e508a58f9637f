"""The types of notice, and the outbox that records them in the transaction of their event."""

from collections.abc import Iterable
from enum import StrEnum
from fnmatch import fnmatchcase
from functools import lru_cache

from approvals.models import ALL_TEAMS, Approval, Channel, DelayedCall, Destination, Kind, Notice
from approvals.terms import ROLES
from people.roles import Role
from people.sql import Statement
from runs import clock
from runs.ids import new_id
from runs.models import PublishedAgent, Run


class Topic(StrEnum):
    OPENED = "approval.opened"
    REMINDER = "approval.reminder"
    ESCALATED = "approval.escalated"
    WAITING = "approval.waiting"
    UNDECIDABLE = "approval.undecidable"
    CLOSED = "approval.closed"
    DECIDED = "action.decided"
    DELAYED = "call.delayed"
    PAUSED = "run.paused"
    UNATTENDED = "run.unattended"
    ENDED = "run.ended"
    BREAKER = "breaker.open"
    TAMPERED = "run.tampered"
    LATE = "write.late"
    STUCK = "write.stuck"
    NO_GROUP = "signal.no_group"
    MISSED = "schedule.missed"
    BLOCKED = "schedule.blocked"
    REFUSED = "schedule.refused"
    FAILED = "schedule.failed"
    SEALED = "audit.sealed"
    AWAY = "absence.set"
    BACK = "absence.ended"


ASKING = (Topic.OPENED, Topic.REMINDER, Topic.ESCALATED, Topic.WAITING)
"""These ask for a decision, so they go only to those who can still give one."""
FOR_WEBHOOKS = (
    Topic.OPENED,
    Topic.ESCALATED,
    Topic.CLOSED,
    Topic.DECIDED,
    Topic.DELAYED,
    Topic.PAUSED,
    Topic.ENDED,
    Topic.SEALED,
)
_NOT_FOR_PEOPLE = (Topic.CLOSED, Topic.DECIDED, Topic.DELAYED, Topic.ENDED, Topic.SEALED)


def matching(globs: list[str]) -> list[Topic]:
    """Return the webhook topics that match any of these globs, or all of them if there are none."""
    return [topic for topic in FOR_WEBHOOKS if any(fnmatchcase(topic, glob) for glob in globs or ["*"])]


def subscribed(webhook: Destination) -> list[Topic]:
    """Return the topics that a webhook receives.

    An ending is addressed to nobody, so a webhook for a person or a group does not get it.
    """
    return [topic for topic in matching(webhook.events) if not _is_withheld(webhook, topic)]


def _is_withheld(webhook: Destination, topic: Topic) -> bool:
    # A seal counts the events of every team.
    return topic in _NOT_FOR_PEOPLE if webhook.is_for_people else topic is Topic.SEALED and bool(webhook.team)


def takes(destination: Destination, type: str) -> bool:
    """Return whether a destination receives notices of this type."""
    if destination.channel == Channel.WEBHOOK:
        return type in subscribed(destination)
    return type in ASKING if destination.channel == Channel.SLACK else type not in _NOT_FOR_PEOPLE


# Writing to the outbox.

_WEBHOOK = Statement(f"""
    SELECT 1 FROM approvals_destination WHERE channel = 'webhook' AND state = 'on'
    AND (audience IN ('', '{ALL_TEAMS}') OR substr(audience, 1, 5) = 'team:') LIMIT 1
""")
_ADD_NOTICE = Statement("""
    INSERT INTO approvals_notice (type, about, audience, run_id, approval_id, created_at, due_at)
    VALUES (:type, :about, :audience, :run, :approval, :now, :now) ON CONFLICT DO NOTHING
""")


def tell_owner(run: Run, type: str, about: str) -> None:
    """Notify the group that owns the run's agent, or else the operators."""
    _write(type, about, [_owner_of(run.agent)], run.id)


def tell_of_schedule(agent: str, type: str, about: str) -> None:
    """Notify an agent's owner of a tick. It has no run, so `about` starts with the agent's name."""
    _write(type, f"{agent} {about}", [_owner_of(agent)], None)


def scheduled_agent(notice: Notice) -> str:
    """Return the agent whose schedule a notice is about, or nothing if it is about something else."""
    return notice.about.partition(" ")[0] if notice.type.startswith("schedule.") else ""


def _owner_of(agent: str) -> str:
    owner = PublishedAgent.objects.filter(name=agent).values_list("owner", flat=True).first()
    return f"group:{owner}" if owner else f"role:{Role.OPERATOR}"


def tell_deciders(approval: Approval, type: str, groups: Iterable[str]) -> None:
    """Notify these groups, or else everyone with the role that decides this kind of approval."""
    audiences = [f"group:{group}" for group in groups] or [f"role:{ROLES[Kind(approval.kind)]}"]
    _write(type, approval.id, audiences, approval.run_id, approval.id)


def tell_admins(approval: Approval, type: str) -> None:
    _write(type, approval.id, [f"role:{Role.ADMIN}"], approval.run_id, approval.id)


def tell_of_waiting(name: str, approval_ids: list[str]) -> None:
    """Notify a person of waiting approvals that they have become able to decide. For several, `about` counts them."""
    if len(approval_ids) > 1:
        return _write(Topic.WAITING, f"{len(approval_ids)} {new_id()}", [f"user:{name}"], None)
    [(approval_id, run_id)] = Approval.objects.filter(id__in=approval_ids).values_list("id", "run")
    return _write(Topic.WAITING, approval_id, [f"user:{name}"], run_id, approval_id)


def tell_of_absence(type: str, absence_id: int, seq: int, names: Iterable[str]) -> None:
    """Notify these people that an absence was set or ended, by the event `seq` of the admin chain."""
    _write(type, f"{absence_id} {seq}", [f"user:{name}" for name in names], None)


def tell_undecidable(approval: Approval) -> None:
    tell_admins(approval, Topic.UNDECIDABLE)
    tell_owner(approval.run, Topic.UNDECIDABLE, approval.id)


def tell_closed(approval: Approval) -> None:
    """Notify webhooks that an approval has closed.

    An approved one closes again if an approver changes their mind, so the state says which time this is.
    """
    if _has_webhooks():
        _write(Topic.CLOSED, f"{approval.id} {approval.state}", ["webhooks"], approval.run_id, approval.id)


def tell_decided(run: Run, action_id: str) -> None:
    """Notify webhooks that an action was decided.

    An action can become pending again, so the run's head says which time this is.
    """
    if _has_webhooks():
        _write(Topic.DECIDED, f"{action_id} {run.head_seq}", ["webhooks"], run.id)


def tell_delayed(call: DelayedCall) -> None:
    """Notify webhooks that a call has begun a window. It can have another, so `seq` says which this is."""
    if _has_webhooks():
        _write(Topic.DELAYED, f"{call.run_id} {call.step} {call.seq}", ["webhooks"], call.run_id, call.approval_id)


def tell_ended(run_id: str, seq: int) -> None:
    """Notify webhooks that a run has ended.

    A failed run can be resumed and end again, so `seq` says which ending this is.
    """
    _write(Topic.ENDED, f"{run_id} {seq}", ["webhooks"], run_id)


def tell_sealed(seal: str) -> None:
    _write(Topic.SEALED, seal, ["webhooks"], None)


@lru_cache(maxsize=4)
def wants_endings(authority: bytes) -> bool:
    """Return whether any webhook takes every event. It is cached by `authority`, which any change to one moves."""
    return _has_webhooks()


def _has_webhooks() -> bool:
    return _WEBHOOK.first() is not None


def _write(type: str, about: str, audiences: list[str], run_id: str | None, approval_id: str | None = None) -> None:
    now = clock.now()  # The same for all, since it tells one escalation from the next.
    for each in audiences:
        _ADD_NOTICE.execute(type=str(type), about=about, audience=each, run=run_id, approval=approval_id, now=now)
