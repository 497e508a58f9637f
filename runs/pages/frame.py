"""What all the pages of one run have at their top: who asked for it, its relatives, and the tabs."""

from typing import Any

from django.db.models import Count, Max, Sum
from django.http import HttpRequest

from people.prepared import Prepared
from people.roles import Role
from people.signin import actor_of
from people.tailored import Tailored
from runs.engine import family
from runs.journal import Journal, Type
from runs.journal.events import COPIED
from runs.models import PublishedAgent, Run
from runs.reading.access import visible_runs
from runs.reading.standing import standings
from runs.states import LIVE, State

_EVENTS_BELOW = Prepared(
    lambda conversation, lineage: (
        Run.objects.filter(conversation=conversation, lineage__startswith=lineage)
        .values_list("conversation")
        .annotate(Sum("head_seq"))
    )
)
_AGENT = Prepared(lambda name: PublishedAgent.objects.filter(name=name))
_FORKS = Tailored(lambda actor, id: visible_runs(actor).filter(forked_from=id).order_by("id").values_list("id"))
_BATCHES = Prepared(lambda id: Run.objects.filter(parent=id).values_list("batch").annotate(Count("id")))


def frame(request: HttpRequest, run: Run, tab: str) -> dict[str, Any]:
    actor, [standing] = actor_of(request), standings([run])
    agent = _AGENT.first(run.agent)
    first = Journal(run).select(limit=1, step=1) if run.steps else []
    is_model = first[0].type in (Type.REPLIED, Type.MODEL_FAILED) if first else bool(agent and agent.kind == "model")
    forks = [id for (id,) in _FORKS.all(actor, run.id)]
    batches = [count for _, count in _BATCHES.all(run.id)]
    may_converse = not (run.outside or run.parent_id)
    return {
        "tab": tab,
        "approval": None,  # Each line of a timeline asks, and a template is slow to find that a name is missing.
        "run": run,
        "seen": progress(run),
        "agent": agent,
        "standing": standing,
        "is_model": is_model,
        "child_count": sum(batches),
        "budgeted_steps": run.steps - sum(batches) + len(batches) - _copied_free_steps(run),  # A map counts once.
        "forks": forks,
        "is_conversation": may_converse and bool(is_model or run.continues_id or run.continuations.exists()),
        "may_fork": actor.has(Role.OPERATOR) and not run.outside and run.steps > 0,
        "may_continue": actor.has(Role.REQUESTER) and may_converse,
        "is_admin": actor.has(Role.ADMIN),
    }


def _copied_free_steps(run: Run) -> int:
    """Return how many of the steps that a fork copied are further children of a `map`, which no budget counts."""
    free, last = 0, run.steps
    while original := run.forked_from:
        last = min(last, run.events.filter(type=COPIED).aggregate(last=Max("step"))["last"] or 0)
        free += sum(
            each.batch < each.parent_step <= last for each in original.children.only("parent", "batch", "lineage")
        )
        run = original
    return free


def progress(run: Run) -> str:
    """Grows with every event of the run or of a descendant. A poll that has seen this much is told of nothing."""
    below = _EVENTS_BELOW.all(run.conversation, f"{run.lineage or run.id}-")
    # Whether a child that has stopped can be resumed depends on the runs above it.
    above = family.ancestors(run) if run.state in (State.PAUSED, State.FAILED) else []
    states = "".join(f"-{each.state}" for each in above if each.state not in LIVE)
    return f"{run.head_seq + sum(events for _, events in below)}{states}"
