"""Finds in the database whatever is due, so that no message, timer or process has to be relied on."""

import time
from datetime import timedelta

from django.db import transaction
from django.db.models import Exists, OuterRef, Q

from runs import clock, family, wiring
from runs.engine.workers import LocalWorker
from runs.models import Circuit, Hold, Run, Worker
from runs.states import ENDED, State, Wait

RESEND_SECONDS = 2
UNATTENDED_SECONDS = 30
_BATCH = 200


class Sweeper:
    """Any number may run at once: a repeated message is harmless."""

    def __init__(self, worker: LocalWorker) -> None:
        self.worker = worker
        self._sent: dict[str, float] = {}

    def sweep(self) -> None:
        unblock()
        if not self.worker.draining:
            self._resend()

    def _resend(self) -> None:
        now, worker = time.monotonic(), self.worker
        self._sent = {run_id: at for run_id, at in self._sent.items() if now - at < RESEND_SECONDS}
        due = Run.objects.filter(due_at__lte=clock.now(), agent__in=worker.catalog.agents, outside=False).order_by(
            "due_at"
        )
        # Only as many as this worker has room for, and one more: behind a backlog, the messages are not lost at all.
        room = max(0, worker.concurrency - len(worker.leases)) + 1
        due = due.exclude(id__in=self._sent)
        lapsed, queued = due.exclude(state=State.QUEUED)[: room + 16], due.filter(state=State.QUEUED)[:room]
        for runs, urgent in ((lapsed, True), (queued, False)):
            for run_id, agent in runs.values_list("id", "agent"):
                self._sent[run_id] = now
                wiring.wake(run_id, agent, urgent)


def unblock() -> None:
    """Makes due the runs whose wait for another run, a slot, a hold or a breaker is over."""
    now, awaited = clock.now(), Run.objects.filter(id=OuterRef("awaits"))
    blocked = Run.objects.filter(awaits__gt="").exclude(due_at__lte=now)
    if not blocked.exists():
        return
    over = (
        Q(Exists(awaited.filter(state__in=ENDED)), reason=Wait.TURN)
        | Q(Exists(awaited.filter(head_seq__gt=OuterRef("awaits_seq"))), reason=Wait.DUPLICATE)
        | Q(~Exists(Hold.objects.filter(name=OuterRef("awaits"))), reason=Wait.HOLD)
        | Q(~Exists(Circuit.objects.filter(name=OuterRef("awaits"))), reason=Wait.BREAKER)
    )
    for run_id, seq in blocked.filter(over).values_list("id", "head_seq")[:_BATCH]:
        Run.objects.filter(id=run_id, head_seq=seq).update(due_at=now)
    for batch in blocked.filter(reason=Wait.SLOT).values("parent_id", "batch", "slots", "agent").distinct():
        family.offer_slots(Run(**batch))


def keep_watch() -> None:
    """What needs no agent code, so that the web process does it too: it goes on when no worker is left."""
    wiring.gate.sweep()
    unblock()
    now = clock.now()
    for run_id in Run.objects.filter(due_at__lte=now, outside=True).values_list("id", flat=True)[:_BATCH]:
        wiring.tend(run_id)
    Worker.objects.filter(alive_until__lt=now - timedelta(days=1)).delete()
    overdue = Run.objects.filter(due_at__lt=now - timedelta(seconds=UNATTENDED_SECONDS), outside=False)
    overdue = overdue.exclude(agent__in=attended_agents())
    for agent in overdue.values_list("agent", flat=True).distinct():
        if oldest := overdue.filter(agent=agent).order_by("due_at").first():
            with transaction.atomic():
                wiring.gate.tell_owner(oldest, "run.unattended", f"{oldest.id} {oldest.head_seq}").write([])


def attended_agents() -> set[str]:
    """The agents that some live worker has."""
    alive = Worker.objects.filter(alive_until__gt=clock.now())
    return {name for names in alive.values_list("agents", flat=True) for name in names}
