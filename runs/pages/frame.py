"""What all the pages of one run have at their top: who asked for it, its relatives, and the tabs."""

from typing import Any

from django.db.models import Count, Sum
from django.http import HttpRequest

from people.roles import Role
from people.signin import actor_of
from runs.access import visible_runs
from runs.journal import Journal, Type
from runs.models import PublishedAgent, Run
from runs.standing import standings


def frame(request: HttpRequest, run: Run, tab: str) -> dict[str, Any]:
    actor, [standing] = actor_of(request), standings([run])
    agent = PublishedAgent.objects.filter(name=run.agent).first()
    first = Journal(run).select(limit=1, step=1)
    is_model = first[0].type in (Type.REPLIED, Type.MODEL_FAILED) if first else bool(agent and agent.kind == "model")
    forks = list(visible_runs(actor).filter(forked_from=run).order_by("id").values_list("id", flat=True))
    children = run.children.aggregate(count=Count("id"), batches=Count("batch", distinct=True))
    may_converse = not (run.outside or run.parent_id)
    return {
        "tab": tab,
        "run": run,
        "seen": progress(run),
        "agent": agent,
        "standing": standing,
        "is_model": is_model,
        "child_count": children["count"],
        "budgeted_steps": run.steps - children["count"] + children["batches"],  # A map counts once.
        "forks": forks,
        "is_conversation": may_converse and bool(is_model or run.continues_id or run.continuations.exists()),
        "may_operate": actor.has(Role.OPERATOR),
        "may_fork": actor.has(Role.OPERATOR) and not run.outside and run.steps > 0,
        "may_continue": actor.has(Role.REQUESTER) and may_converse,
        "is_admin": actor.has(Role.ADMIN),
    }


def progress(run: Run) -> str:
    """Grows with every event of the run or of a descendant. A poll that has seen this much is told of nothing."""
    return str(run.head_seq + (run.descendants.aggregate(events=Sum("head_seq"))["events"] or 0))
