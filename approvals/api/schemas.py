"""The shapes of approvals and decisions in the API."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field

from approvals.answering import bulk
from approvals.evidence import later_messages
from approvals.models import ApprovalState, Choice, Kind
from runs.api.schemas import Body


class DecisionIn(Body):
    decision: str = Field(description=", ".join(Choice))
    args: dict[str, Any] | None = Field(None, description="With `edit`: the complete new arguments.")
    reason: str | None = Field(None, description="The agent is told it.")
    result: Any = Field(None, description="With `happened`: becomes the call's result.")
    answer: str | None = Field(None, description="With `answer`: one of the question's choices, or free text.")
    seen_warnings: list[str] | None = Field(
        None, description="The `warning_ids` that the person was shown. Any other warning then stops the decision."
    )


class DecisionsIn(Body):
    ids: list[str] = Field(description=f"Up to {bulk.MAX_APPROVALS} approvals.")
    decision: str = Field(description="reject, or approve where the policy has `bulk`.")
    reason: str | None = None
    seen_warnings: dict[str, list[str]] | None = Field(None, description="As for one decision, by approval id.")


class CommentIn(Body):
    text: str


class CommentOut(BaseModel):
    user: str
    text: str
    at: datetime


class DecisionOut(BaseModel):
    user: str
    decision: str
    reason: str | None
    args: dict[str, Any] | None
    answer: str | None
    warnings: list[str] = Field(description="The warnings that stood, or that the page showed, when they decided.")
    counts: bool = Field(description="False for a vote that is void, was taken back, or did not settle the approval.")
    at: datetime


class MessageOut(BaseModel):
    text: str = Field(description=f"Past {later_messages.LONGEST:,} characters it ends in an ellipsis.")
    user: str | None
    at: datetime


class PreviewOut(BaseModel):
    summary: str | None = None
    changes: dict[str, list[Any]] = Field({}, description="`[before, after]` for each label.")
    basis: Any = None
    code: list[str] | None = Field(None, description="`[language, text]`.")
    links: dict[str, str] = {}
    attachments: list[dict[str, Any]] = Field([], description="Each one's name, media_type, size and sha256.")
    error: str | None = Field(None, description="Set, and nothing else is, if the preview failed.")


class ApprovalOut(BaseModel):
    id: str
    kind: str = Field(description=", ".join(Kind))
    state: str = Field(description=", ".join(ApprovalState))
    run: str
    agent: str
    step: int
    tool: str
    args: dict[str, Any]
    preview: PreviewOut | None
    policy: str | None = Field(description="The name of the policy that asked, or null if none matched.")
    policy_version: int
    approvers: list[str] = Field(description="The groups that may decide just now. Empty: anyone with the role.")
    quorum: int
    bulk: bool = Field(description="Whether its policy lets it be approved together with others.")
    notes: list[str] = Field(description="Why the policy asks, or what is known of an outcome.")
    warnings: list[str]
    warning_ids: list[str] = Field(description="One for each of `warnings`, to send back as `seen_warnings`.")
    later_messages: list[MessageOut] = Field(
        description=f"While it is pending, the latest {later_messages.MOST} messages since the turn that asked."
    )
    decisions: list[DecisionOut]
    created_at: datetime
    expires_at: datetime | None
    superseded_by: str | None


class ApprovalList(BaseModel):
    items: list[ApprovalOut]
    next: str | None


class BulkResult(BaseModel):
    id: str
    status: int = Field(description="What a single decision would have answered.")
    detail: str | None
    approval: ApprovalOut | None


class BulkResults(BaseModel):
    items: list[BulkResult]
