"""The API of approvals."""

import time
from datetime import datetime
from typing import Any

from django.http import HttpRequest
from ninja import Query, Router, Status
from pydantic import BaseModel, Field

from approvals import bulk, comments
from approvals.deciding import Answer, decide
from approvals.models import Approval, ApprovalState, Choice, Kind
from approvals.pages.selection import ApprovalFilter
from approvals.reading import Dossier, dossiers, find_approval, is_id, visible_approvals
from approvals.warnings import warnings_for
from people.signin import actor_of
from runs.engine.lease import share_connection
from runs.listing import one_of
from runs.models import Run
from runs.paging import Paging
from runs.schemas import Body
from runs.states import State
from runs.sweeper import attended_agents
from sayso import codec

router = Router(tags=["approvals"])
_SUCCESSOR_SECONDS = 3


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


@router.get("/approvals", response=ApprovalList)
def list_approvals(
    request: HttpRequest,
    where: Query[ApprovalFilter],
    paging: Query[Paging],
    state: str = "",
    run: str = "",
    kind: str = "",
) -> Any:
    """Newest first."""
    approvals = where.narrow(visible_approvals(actor_of(request)))
    if state:
        approvals = approvals.filter(state=one_of("state", state, list(ApprovalState)))
    if kind:
        approvals = approvals.filter(kind=one_of("kind", kind, list(Kind)))
    if run:
        approvals = approvals.filter(run_id=run) if is_id(run) else approvals.none()
    page, cursor = paging.newest_first(approvals)
    return {"items": _approvals(page), "next": cursor}


@router.post("/approvals/decisions", response=BulkResults)
def post_decisions(request: HttpRequest, body: DecisionsIn) -> Any:
    """Decides exactly these approvals, each on its own. One that is refused does not stop the others."""
    results = bulk.decide_many(actor_of(request), body.ids, body.decision, body.reason or "")
    decided = {each["id"]: each for each in _approvals([result.approval for result in results if result.approval])}
    items = [
        {"id": codec.plain(result.id), "approval": decided.get(result.id)}
        | (
            {"status": result.refusal.status, "detail": str(result.refusal)}
            if result.refusal
            else {"status": 200, "detail": None}
        )
        for result in results
    ]
    return {"items": items}


@router.get("/approvals/{id}", response=ApprovalOut)
def get_approval(request: HttpRequest, id: str) -> Any:
    return _approvals([find_approval(actor_of(request), id)])[0]


@router.post("/approvals/{id}/decisions", response=ApprovalOut)
def post_decision(request: HttpRequest, id: str, body: DecisionIn) -> Any:
    """403: not yours to decide. 409: closed, or you have voted. 422: invalid."""
    approval = decide(
        actor_of(request), id, Answer(body.decision, body.reason or "", body.args, body.result, body.answer)
    )
    if approval.state == ApprovalState.SUPERSEDED:
        _await_successor(approval)
    return _approvals([approval])[0]


@router.post("/approvals/{id}/comments", response={201: CommentOut})
def post_comment(request: HttpRequest, id: str, body: CommentIn) -> Any:
    """For other people. It is an `approval.commented` event of the run, and the agent never reads it."""
    record = comments.comment(actor_of(request), id, body.text)
    return Status(201, {"user": record.actor, "text": codec.plain(record.data["text"]), "at": record.at})


def _await_successor(approval: Approval) -> None:
    """The new approval needs a worker for its preview. That takes moments, and the caller would like its id."""
    deadline = time.monotonic() + _SUCCESSOR_SECONDS * (approval.run.agent in attended_agents())
    moving = Run.objects.filter(id=approval.run_id, state__in=[State.QUEUED, State.RUNNING])
    while time.monotonic() < deadline and moving.exists():
        share_connection()
        time.sleep(0.02)
    approval.refresh_from_db(fields=["superseded_by"])


def _approvals(rows: list[Approval]) -> list[dict[str, Any]]:
    found = dossiers(rows)
    warnings = warnings_for(found)
    return [_approval(dossier, [warning.text for warning in warnings[dossier.approval.id]]) for dossier in found]


def _approval(dossier: Dossier, warnings: list[str]) -> dict[str, Any]:
    approval, shown = dossier.approval, dossier.shown
    columns = ("id", "kind", "state", "step", "tool", "policy_version", "quorum", "created_at", "expires_at")
    notes = [shown.get(name) for name in ("cause", "reconcile")] + (dossier.terms.notes if dossier.terms else [])
    decisions = [
        {"user": each.actor, "decision": each.data["decision"], "reason": each.data["reason"] or None, "at": each.at}
        | {"args": each.data.get("edit"), "answer": each.data.get("answer"), "warnings": each.data.get("warnings", [])}
        for each in dossier.decisions
    ]
    sealed = {
        "args": shown["args"],
        "preview": shown["preview"],
        "notes": list(filter(None, notes)),
        "decisions": decisions,
        "warnings": warnings,
    }
    return {
        **{name: getattr(approval, name) for name in columns},
        **codec.plain(sealed),
        "run": approval.run_id,
        "agent": approval.run.agent,
        "policy": approval.policy or None,
        "bulk": bool(dossier.terms and dossier.terms.bulk),
        "approvers": approval.group_list,
        "superseded_by": approval.superseded_by_id,
    }
