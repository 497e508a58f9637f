"""The tables of approvals."""

from approvals.models.limits import LimitBucket, LimitUse
from approvals.models.outbox import Notice
from approvals.models.queue import Approval, ApprovalState, Choice, Decision, Kind

__all__ = ["Approval", "ApprovalState", "Choice", "Decision", "Kind", "LimitBucket", "LimitUse", "Notice"]
