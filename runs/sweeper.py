"""Finds in the database whatever is due, so that no message, timer or process has to be relied on.

Every process asks several times a second, so each sweep begins with a `Probe`, and no query reads the row of a run that
merely waits.
"""

import time
from datetime import datetime

from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet, Value

from runs import broker, clock, signals
from runs.actions.driver import advance_thread
from runs.engine import family
from runs.engine.workers import LocalWorker
from runs.gate import Backends, Notifier
from runs.models import Circuit, Hold, PublishedAgent, Run, Worker
from runs.probes import Probe, any_of, exists, has_come
from runs.states import ENDED, State, Wait

RESEND_SECONDS = 2
UNATTENDED_SECONDS = 30
_BATCH = 200
_NOT_QUEUED: list[State] = [state for state in State if state is not State.QUEUED]


def _due(now: datetime, states: list[State], *, outside: bool = False) -> QuerySet[Run]:
    return Run.objects.filter(outside=outside, state__in=[state.value for state in states], due_at__lte=now)


def _any_due(states: list[State], *, outside: bool = False) -> str:
    """Return a probe's condition for `_due`."""
    return any_of(has_come("runs_run", "due_at", f"outside = {outside} AND state = '{state}'") for state in states)


def _blocked(now: datetime, reason: Wait) -> QuerySet[Run]:
    """Return the runs that wait for this reason, and are not due yet."""
    return Run.objects.filter(reason=reason.value, awaits__gt="").exclude(due_at__lte=now)


_AWAITED = Run.objects.filter(id=OuterRef("awaits"))
_IS_OVER = {
    # A cancelled turn is leased or due until its calls under way have ended.
    Wait.TURN: Exists(_AWAITED.filter(Q(due_at=None) | Q(due_at__gt=OuterRef("now")), state__in=ENDED, leased=False)),
    Wait.DUPLICATE: Exists(_AWAITED.filter(head_seq__gt=OuterRef("awaits_seq"))),
    Wait.HOLD: ~Exists(Hold.objects.filter(name=OuterRef("awaits"))),
    Wait.ATTEMPT: ~Exists(Worker.objects.filter(name=OuterRef("awaits"), alive_until__gt=OuterRef("now"))),
    Wait.BREAKER: ~Exists(Circuit.objects.filter(name=OuterRef("awaits"))),
}
_BLOCKING = [*_IS_OVER, Wait.SLOT]

_DUE_RUNS = Probe(lapsed=_any_due(_NOT_QUEUED), queued=_any_due([State.QUEUED]))
_DUE_THREADS = Probe(due=_any_due(list(State), outside=True))
_WAITS = Probe(
    signalled=exists("runs_listener", "signalled"),
    **{reason.value: exists("runs_run", f"reason = '{reason}' AND awaits > ''", by="awaits") for reason in _BLOCKING},
)


class Sweeper:
    """Wakes a worker's due runs, in case their messages were lost. Any number may run at once."""

    def __init__(self, worker: LocalWorker) -> None:
        self.worker = worker
        self._sent: dict[tuple[str, int], float] = {}
        """By run and head. A run that has moved since its message needs another, however soon it is due again."""

    def sweep(self) -> None:
        """Send a message for the runs that have been due longest, unless it has just sent one."""
        worker, now, moment = self.worker, time.monotonic(), clock.now()
        if worker.draining or not worker.catalog.agents:
            return
        self._sent = {place: at for place, at in self._sent.items() if now - at < RESEND_SECONDS}
        found = _DUE_RUNS.found()
        lapsed = self._oldest(moment, _NOT_QUEUED) if "lapsed" in found else []
        queued = self._oldest(moment, [State.QUEUED]) if "queued" in found else []
        worker.is_behind = bool(lapsed or queued)
        # Only as many as this worker has room for, and one more: behind a backlog, the messages are not lost at all.
        room = max(0, worker.concurrency - len(worker.leases)) + 1
        for runs, most, urgent in ((lapsed, room + 16, True), (queued, room, False)):
            for run_id, seq, agent in [run for run in runs if run[:2] not in self._sent][:most]:
                self._sent[run_id, seq] = now
                broker.wake(run_id, agent, urgent)

    def _oldest(self, now: datetime, states: list[State]) -> list[tuple[str, int, str]]:
        own, most = self.worker.rollout.runs(), self.worker.concurrency + _BATCH
        return list(_due(now, states).filter(own).order_by("due_at").values_list("id", "head_seq", "agent")[:most])


def advance_due_threads(backends: Backends) -> None:
    """Do what has come due in the threads of outside agents, which no worker takes."""
    if not _DUE_THREADS.found():
        return
    for run_id in _due(clock.now(), list(State), outside=True).values_list("id", flat=True)[:_BATCH]:
        advance_thread(run_id, backends)


def unblock() -> None:
    """Make due the runs whose wait for another run, a slot, a worker, a hold, a breaker or a signal is over."""
    found, now = _WAITS.found(), clock.now()
    if "signalled" in found:
        signals.wake_listeners()
    for reason in [reason for reason in _BLOCKING if reason in found]:
        blocked = _blocked(now, reason)
        if reason is Wait.SLOT:
            for batch in blocked.values("parent_id", "batch", "slots", "agent").distinct():
                family.offer_slots(Run(**batch))
        else:
            for run_id, seq in (
                blocked.alias(now=Value(now)).filter(_IS_OVER[reason]).values_list("id", "head_seq")[:_BATCH]
            ):
                Run.objects.filter(id=run_id, head_seq=seq).update(due_at=now)


def attended_agents() -> set[str]:
    """Return the agents that some live worker has."""
    alive = Worker.objects.alive(clock.now())
    return {name for agents in alive.values_list("agents", flat=True) for name in agents}


def notify_of_unattended(notifier: Notifier) -> None:
    """Tell the owner of each agent whose runs are overdue because no live worker has it."""
    if not _DUE_RUNS.found():
        return
    hosted = PublishedAgent.objects.hosted().values_list("name", flat=True)
    if not (unattended := set(hosted) - attended_agents()):
        return
    overdue = _due(clock.after(-UNATTENDED_SECONDS), list(State))
    for agent in overdue.filter(agent__in=unattended).values_list("agent", flat=True).distinct():
        if oldest := overdue.filter(agent=agent).order_by("due_at").first():
            with transaction.atomic():
                notifier.tell_owner(oldest, "run.unattended", f"{oldest.id} {oldest.head_seq}").write([])
