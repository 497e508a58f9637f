"""The API of groups. Admins change them, and auditors may read them."""

from typing import Any

from django.http import HttpRequest
from ninja import Query, Router
from pydantic import BaseModel, Field

from people import accounts
from people.models import Group
from people.roles import Role
from people.signin import actor_of
from runs.schemas import Body
from runs.selectors.access import Paging

router = Router(tags=["groups"])


class MembersIn(Body):
    members: list[str] = Field(max_length=1000, description="User names.")


class GroupOut(BaseModel):
    name: str
    members: list[str]


class GroupList(BaseModel):
    items: list[GroupOut]
    next: str | None


@router.get("/groups", response=GroupList)
def list_groups(request: HttpRequest, paging: Query[Paging]) -> Any:
    actor_of(request).require(Role.AUDITOR, "read groups")
    page = Group.objects.order_by("id").prefetch_related("members")[paging.after : paging.after + paging.limit]
    return paging.numbered([_group(group) for group in page], Group.objects.count())


@router.get("/groups/{name}", response=GroupOut)
def get_group(request: HttpRequest, name: str) -> Any:
    actor_of(request).require(Role.AUDITOR, "read groups")
    return _group(accounts.find_group(name))


@router.put("/groups/{name}/members", response=GroupOut)
def set_members(request: HttpRequest, name: str, body: MembersIn) -> Any:
    """Replaces the members at one stroke, and makes the group if it is missing."""
    return _group(accounts.set_members(actor_of(request), name, body.members))


@router.put("/groups/{name}/members/{user}", response=GroupOut)
def add_member(request: HttpRequest, name: str, user: str) -> Any:
    return _group(accounts.set_member(actor_of(request), name, user, belongs=True))


@router.delete("/groups/{name}/members/{user}", response=GroupOut)
def remove_member(request: HttpRequest, name: str, user: str) -> Any:
    return _group(accounts.set_member(actor_of(request), name, user, belongs=False))


def _group(group: Group) -> dict[str, Any]:
    return {"name": group.name, "members": sorted(member.username for member in group.members.all())}
