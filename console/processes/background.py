"""The jobs that every process repeats in the background."""

import logging
import threading
import time
from collections.abc import Callable

from django.conf import settings
from django.db import connection

from approvals.audit.seals import seal_if_due
from approvals.notifications.sender import SEND_SECONDS, Sender
from approvals.sweeper import process_deadlines
from console import observers
from console.operations import hold_relay
from console.operations.retention import UPKEEP_SECONDS, run_maintenance
from people.signin import throttling
from runs.database import DATABASE_AWAY, outage_of, share_connection
from runs.digests import digest_due
from runs.engine.workers import LocalWorker, forget_lost

log = logging.getLogger(__name__)


# A job that a process repeats on a thread of its own, whatever goes wrong.


class Routine(threading.Thread):
    def __init__(self, name: str, job: Callable[[], None], seconds: float, *, keeps_connection: bool = False) -> None:
        super().__init__(name=f"sayso-{name}", daemon=True)
        self._job, self._seconds, self._keeps_connection = job, seconds, keeps_connection
        self._stopping = threading.Event()

    def run(self) -> None:
        logged = None
        while not self._stopping.is_set():
            try:
                self._job()
                logged = None
            except DATABASE_AWAY as error:
                if (outage := outage_of(error)) is not logged:
                    log.warning("%s %s keeps trying.", outage, self.name)
                logged = outage
                connection.close()
            except Exception:  # It must outlive any one fault.
                log.exception("%s failed, and will try again.", self.name)
            if not self._keeps_connection:
                share_connection()
            self._stopping.wait(self._seconds)

    def stop(self) -> None:
        self._stopping.set()
        self.join(2)


# The routines that every process runs, web or worker, so that none of them depends on any one process.

WATCH_SECONDS = 0.5
DIGEST_SECONDS = 1
LATEST_DIGEST_SECONDS = 10


def start(site: str, worker: LocalWorker | None) -> None:
    """`site` is the address that notifications link to. A lone worker may not know it, and then sends none."""
    Routine("watch", process_deadlines, WATCH_SECONDS).start()
    Routine("digest", Digesting(worker), DIGEST_SECONDS).start()
    Routine("sign-ins", throttling.record_failures, throttling.APART.total_seconds()).start()
    Routine("seal", seal_if_due, min(UPKEEP_SECONDS, settings.SAYSO_SEAL_SECONDS)).start()
    Routine("upkeep", run_maintenance, UPKEEP_SECONDS).start()
    Routine("workers", forget_lost, UPKEEP_SECONDS).start()
    if settings.SAYSO_REDIS_URL and not settings.SAYSO_EMBEDDED:
        Routine("holds", hold_relay.answer_requests, hold_relay.RELAY_SECONDS).start()
    if site:
        Routine("send", Sender(site).tick, SEND_SECONDS).start()


class Digesting:
    """Figures give way to work: while runs wait for this worker they are put off, but only for so long."""

    def __init__(self, worker: LocalWorker | None) -> None:
        self._worker, self._latest = worker, time.monotonic()

    def __call__(self) -> None:
        if self._worker and self._worker.is_behind and time.monotonic() - self._latest < LATEST_DIGEST_SECONDS:
            return
        while digest_due(observers.digesters()) > 1:
            share_connection()
        self._latest = time.monotonic()
