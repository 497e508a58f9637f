"""The routines that every process runs, web or worker, so that none of them depends on any one process."""

import time

from django.conf import settings

from approvals.notifications.sender import SEND_SECONDS, Sender
from console import hold_relay
from console.audit.seals import seal_if_due
from console.data.upkeep import UPKEEP_SECONDS, keep_up
from console.processes.routines import Routine
from people.signin import failures
from runs.connections import share_connection
from runs.digests import digest_due
from runs.engine.sweeper import keep_watch
from runs.engine.workers import LocalWorker, forget_lost

WATCH_SECONDS = 0.5
DIGEST_SECONDS = 1
LATEST_DIGEST_SECONDS = 10


def start(site: str, worker: LocalWorker | None) -> None:
    """`site` is the address that notifications link to. A lone worker may not know it, and then sends none."""
    Routine("watch", keep_watch, WATCH_SECONDS).start()
    Routine("digest", Digesting(worker), DIGEST_SECONDS).start()
    Routine("sign-ins", failures.keep_up, failures.APART.total_seconds()).start()
    Routine("seal", seal_if_due, min(UPKEEP_SECONDS, settings.SAYSO_SEAL_SECONDS)).start()
    Routine("upkeep", keep_up, UPKEEP_SECONDS).start()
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
        while digest_due() > 1:
            share_connection()
        self._latest = time.monotonic()
