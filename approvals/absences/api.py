"""The API of absences: one's own, and everyone's for admins."""

from datetime import datetime
from typing import Any

from django.http import HttpRequest
from ninja import Query, Router, Status
from pydantic import BaseModel, Field

from approvals.absences import changing
from approvals.absences.periods import Period
from people.models import Absence
from people.roles import Role
from people.signin import actor_of
from runs.schemas import Body
from runs.selectors.access import Paging
from sayso.exceptions import NotFound

router = Router(tags=["absences"])


class AbsenceIn(Body):
    stand_in: str = Field(description="The username of another approver.")
    until: str = Field(description="The last day, which counts in full, or an exact time. At most a year ahead.")
    since: str | None = Field(None, description="The first day, or an exact time. By default it begins at once.")
    time_zone: str = Field("UTC", description="Of the days, and of a time with no offset, like Europe/London.")


class AbsenceOut(BaseModel):
    user: str
    stand_in: str
    since: datetime
    until: datetime = Field(description="The first moment at which it is over.")
    time_zone: str


class AbsenceList(BaseModel):
    items: list[AbsenceOut]
    next: str | None


@router.get("/me/away", response=AbsenceOut)
def get_away(request: HttpRequest) -> Any:
    """Your absence, whether it has begun or not. 404 if you have none."""
    changing.require_right(actor := actor_of(request), actor.name)
    if absence := changing.unended().filter(user__username=actor.name).first():
        return _serialize(absence)
    raise NotFound("You have no absence.")


@router.put("/me/away", response=AbsenceOut)
def put_away(request: HttpRequest, body: AbsenceIn) -> Any:
    """Has a stand-in decide for you, in place of any absence that you had."""
    return _set(request, actor_of(request).name, body)


@router.delete("/me/away", response={204: None})
def delete_away(request: HttpRequest) -> Any:
    """Ends your absence now, if you have one. Your stand-in's votes still count."""
    changing.end_away(actor := actor_of(request), actor.name)
    return Status(204, None)


@router.get("/absences", response=AbsenceList)
def list_absences(request: HttpRequest, paging: Query[Paging]) -> Any:
    """Everyone's that are in force or yet to begin."""
    actor_of(request).require(Role.AUDITOR, "read everyone's absences")
    page = changing.unended().order_by("id")[paging.after : paging.after + paging.limit]
    return paging.numbered([_serialize(each) for each in page], changing.unended().count())


@router.put("/absences/{user}", response=AbsenceOut)
def put_absence(request: HttpRequest, user: str, body: AbsenceIn) -> Any:
    actor_of(request).require(Role.ADMIN, "set anyone's absence")
    return _set(request, user, body)


@router.delete("/absences/{user}", response={204: None})
def delete_absence(request: HttpRequest, user: str) -> Any:
    """Ends someone's absence now. That voids their stand-in's votes on calls that have not started."""
    (actor := actor_of(request)).require(Role.ADMIN, "end anyone's absence")
    changing.end_away(actor, user)
    return Status(204, None)


def _set(request: HttpRequest, name: str, body: AbsenceIn) -> dict[str, Any]:
    changing.require_right(actor := actor_of(request), name)
    period = Period.read(body.until, body.since or "", body.time_zone)
    return _serialize(changing.set_away(actor, name, body.stand_in, period))


def _serialize(absence: Absence) -> dict[str, Any]:
    names = {"user": absence.user.username, "stand_in": absence.stand_in.username}
    return names | {column: getattr(absence, column) for column in ("since", "until", "time_zone")}
