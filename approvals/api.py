"""The API of approvals."""

import re
import time
from datetime import datetime
from typing import Any

from django.http import HttpRequest
from ninja import Query, Router
from pydantic import BaseModel, Field

from approvals.deciding import Answer, decide
from approvals.models import Approval, ApprovalState, Choice, Kind
from approvals.reading import Dossier, dossiers, find_approval, visible_approvals
from people.signin import actor_of
from runs import ids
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


class DecisionOut(BaseModel):
    user: str
    decision: str
    reason: str | None
    args: dict[str, Any] | None
    at: datetime


class PreviewOut(BaseModel):
    summary: str | None = None
    changes: dict[str, list[Any]] = Field({}, description="`[before, after]` for each label.")
    basis: Any = None
    code: list[str] | None = Field(None, description="`[language, text]`.")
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
    notes: list[str] = Field(description="Why it is asked again, and anything else that its deciders should know.")
    decisions: list[DecisionOut]
    created_at: datetime
    expires_at: datetime | None
    superseded_by: str | None


class ApprovalList(BaseModel):
    items: list[ApprovalOut]
    next: str | None


@router.get("/approvals", response=ApprovalList)
def list_approvals(request: HttpRequest, paging: Query[Paging], state: str = "", run: str = "", kind: str = "") -> Any:
    """Newest first."""
    approvals = visible_approvals(actor_of(request))
    if state:
        approvals = approvals.filter(state=one_of("state", state, list(ApprovalState)))
    if kind:
        approvals = approvals.filter(kind=one_of("kind", kind, list(Kind)))
    if run:
        approvals = approvals.filter(run_id=run) if re.fullmatch(ids.PATTERN, run) else approvals.none()
    page, cursor = paging.newest_first(approvals)
    return {"items": [_approval(dossier) for dossier in dossiers(page)], "next": cursor}


@router.get("/approvals/{id}", response=ApprovalOut)
def get_approval(request: HttpRequest, id: str) -> Any:
    return _approval(dossiers([find_approval(actor_of(request), id)])[0])


@router.post("/approvals/{id}/decisions", response=ApprovalOut)
def post_decision(request: HttpRequest, id: str, body: DecisionIn) -> Any:
    """403: not yours to decide. 409: closed, or you have voted. 422: invalid."""
    approval = decide(actor_of(request), id, Answer(body.decision, body.reason or "", body.args, body.result))
    if approval.state == ApprovalState.SUPERSEDED:
        _await_successor(approval)
    return _approval(dossiers([approval])[0])


def _await_successor(approval: Approval) -> None:
    """The new approval needs a worker for its preview. That takes moments, and the caller would like its id."""
    deadline = time.monotonic() + _SUCCESSOR_SECONDS * (approval.run.agent in attended_agents())
    moving = Run.objects.filter(id=approval.run_id, state__in=[State.QUEUED, State.RUNNING])
    while time.monotonic() < deadline and moving.exists():
        share_connection()
        time.sleep(0.02)
    approval.refresh_from_db(fields=["superseded_by"])


def _approval(dossier: Dossier) -> dict[str, Any]:
    approval, shown = dossier.approval, dossier.shown
    columns = ("id", "kind", "state", "step", "tool", "policy_version", "quorum", "created_at", "expires_at")
    notes = [shown.get(name) for name in ("changed", "cause", "reconcile")] + (
        dossier.terms.notes if dossier.terms else []
    )
    decisions = [
        {"user": each.actor, "decision": each.data["decision"], "reason": each.data["reason"] or None, "at": each.at}
        | {"args": each.data.get("edit")}
        for each in dossier.decisions
    ]
    sealed = {
        "args": shown["args"],
        "preview": shown["preview"],
        "notes": list(filter(None, notes)),
        "decisions": decisions,
    }
    return {
        **{name: getattr(approval, name) for name in columns},
        **codec.plain(sealed),
        "run": approval.run_id,
        "agent": approval.run.agent,
        "policy": approval.policy or None,
        "approvers": approval.group_list,
        "superseded_by": approval.superseded_by_id,
    }
