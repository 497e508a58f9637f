"""Who may see which runs."""

from django.db.models import Q, QuerySet

from people.refusals import NotFound
from people.roles import Actor, Role
from people.tailored import Tailored
from runs import ids, wiring
from runs.journal import Erased
from runs.models import Run


def visible_runs(actor: Actor) -> QuerySet[Run]:
    return _permitted(actor).filter(erased_at=None)


def _permitted(actor: Actor) -> QuerySet[Run]:
    runs = Run.objects.all() if actor.agents is None else Run.objects.filter(agent__in=actor.agents)
    if actor.sees_every_run:
        return runs
    allowed = Q(requester_id=actor.user_id) if actor.has(Role.REQUESTER) else Q(id__in=[])
    if actor.has(Role.APPROVER):
        allowed |= wiring.gate.runs_shown_to(actor)
    return runs.filter(allowed)


_BY_ID = Tailored(lambda actor, id: _permitted(actor).filter(id=id))


def find_run(actor: Actor, run_id: str) -> Run:
    if ids.is_id(run_id) and (run := _BY_ID.first(actor, run_id)):
        if run.erased_at:
            raise Erased(run)
        return run
    raise NotFound("There is no such run, or it is not yours to see.")
