"""The API of approvals, with the shapes of its requests and answers."""

import time
from dataclasses import replace
from datetime import datetime
from typing import Any

from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from ninja import Query, Router, Status
from pydantic import BaseModel, Field, StrictInt

from approvals.answering import answers, deciding
from approvals.answering.deciding import Answer, decide
from approvals.answering.granting import GrantRequest
from approvals.evidence import attachments, later_events
from approvals.evidence.warnings import ApprovalWarning, warnings_for
from approvals.models import Approval, ApprovalState, Choice, Kind
from approvals.selectors.access import find_approval, visible_approvals
from approvals.selectors.details import ApprovalDetail, approval_details
from approvals.selectors.listing import ApprovalFilter
from people.signin import actor_of
from runs.database import share_connection
from runs.diffs.pages import is_too_long
from runs.files.serving import FILE_RESPONSE, FileOut, FileSize
from runs.ids import is_id
from runs.models import Run
from runs.schemas import Body
from runs.selectors.access import Paging
from runs.selectors.listing import one_of
from runs.states import State
from runs.sweeper import attended_agents
from sayso import codec


class GrantIn(Body):
    calls: StrictInt | None = Field(None, description="How many more calls. By default, all that the policy offers.")
    seconds: StrictInt | None = Field(None, description="For how long. By default, all that the policy offers.")
    same: list[str] = Field([], description="The arguments that must keep the approved values.")
    total: dict[str, Any] = Field({}, description="The most that each of these arguments may add up to.")
    releases: list[str] | None = Field(None, description="The only waiting approvals that it may release.")


class DecisionIn(Body):
    decision: str = Field(description=", ".join(Choice))
    args: dict[str, Any] | None = Field(None, description="With `edit`: the complete new arguments.")
    reason: str | None = Field(None, description="The agent is told it. `revise` needs one.")
    result: Any = Field(None, description="With `happened`: becomes the call's result.")
    answer: Any = Field(None, description="With `answer`: text, one of the choices, or a value of `answer_schema`.")
    grant: GrantIn | None = Field(None, description="With `approve`: also allows more calls like it.")
    seen_warnings: list[str] | None = Field(
        None, description="The `warning_ids` that the person was shown. Any other warning then stops the decision."
    )


class DecisionsIn(Body):
    ids: list[str] = Field(description=f"Up to {deciding.MAX_APPROVALS} approvals.")
    decision: str = Field(description="reject, revise, or approve where the policy has `bulk`.")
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
    for_user: str | None = Field(description="The person who was away, if `user` decided as their stand-in.")
    decision: str
    reason: str | None
    args: dict[str, Any] | None
    answer: Any
    warnings: list[str] = Field(description="The warnings that stood, or that the page showed, when they decided.")
    signed: bool = Field(description="Whether they signed it with a passkey.")
    counts: bool = Field(description="False for a vote that is void, was taken back, or did not settle the approval.")
    at: datetime


class MessageOut(BaseModel):
    text: str = Field(description=f"Past {later_events.LONGEST:,} characters it ends in an ellipsis.")
    user: str | None
    at: datetime


class PreviewOut(BaseModel):
    summary: str | None = None
    changes: dict[str, list[Any]] = Field({}, description="`[before, after]` for each label.")
    basis: Any = None
    code: list[str] | None = Field(None, description="`[language, text]`.")
    diff: dict[str, list[str | None]] | None = Field(None, description="`[before, after]` for each path.")
    diff_notes: dict[str, list[str]] = Field({}, description="The same for what text cannot say, such as a mode.")
    diff_left_out: int = Field(0, description="How many files were too large to keep, and have only a note.")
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
    batch: str | None = Field(description="Shared by the calls of one `call_all`, `map` or reply of a model.")
    tool: str
    args: dict[str, Any]
    answer_schema: dict[str, Any] | None = Field(description="For a question with a type: its JSON Schema.")
    refused_answer: dict[str, Any] | None = Field(
        description="If the type's validators refused the last answer: `by`, `answer`, and `problems` by place."
    )
    preview: PreviewOut | None
    files: list[FileOut] = Field(description="Those of the call and its conversation that its page shows.")
    policy: str | None = Field(description="The name of the policy that asked, or null if none matched.")
    policy_version: int
    approvers: list[str] = Field(description="The groups that may decide just now. Empty: anyone with the role.")
    quorum: int
    confirm: str | None = Field(description="`passkey` if it can be approved only with one, on its own page.")
    bulk: bool = Field(description="Whether its policy, and the length of its diff, let it be approved with others.")
    notes: list[str] = Field(description="Why the policy asks, or what is known of an outcome.")
    warnings: list[str]
    warning_ids: list[str] = Field(description="One for each of `warnings`, to send back as `seen_warnings`.")
    later_messages: list[MessageOut] = Field(
        description=f"While it is pending, the latest {later_events.MOST} messages since the turn that asked."
    )
    decisions: list[DecisionOut]
    created_at: datetime
    expires_at: datetime | None
    superseded_by: str | None
    grant: str | None = Field(description="The grant that was given with it, or that released it.")
    revise: bool = Field(description="Whether it is `rejected` by a request for changes.")
    follows: str | None = Field(description="The approval, turned down earlier, at which this is another try.")
    delay: int | None = Field(description="How many seconds the call waits once it is approved.")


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


