"""The API of schedules. They are declared in agents' code, so it only reads and operates them."""

from datetime import datetime
from typing import Any

from django.http import HttpRequest
from ninja import Query, Router, Status
from ninja.params import functions as param_functions
from pydantic import BaseModel, Field

from people.roles import Actor
from people.signin import actor_of
from runs.api_schemas import RunOut, serialize_run
from runs.models import PublishedSchedule, Tick
from runs.models.schedules import TickOutcome
from runs.schedules import operating
from runs.selectors.access import Paging
from sayso.exceptions import Forbidden
from sayso.options import NAME

router = Router(tags=["schedules"])
_KEY = param_functions.Header("", alias="Idempotency-Key")


class ScheduleOut(BaseModel):
    id: str
    agent: str
    cron: str
    tz: str
    words: str
    requester: str | None
    overlap: str
    catch_up: float
    paused: bool
    next_at: datetime | None = Field(description="Null while it is paused, and in the past while it is overdue.")


class ScheduleList(BaseModel):
    items: list[ScheduleOut]
    next: str | None


class TickOut(BaseModel):
    outcome: str = Field(description=", ".join(TickOutcome))
    at: datetime
    until: datetime = Field(description="The last tick, where one item stands for several in a row.")
    count: int = Field(description=f"Missed ticks are counted up to {Tick.MOST_COUNTED:,}.")
    run: str | None
    detail: str | None = Field(description="Why it started no run.")
    by: str | None = Field(description="Who had it run now.")


class TickList(BaseModel):
    items: list[TickOut]
    next: str | None


@router.get("/schedules", response=ScheduleList)
def list_schedules(request: HttpRequest, paging: Query[Paging], agent: str = "") -> Any:
    """By agent, and then in the order of its code."""
    rows = operating.visible_schedules(_reader(request))
    if agent := agent.strip():
        rows = rows.filter(agent=agent) if NAME.fullmatch(agent) else rows.none()
    page = rows[paging.after : paging.after + paging.limit]
    return paging.numbered([_schedule(each) for each in page], rows.count())


@router.get("/schedules/{id}/ticks", response=TickList)
def list_ticks(request: HttpRequest, id: str, paging: Query[Paging]) -> Any:
    """Newest first."""
    rows = operating.find_schedule(_reader(request), id).ticks.order_by("-id")
    return paging.numbered([_tick(each) for each in rows[paging.after : paging.after + paging.limit]], rows.count())


@router.post("/schedules/{id}/pause", response=ScheduleOut)
def pause_schedule(request: HttpRequest, id: str) -> Any:
    return _schedule(operating.pause(actor_of(request), id))


@router.post("/schedules/{id}/resume", response=ScheduleOut)
def resume_schedule(request: HttpRequest, id: str) -> Any:
    return _schedule(operating.resume(actor_of(request), id))


@router.post("/schedules/{id}/run", response={201: RunOut})
def run_schedule(request: HttpRequest, id: str, key: str = _KEY) -> Any:
    """Starts a run as a tick would. The same `Idempotency-Key` again gives the same run."""
    return Status(201, serialize_run(operating.run_now(actor_of(request), id, idempotency_key=key.strip())))


def _reader(request: HttpRequest) -> Actor:
    if not (actor := actor_of(request)).sees_every_run:
        raise Forbidden("To read schedules takes the viewer or the operator role. Ask an admin.")
    return actor


def _schedule(row: PublishedSchedule) -> dict[str, Any]:
    same = {name: getattr(row, name) for name in ("id", "agent", "cron", "tz", "overlap", "catch_up", "next_at")}
    return same | {"words": str(row.timetable), "requester": row.requester or None, "paused": bool(row.paused_at)}


def _tick(row: Tick) -> dict[str, Any]:
    same = {name: getattr(row, name) for name in ("outcome", "at", "until", "count")}
    return same | {"run": row.run_id, "detail": row.detail or None, "by": row.by or None}
