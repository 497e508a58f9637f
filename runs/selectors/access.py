"""Who may see which runs, and how a list of them is paged."""

import re
from typing import Any, TypeVar

from django.db.models import Model, Q, QuerySet
from ninja import Field, Schema

from people.roles import Actor, Role
from runs import ids, teams
from runs.journal import Erased
from runs.models import Run
from sayso.exceptions import Invalid, NotFound


def visible_runs(actor: Actor) -> QuerySet[Run]:
    """Return the runs that this person may see, without those that are erased."""
    return _permitted(actor).filter(erased_at=None)


def _permitted(actor: Actor) -> QuerySet[Run]:
    runs = Run.objects.all() if actor.agents is None else Run.objects.filter(agent__in=actor.agents)
    runs = runs.filter(teams.in_sight(actor))
    if actor.sees_every_run:
        return runs
    allowed = Q(requester_id=actor.user_id) if actor.has(Role.REQUESTER) else Q(id__in=[])
    if actor.has(Role.APPROVER):
        # The rule is a query over the approvals. Most commands never need it, and would only wait for its imports.
        from approvals.selectors.access import runs_shown_to

        allowed |= runs_shown_to(actor)
    return runs.filter(allowed)


def find_run(actor: Actor, run_id: str) -> Run:
    """Return a run that this person may see, or raise `NotFound` or `Erased`."""
    if ids.is_id(run_id) and (run := _permitted(actor).filter(id=run_id).first()):
        if run.erased_at:
            raise Erased(run)
        return run
    raise NotFound("There is no such run, or it is not yours to see.")


def find_to_act(actor: Actor, run_id: str, doing: str) -> Run:
    """Return a run as `find_run` does, but raise `Forbidden` if they see it only as an auditor."""
    run = find_run(actor, run_id)
    actor.require_team(doing, *teams.agents_behind(run, actor))
    return run


# Cursor paging, the same for the API and the pages. A cursor is the last key of the page before.

Row = TypeVar("Row", bound=Model)
MAX_LIMIT = 200


class Paging(Schema):
    cursor: str | None = Field(None, description="`next` of the page before.")
    limit: int = Field(50, ge=1, le=MAX_LIMIT)

    def newest_first(self, rows: QuerySet[Row]) -> tuple[list[Row], str | None]:
        """Return a page of the rows, and the cursor of the next page if there is one."""
        if self.cursor:
            rows = rows.filter(pk__lt=self._checked(ids.PATTERN))
        found = list(rows.order_by("-pk")[: self.limit + 1])
        return found[: self.limit], found[self.limit - 1].pk if len(found) > self.limit else None

    @property
    def after(self) -> int:
        """The number of the last item on the page before, for lists that are numbered from 1."""
        return int(self._checked("[0-9]{1,9}")) if self.cursor else 0

    def numbered(self, items: list[Any], total: int) -> dict[str, Any]:
        last = self.after + len(items)
        return {"items": items, "next": str(last) if last < total else None}

    def _checked(self, pattern: str) -> str:
        if not re.fullmatch(pattern, self.cursor or ""):
            raise Invalid(
                "That cursor is not one that this list gave out. Pass `next` as it came.", {"cursor": "invalid"}
            )
        return self.cursor or ""
