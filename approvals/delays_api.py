"""The API of calls that wait out a policy's delay."""

from datetime import datetime
from typing import Any

from django.http import HttpRequest
from ninja import Query, Router
from pydantic import BaseModel, Field

from approvals import delays
from people.signin import actor_of
from runs.schemas import Body
from runs.selectors.access import Paging
from sayso import codec


class StopIn(Body):
    reason: str | None = Field(default=None, description="The agent is told it.")


class StoppedOut(BaseModel):
    run: str
    step: int
    tool: str


class DelayedOut(StoppedOut):
    agent: str
    args: dict[str, Any]
    summary: str | None
    policy: str | None
    approval: str | None = Field(description="The approval that cleared it, if people did.")
    until: datetime = Field(description="It starts no sooner. It can be stopped until it does start.")
    may_stop: bool


class DelayedList(BaseModel):
    items: list[DelayedOut]
    next: str | None


router = Router(tags=["approvals"])


@router.get("/delayed-calls", response=DelayedList)
def list_delayed_calls(request: HttpRequest, paging: Query[Paging], run: str = "") -> Any:
    """The calls that are cleared and can still be stopped, newest first. `run` includes its descendants."""
    page, cursor = paging.newest_first(delays.delayed_calls(actor_of(request), run))
    return {"items": [_serialize(each) for each in delays.delay_details(actor_of(request), page)], "next": cursor}


@router.post("/runs/{id}/steps/{number}/stop", response=StoppedOut)
def stop_call(request: HttpRequest, id: str, number: int, body: StopIn = StopIn()) -> Any:  # noqa: B008
    """After a 200 the call never runs. 409: it has started, has ended or is in no delay, and `detail` says which."""
    return {"run": id, "step": number, "tool": delays.stop(actor_of(request), id, number, body.reason or "").tool}


def _serialize(detail: delays.DelayDetail) -> dict[str, Any]:
    call, data = detail.call, detail.record.data
    return {
        **codec.exact({"args": data["args"], "summary": (data["preview"] or {}).get("summary")}),
        "run": call.run_id,
        "step": call.step,
        "tool": call.tool,
        "agent": call.run.agent,
        "policy": data.get("policy"),
        "approval": call.approval_id,
        "until": call.until,
        "may_stop": detail.may_stop,
    }
