"""The page of workers: who is alive, what each has in hand, and what waits for one."""

from collections import defaultdict

from django.db.models import Count, Max, Min
from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe

from console.dashboard import attention, fleet
from console.dashboard.frame import onlooker, show
from people.roles import Actor
from runs import clock
from runs.journal import Type, read_records
from runs.models import Event, Run, Worker
from runs.reading.access import visible_runs
from runs.reading.standing import requests_of
from runs.states import State

RUNS_SHOWN = 200
"""Of all the workers together."""


@require_safe
def workers(request: HttpRequest) -> HttpResponse:
    actor, now = onlooker(request, "see the workers"), clock.now()
    in_hand, known = _in_hand(actor), Worker.objects.order_by("name")
    due = fleet.due_runs(actor).values_list("agent").annotate(Count("pk"), Min("due_at")).order_by("agent")
    shown = max(1, RUNS_SHOWN // max(1, len(in_hand)))
    context = {
        "shown": shown,
        "requests": requests_of([run for runs in in_hand.values() for run in runs[:shown]]),
        "alive": [(worker, in_hand[worker.name]) for worker in known if worker.alive_until > now],
        "lost": [(worker, in_hand[worker.name]) for worker in known if worker.alive_until <= now],
        "due": due,
        "unattended": attention.blockages(actor)["unattended"],
    }
    return show(request, "dashboard/workers.html", context)


def _in_hand(actor: Actor) -> dict[str, list[Run]]:
    """By worker. A run's row does not name its worker, but its latest claim does."""
    running = visible_runs(actor).filter(state=State.RUNNING).in_bulk()
    claims = Event.objects.filter(run__in=running, type=Type.CLAIMED).values_list("run").annotate(Max("seq"))
    found = defaultdict(list)
    for (run_id, _), claim in sorted(read_records((running[run_id], seq) for run_id, seq in claims).items()):
        found[claim.data["worker"]].append(running[run_id])
    return found
