"""The shapes of approvals and decisions in the API."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field

from approvals.answering import bulk
from approvals.models import ApprovalState, Choice, Kind
from runs.api.schemas import Body


class DecisionIn(Body):
    decision: str = Field(description=", ".join(Choice))
    args: dict[str, Any] | None = Field(None, description="With `edit`: the complete new arguments.")
    reason: str | None = Field(None, description="The agent is told it.")
    result: Any = Field(None, description="With `happened`: becomes the call's result.")
    answer: str | None = Field(None, description="With `answer`: one of the question's choices, or free text.")


class DecisionsIn(Body):
    ids: list[str] = Field(description=f"Up to {bulk.MAX_APPROVALS} approvals.")
    decision: str = Field(description="reject, or approve where the policy has `bulk`.")
    reason: str | None = None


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
