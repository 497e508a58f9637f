"""The API of grants. One is given with a decision, in `approvals.api`."""

from datetime import datetime
from typing import Any

from django.http import HttpRequest
from ninja import Query, Router
from pydantic import BaseModel, Field

from approvals.answering import granting
from approvals.grants.selectors import STATES, GrantDetail, find_grant, grant_details, visible_grants
from approvals.grants.standing import unended
from people.signin import actor_of
from runs.ids import is_id
from runs.models import Run
from runs.selectors.access import Paging
from sayso import codec


class GrantOut(BaseModel):
    id: str = Field(description="That of the approval with which it was given.")
    state: str = Field(description=", ".join(STATES))
    given_by: str
    given_at: datetime
    expires_at: datetime
    revoked_by: str | None
    run: str = Field(description="The run in which it was given.")
    conversation: str
    tool: str
    policy: str
    calls: int
    calls_used: int = Field(description="Including the waiting calls that it released.")
    same: dict[str, Any] = Field(description="The value that each of these arguments must have.")
    total: dict[str, str] = Field(description="The most that each of these arguments may add up to, as exact digits.")
    total_used: dict[str, str]
    released: list[str] = Field(description="The waiting approvals that it released when it was given.")


class GrantList(BaseModel):
    items: list[GrantOut]
    next: str | None


router = Router(tags=["approvals"])


@router.get("/grants", response=GrantList)
def list_grants(request: HttpRequest, paging: Query[Paging], run: str = "", in_force: bool = False) -> Any:
    """Newest first. `run` stands for its whole conversation. With `in_force`, a page may be short and not the last."""
    grants = visible_grants(actor_of(request))
    if run:
        grants = grants.filter(conversation__in=Run.objects.filter(id=run if is_id(run) else "").values("conversation"))
    page, cursor = paging.newest_first(grants & unended() if in_force else grants)
    found = [each for each in grant_details(page) if each.is_in_force or not in_force]
    return {"items": list(map(_serialize, found)), "next": cursor}


@router.get("/grants/{id}", response=GrantOut)
def get_grant(request: HttpRequest, id: str) -> Any:
    return _serialize(grant_details([find_grant(actor_of(request), id)])[0])


@router.delete("/grants/{id}", response=GrantOut)
def delete_grant(request: HttpRequest, id: str) -> Any:
    """Revokes it, so that no further call starts under it. One that has ended is left as it is."""
    granting.revoke(actor_of(request), id)
    return get_grant(request, id)


def _serialize(detail: GrantDetail) -> dict[str, Any]:
    row, shown = detail.row, detail.shown
    return {
        "id": row.pk,
        "state": detail.state,
        "given_by": detail.giver,
        "given_at": detail.given_at,
        "expires_at": shown["until"],
        "revoked_by": row.revoked_by or None,
        "run": row.approval.run_id,
        "conversation": row.conversation,
        "tool": row.approval.tool,
        "policy": shown["policy"],
        "calls": shown["calls"],
        "calls_used": detail.calls_used,
        "same": codec.exact(shown["same"]),
        "total": codec.plain(shown["total"]),
        "total_used": codec.plain(detail.total_used),
        "released": shown["releases"],
    }
