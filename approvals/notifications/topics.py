"""The types of notice, and which of them go to people and which to programs."""

from enum import StrEnum
from fnmatch import fnmatchcase

from approvals.models import Channel, Destination


class Topic(StrEnum):
    OPENED = "approval.opened"
    REMINDER = "approval.reminder"
    ESCALATED = "approval.escalated"
    UNDECIDABLE = "approval.undecidable"
    CLOSED = "approval.closed"
    DECIDED = "action.decided"
    PAUSED = "run.paused"
    UNATTENDED = "run.unattended"
    ENDED = "run.ended"
    BREAKER = "breaker.open"
    TAMPERED = "run.tampered"
    LATE = "write.late"
    STUCK = "write.stuck"
    SEALED = "audit.sealed"


ASKING = (Topic.OPENED, Topic.REMINDER, Topic.ESCALATED)
"""These ask for a decision, so they go only to those who can still give one."""
FOR_WEBHOOKS = (Topic.OPENED, Topic.ESCALATED, Topic.CLOSED, Topic.DECIDED, Topic.PAUSED, Topic.ENDED, Topic.SEALED)
_NOT_FOR_PEOPLE = (Topic.CLOSED, Topic.DECIDED, Topic.ENDED, Topic.SEALED)


def matching(globs: list[str]) -> list[Topic]:
    return [topic for topic in FOR_WEBHOOKS if any(fnmatchcase(topic, glob) for glob in globs or ["*"])]


def subscribed(webhook: Destination) -> list[Topic]:
    """An ending is addressed to nobody, so only a webhook for everything gets it."""
    return [topic for topic in matching(webhook.events) if not (webhook.audience and topic in _NOT_FOR_PEOPLE)]


def takes(destination: Destination, type: str) -> bool:
    if destination.channel == Channel.WEBHOOK:
        return type in subscribed(destination)
    return type not in _NOT_FOR_PEOPLE