# Routes.

router = Router(tags=["approvals"])
_SUCCESSOR_SECONDS = 3


@router.get("/approvals", response=ApprovalList)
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
    return {"items": _serialize_all(page), "next": cursor}


@router.post("/approvals/decisions", response=BulkResults)
def post_decisions(request: HttpRequest, body: DecisionsIn) -> Any:
    """Decides exactly these approvals, each on its own. One that is refused does not stop the others."""
    ids, seen = deciding.checked_ids(actor_of(request), body.ids), body.seen_warnings
    choice = one_of("bulk decision", body.decision, [Choice.APPROVE, Choice.REVISE, Choice.REJECT])
    answers = {id: Answer(choice, body.reason or "", seen=None if seen is None else seen.get(id, ())) for id in ids}
    results = deciding.decide_each(actor_of(request), answers)
    decided = {each["id"]: each for each in _serialize_all([result.approval for result in results if result.approval])}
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
    return _serialize_all([find_approval(actor_of(request), id)])[0]


@router.get("/approvals/{id}/files/{sha256}", openapi_extra=FILE_RESPONSE)
def get_approval_file(request: HttpRequest, id: str, sha256: str, size: FileSize = None) -> HttpResponse:
    """One of its `files` or of its preview's attachments. With `size`, a scaled JPEG of a picture."""
    return attachments.response_for(approval_details([find_approval(actor_of(request), id)])[0], sha256, size)


@router.post("/approvals/{id}/decisions", response=ApprovalOut)
def post_decision(request: HttpRequest, id: str, body: DecisionIn) -> Any:
    """403: not yours to decide, or it needs a passkey. 409: closed, you have voted, or a warning is not in
    `seen_warnings`. 422: invalid.
    """
    answer = Answer(body.decision, body.reason or "", body.args, body.result, body.answer, seen=body.seen_warnings)
    approval = decide(
        actor_of(request), id, replace(answer, grant=GrantRequest(**dict(body.grant)) if body.grant else None)
    )
    if approval.state == ApprovalState.SUPERSEDED:
        _await_successor(approval)
    elif approval.kind == Kind.QUESTION and answers.asked_again(approval):
        approval.refresh_from_db(fields=["state", "superseded_by"])
    return _serialize_all([approval])[0]


@router.post("/approvals/{id}/comments", response={201: CommentOut})
def post_comment(request: HttpRequest, id: str, body: CommentIn) -> Any:
    """For other people. It is an `approval.commented` event of the run, and the agent never reads it."""
    record = deciding.comment(actor_of(request), id, body.text)
    return Status(201, {"user": record.actor, "text": codec.plain(record.data.get("text")), "at": record.at})


def _await_successor(approval: Approval) -> None:
    """Wait briefly for the approval that supersedes this one.

    The new approval needs a worker for its preview. That takes moments, and the caller would like its id.
    """
    deadline = time.monotonic() + _SUCCESSOR_SECONDS * (approval.run.agent in attended_agents())
    moving = Run.objects.filter(id=approval.run_id, state__in=[State.QUEUED, State.RUNNING])
    while time.monotonic() < deadline and moving.exists():
        share_connection()
        time.sleep(0.02)
    approval.refresh_from_db(fields=["superseded_by"])


def _serialize_all(rows: list[Approval]) -> list[dict[str, Any]]:
    found = approval_details(rows)
    warnings = warnings_for(found)
    return [_serialize(detail, warnings[detail.approval.id]) for detail in found]


def _serialize(detail: ApprovalDetail, warnings: list[ApprovalWarning]) -> dict[str, Any]:
    approval, shown = detail.approval, detail.shown
    columns = ("id", "kind", "state", "step", "tool", "policy_version", "quorum", "created_at", "expires_at")
    notes = [shown.get(name) for name in ("cause", "reconcile")] + (detail.terms.notes if detail.terms else [])
    decisions = [
        {"user": each.actor, "decision": each.data["decision"], "reason": each.data["reason"] or None, "at": each.at}
        | {"args": each.data.get("edit"), "answer": each.data.get("answer"), "warnings": each.data.get("warnings", [])}
        | {"signed": "signature" in each.data, "counts": each in detail.counted, "for_user": each.data.get("for_user")}
        for each in detail.decisions
    ]
    later = [message for each in warnings if each.messages for message in each.messages.latest]
    sealed = {
        "args": shown["args"],
        "answer_schema": shown.get("schema") if approval.kind == Kind.QUESTION else None,
        "refused_answer": shown.get("refused"),
        "files": codec.plain([file for file, _ in detail.files]),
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
        "batch": approval.batch or None,
        "policy": approval.policy or None,
        "confirm": shown["terms"].get("confirm") if "terms" in shown else None,
        "bulk": bool(detail.terms and detail.terms.bulk) and not is_too_long(detail.preview),
        "approvers": approval.group_list,
        "superseded_by": approval.superseded_by_id,
        "grant": detail.grant_id or None,
        "revise": detail.asks_for_changes,
        "follows": shown.get("follows"),
        "delay": shown.get("delay"),
    }
