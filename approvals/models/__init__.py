"""The tables of approvals, decisions, limits, grants, notifications and Slack."""

from approvals.models.ledgers import Grant, GrantUse, LimitBucket, LimitUse
from approvals.models.notifications import (
    ALL_TEAMS,
    Channel,
    Delivery,
    DeliveryState,
    Destination,
    DestinationState,
    Notice,
    SlackAccount,
    SlackClick,
    SlackMessage,
)
from approvals.models.queue import Approval, ApprovalState, Attachment, Choice, Decision, DelayedCall, Draft, Kind

__all__ = [
    "ALL_TEAMS",
    "Approval",
    "ApprovalState",
    "Attachment",
    "Channel",
    "Choice",
    "Decision",
    "DelayedCall",
    "Delivery",
    "DeliveryState",
    "Destination",
    "DestinationState",
    "Draft",
    "Grant",
    "GrantUse",
    "Kind",
    "LimitBucket",
    "LimitUse",
    "Notice",
    "SlackAccount",
    "SlackClick",
    "SlackMessage",
]
