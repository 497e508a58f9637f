"""The jobs that every process repeats in the background, web or worker, so that none depends on any one process."""

import time
from functools import partial

from django.conf import settings

from approvals.audit import verify_jobs
from approvals.audit.seals import seal_if_due
from approvals.notifications.sender import SEND_SECONDS, Sender
from approvals.slack import clicks
from approvals.slack.delivering import couriers
from approvals.sweeper import do_chores, process_deadlines
from console import observers
from console.operations import hold_relay
from console.operations.retention import UPKEEP_SECONDS, run_maintenance
from people.signin import throttling
from runs import history_cache, lifelines, takeover
from runs.database import share_connection
from runs.digests import digest_due
from runs.engine.workers import LocalWorker, forget_lost
from runs.search.indexing import index_for
from runs.worker import Routine

WATCH_SECONDS = 0.5
CHORE_SECONDS = 3
DIGEST_SECONDS = 1
LATEST_DIGEST_SECONDS = 10
INDEX_SECONDS = 0.5


def start(site: str, worker: LocalWorker | None, *, serves_pages: bool) -> None:
    """Start the background jobs.

    `site` is the address that notifications link to. A lone worker may not know it, and then sends none.
    """
    Routine("watch", process_deadlines, WATCH_SECONDS).start()
    Routine("chores", do_chores, CHORE_SECONDS).start()
    Routine("digest", Digesting(worker), DIGEST_SECONDS).start()
    Routine("sign-ins", throttling.record_failures, throttling.RECORD_INTERVAL.total_seconds()).start()
    Routine("seal", seal_if_due, min(UPKEEP_SECONDS, settings.SAYSO_SEAL_SECONDS)).start()
    Routine("upkeep", run_maintenance, UPKEEP_SECONDS).start()
    for cache in (history_cache.histories, *([worker.histories] if worker else [])):
        Routine("histories", cache.sweep, history_cache.SWEEP_SECONDS).start()
    Routine("workers", forget_lost, UPKEEP_SECONDS).start()
    if not worker:  # A worker has its own.
        lifeline = lifelines.for_this_process(is_worker=False)
        Routine("lifeline", partial(takeover.watch, lifeline), takeover.WATCH_SECONDS).start()
    if settings.SAYSO_REDIS_URL and not settings.SAYSO_EMBEDDED:
        Routine("holds", hold_relay.answer_requests, hold_relay.RELAY_SECONDS).start()
    if serves_pages:
        Routine("verify", partial(verify_jobs.work, partial(_rest, worker)), verify_jobs.LOOK_SECONDS).start()
    if site:
        Routine("send", Sender(site, couriers()).tick, SEND_SECONDS).start()
    if couriers():
        Routine("clicks", clicks.settle_abandoned, clicks.LOOK_SECONDS).start()


def _rest(worker: LocalWorker | None) -> None:
    """Leave the process to its other work for as long as a verification just had it, or longer while runs wait."""
    share_connection()
    time.sleep(verify_jobs.WORK_SECONDS * (9 if worker and worker.is_behind else 1))


class Digesting:
    """Digests and indexes new events. While runs wait for this process's worker that is put off, but not for long."""

    def __init__(self, worker: LocalWorker | None) -> None:
        self._worker, self._latest = worker, time.monotonic()

    def __call__(self) -> None:
        while not self._is_put_off() and digest_due(observers.digesters()) > 1:
            share_connection()
        if not self._is_put_off():
            index_for(INDEX_SECONDS)
            self._latest = time.monotonic()

    def _is_put_off(self) -> bool:
        """It is asked before each batch, since a burst of runs keeps the batches coming."""
        is_needed = self._worker and self._worker.is_behind
        return bool(is_needed) and time.monotonic() - self._latest < LATEST_DIGEST_SECONDS
