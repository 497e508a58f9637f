"""The tables of approvals."""

from approvals.models.extras import Attachment, Draft
from approvals.models.limits import LimitBucket, LimitUse
from approvals.models.outbox import Channel, Delivery, DeliveryState, Destination, DestinationState, Notice
from approvals.models.queue import Approval, ApprovalState, Choice, Decision, Kind

__all__ = [
    "Approval",
    "ApprovalState",
    "Attachment",
    "Channel",
    "Choice",
    "Decision",
    "Delivery",
    "DeliveryState",
    "Destination",
    "DestinationState",
    "Draft",
    "Kind",
    "LimitBucket",
    "LimitUse",
    "Notice",
]
