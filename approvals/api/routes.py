"""The API of approvals."""

import time
from typing import Any

from django.db.models import Q
from django.http import HttpRequest
from ninja import Query, Router, Status

from approvals.answering import bulk, comments
from approvals.answering.deciding import Answer, decide
from approvals.api import schemas
from approvals.evidence.warnings import Caution, warnings_for
from approvals.models import Approval, ApprovalState, Kind
from approvals.queue.access import find_approval, visible_approvals
from approvals.queue.reading import Dossier, dossiers
from approvals.queue.selection import ApprovalFilter
from people.signin import actor_of
from runs.connections import share_connection
from runs.engine.sweeper import attended_agents
from runs.ids import is_id
from runs.models import Run
from runs.reading.listing import one_of
from runs.reading.paging import Paging
from runs.states import State
from sayso import codec

router = Router(tags=["approvals"])
_SUCCESSOR_SECONDS = 3


@router.get("/approvals", response=schemas.ApprovalList)
def list_approvals(
    request: HttpRequest,
    where: Query[ApprovalFilter],
    paging: Query[Paging],
    state: str = "",
    run: str = "",
    kind: str = "",
) -> Any:
    """Newest first. `run` includes its descendants."""
    approvals = where.narrow(visible_approvals(actor_of(request)))
    if state:
        approvals = approvals.filter(state=one_of("state", state, list(ApprovalState)))
    if kind:
        approvals = approvals.filter(kind=one_of("kind", kind, list(Kind)))
    if run:
        top = Run.objects.filter(id=run).first() if is_id(run) else None
        approvals = approvals.filter(Q(run=top) | Q(run__in=top.descendants)) if top else approvals.none()
    page, cursor = paging.newest_first(approvals)
    return {"items": _approvals(page), "next": cursor}


@router.post("/approvals/decisions", response=schemas.BulkResults)
def post_decisions(request: HttpRequest, body: schemas.DecisionsIn) -> Any:
    """Decides exactly these approvals, each on its own. One that is refused does not stop the others."""
    results = bulk.decide_many(actor_of(request), body.ids, body.decision, body.reason or "", seen=body.seen_warnings)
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


@router.get("/approvals/{id}", response=schemas.ApprovalOut)
def get_approval(request: HttpRequest, id: str) -> Any:
    return _approvals([find_approval(actor_of(request), id)])[0]


@router.post("/approvals/{id}/decisions", response=schemas.ApprovalOut)
def post_decision(request: HttpRequest, id: str, body: schemas.DecisionIn) -> Any:
    """403: not yours to decide. 409: closed, you have voted, or a warning is not in `seen_warnings`. 422: invalid."""
    answer = Answer(body.decision, body.reason or "", body.args, body.result, body.answer, seen=body.seen_warnings)
    approval = decide(actor_of(request), id, answer)
    if approval.state == ApprovalState.SUPERSEDED:
        _await_successor(approval)
    return _approvals([approval])[0]


@router.post("/approvals/{id}/comments", response={201: schemas.CommentOut})
def post_comment(request: HttpRequest, id: str, body: schemas.CommentIn) -> Any:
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
    return [_approval(dossier, warnings[dossier.approval.id]) for dossier in found]


def _approval(dossier: Dossier, warnings: list[Caution]) -> dict[str, Any]:
    approval, shown = dossier.approval, dossier.shown
    columns = ("id", "kind", "state", "step", "tool", "policy_version", "quorum", "created_at", "expires_at")
    notes = [shown.get(name) for name in ("cause", "reconcile")] + (dossier.terms.notes if dossier.terms else [])
    decisions = [
        {"user": each.actor, "decision": each.data["decision"], "reason": each.data["reason"] or None, "at": each.at}
        | {"args": each.data.get("edit"), "answer": each.data.get("answer"), "warnings": each.data.get("warnings", [])}
        | {"counts": each in dossier.counted}
        for each in dossier.decisions
    ]
    later = [message for each in warnings if each.messages for message in each.messages.latest]
    sealed = {
        "args": shown["args"],
        "preview": shown["preview"],
        "notes": list(filter(None, notes)),
        "decisions": decisions,
        "warnings": [each.text for each in warnings],
        "warning_ids": [each.id for each in warnings],
        "later_messages": [{"text": each.text, "user": each.by or None, "at": each.at} for each in later],
    }
    return {
        **{name: getattr(approval, name) for name in columns},
        **codec.exact(sealed),
        "run": approval.run_id,
        "agent": approval.run.agent,
        "policy": approval.policy or None,
        "bulk": bool(dossier.terms and dossier.terms.bulk),
        "approvers": approval.group_list,
        "superseded_by": approval.superseded_by_id,
    }
