"""A real Celery worker on the threads pool, with the heartbeat and the sweeper beside it."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import starmap
from typing import Any

from django.conf import settings

from approvals.answering import drafts
from approvals.gate import BACKENDS
from console import traces
from console.processes.background import Routine
from runs import broker
from runs.database import share_connection
from runs.driver import drive
from runs.engine.catalog import Catalog
from runs.engine.jobs import current_run
from runs.engine.rollout import queue_for
from runs.engine.workers import LocalWorker
from runs.sweeper import Sweeper

log = logging.getLogger(__name__)
DEFAULT_CONCURRENCY = 32
SWEEP_SECONDS = 0.25
ROLLOUT_SECONDS = 1


class CeleryWorker:
    def __init__(self, catalog: Catalog, concurrency: int) -> None:
        self.worker = LocalWorker(catalog, BACKENDS, concurrency, traceparent=traces.traceparent)
        self._bypassed: set[str] = set()
        # Plain threads: Celery's own timer stalls while Redis is down.
        self._routines = [
            Routine("heartbeat", self.worker.beat, min(1, settings.SAYSO_LEASE_SECONDS / 4), keeps_connection=True),
            Routine("rollout", self.worker.follow_rollout, ROLLOUT_SECONDS),
            Routine("drafts", partial(drafts.answer_due, self.worker), SWEEP_SECONDS),
            Routine("sweeper", Sweeper(self.worker).sweep, SWEEP_SECONDS),
        ]

    def start(self, on_exit: Callable[[], None]) -> None:
        from celery.worker import WorkController

        self.worker.publish()
        app, versions = broker.celery_app(), self.worker.catalog.versions

        def look(run_id: str) -> None:
            self._look(run_id)

        app.task(name=broker.TASK, shared=False, lazy=False)(look)
        app.set_default()  # The pool's threads look the task up there.
        controller: Any = WorkController(
            app=app,
            hostname=self.worker.name,
            pool_cls="threads",
            consumer_cls="console.processes.consumer:PersistentConsumer",
            concurrency=self.worker.concurrency,
            queues=[broker.queue_of(name) for name in (*versions, *starmap(queue_for, versions.items()))],
            without_gossip=True,
            without_heartbeat=True,
            without_mingle=True,
        )

        def consume() -> None:
            try:
                controller.start()
            finally:
                on_exit()

        self._threads = controller.pool.executor
        broker.bypass = self._bypass
        threading.Thread(target=consume, name="sayso-celery", daemon=True).start()
        for routine in self._routines:
            routine.start()

    def drain(self, hurry: threading.Event) -> None:
        """Let the calls under way finish and be recorded, and hand their runs to other workers."""
        from celery.worker import state

        self.worker.draining = True
        state.should_stop = 0
        while self.worker.is_busy and not hurry.is_set():
            time.sleep(0.05)
        for routine in self._routines:
            routine.stop()
        if not self.worker.is_busy:
            self.worker.sign_off()

    def _bypass(self, run_id: str, agent: str) -> None:
        if agent in self.worker.catalog.agents and run_id not in self._bypassed:
            self._bypassed.add(run_id)
            with suppress(RuntimeError):  # The pool has shut down.
                self._threads.submit(self._look, run_id)

    def _look(self, run_id: str) -> None:
        self._bypassed.discard(run_id)
        current_run.set(run_id)
        try:
            drive(self.worker, run_id)
        except Exception:  # The run's lease lapses, so it is tried again, and paused if this keeps happening.
            log.exception("The engine failed on run %s.", run_id)
        finally:
            share_connection()
