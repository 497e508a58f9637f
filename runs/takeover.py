"""Ends a dead worker's leases early, so that its runs are taken over in a second or two.

That is all it does. The next claim is the one that follows any lapsed lease, and the worker's `alive_until` is never
brought forward, so whatever waits for its attempts to be over waits as long as it would have.
"""

import logging
from collections import defaultdict
from contextlib import suppress
from datetime import datetime
from functools import partial

from django.db import transaction
from django.db.models import Max, QuerySet

from runs import broker, clock
from runs.journal import Type, read_records
from runs.lifelines import Lifeline
from runs.models import Event, Run, Worker
from runs.states import State
from sayso.exceptions import Misconfigured, Tampered

log = logging.getLogger(__name__)
WATCH_SECONDS = 0.25
_MAY_BE_LEASED = (State.RUNNING, State.PAUSED, State.CANCELLED)


def watch(lifeline: Lifeline) -> None:
    """Keep this process's lifeline, and free the runs of each worker that has lost its own. Every process does this."""
    lifeline.hold()
    for name, alive_until in lifeline.find_gone():
        free_runs(name, alive_until)


def runs_by_worker(runs: QuerySet[Run]) -> dict[str, list[Run]]:
    """Return leased runs by the name of their worker. A run's row does not name it, but its latest claim does."""
    by_id = runs.in_bulk()
    claims = Event.objects.filter(run__in=by_id, type=Type.CLAIMED).values_list("run").annotate(Max("seq"))
    found = defaultdict(list)
    for (run_id, _), claim in sorted(read_records((by_id[run_id], seq) for run_id, seq in claims).items()):
        if claim.type is Type.CLAIMED:
            found[claim.data["worker"]].append(by_id[run_id])
    return found


def free_runs(name: str, alive_until: datetime) -> None:
    """Mark a worker as gone and make its runs due, unless it has sent a heartbeat after all."""
    now, fences = clock.now(), {}
    # A run that has already lost a worker at this step may be what kills them. At the pace of the lease, they restart
    # faster than it can do so.
    leased = Run.objects.filter(outside=False, state__in=_MAY_BE_LEASED, due_at__gt=now, leased=True, crashes=0)
    with suppress(Tampered, Misconfigured):  # Whose they are cannot be read, so they keep their leases.
        fences = {run.id: run.fence for run in runs_by_worker(leased).get(name, [])}
    with transaction.atomic():
        if not Worker.objects.filter(name=name, alive_until=alive_until, gone_at=None).update(gone_at=now):
            return
        locked = leased.filter(id__in=fences).select_for_update(skip_locked=True, no_key=True)
        freed = [run for run in locked if run.fence == fences[run.id]]
        # A lease that began after the last heartbeat ends later than that said.
        last_lease_ends = max([alive_until, *(run.due_at for run in freed if run.due_at)])
        Worker.objects.filter(name=name).update(alive_until=last_lease_ends)
        Run.objects.filter(id__in=[run.id for run in freed]).update(due_at=now)
        for run in freed:
            transaction.on_commit(partial(broker.wake, run.id, run.agent, True))
    if freed:
        log.warning("The worker %s is gone. Its runs are taken over: %s.", name, ", ".join(run.id for run in freed))
