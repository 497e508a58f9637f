"""Runs a worker: Celery's consumer on the threads pool, with the heartbeat and the sweeper beside it.

With no Redis there is nothing to consume, and `broker.LocalQueue` hands the same task to a plain pool of threads.
"""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import starmap
from typing import Any

from celery.worker import WorkController, state
from celery.worker.consumer import Consumer
from django.conf import settings
from django.db import connection
from kombu.exceptions import OperationalError

from runs import broker, lifelines, takeover
from runs.database import DATABASE_AWAY, outage_of, share_connection
from runs.engine.rollout import queue_for
from runs.engine.workers import LocalWorker
from runs.schedules.sweeper import ScheduleSweeper
from runs.sweeper import Sweeper
from runs.tasks import LookAtRun
from runs.workspaces import cache

log = logging.getLogger(__name__)
DEFAULT_CONCURRENCY = 32
SWEEP_SECONDS = 0.25
CANCELLATION_SECONDS = 0.1
ROLLOUT_SECONDS = 1
_RECONNECT_SECONDS = 0.5
_PREFETCH = 2
"""What lies in the broker can be overtaken by an urgent message, or go to a free worker. What is fetched cannot."""


class WorkerService:
    """Starts and stops the threads that give a `LocalWorker` its runs. `routines` are further jobs to run with them."""

    def __init__(self, worker: LocalWorker, routines: Sequence["Routine"]) -> None:
        self.worker, self._task = worker, LookAtRun(worker)
        self._controller: WorkController | None = None
        self._lifeline = worker.lifeline = lifelines.for_this_process(is_worker=True)
        self._watch = Routine("lifeline", partial(takeover.watch, self._lifeline), takeover.WATCH_SECONDS)
        # Plain threads: Celery's own timer stalls while Redis is down.
        self._routines = [
            Routine("heartbeat", worker.beat, min(1, settings.SAYSO_LEASE_SECONDS / 4), keeps_connection=True),
            Routine("cancellations", worker.notice_cancellations, CANCELLATION_SECONDS),
            Routine("rollout", self._follow_rollout, ROLLOUT_SECONDS),
            Routine("sweeper", Sweeper(worker).sweep, SWEEP_SECONDS),
            Routine("schedules", ScheduleSweeper(worker).sweep, SWEEP_SECONDS),
            Routine("workspaces", worker.folders.sweep, cache.SWEEP_SECONDS),
            *routines,
        ]

    def start(self, on_exit: Callable[[], None]) -> None:
        """Publish the worker's agents and begin to take their runs. `on_exit` is called if Celery stops."""
        with suppress(*DATABASE_AWAY):  # With no connection to spare, it starts without a lifeline.
            takeover.watch(self._lifeline)  # First, so that a killed predecessor's versions are out of the way.
        self.worker.publish()
        names = self._queue_names()
        if settings.SAYSO_REDIS_URL:
            pool = self._start_celery(names, on_exit)
        else:
            pool = ThreadPoolExecutor(self.worker.concurrency)
        broker.local_queue = broker.LocalQueue(names, pool, self._task.run)
        for routine in (self._watch, *self._routines):
            routine.start()

    def drain(self, hurry: threading.Event) -> None:
        """Let the calls under way finish and be recorded, and hand their runs to other workers."""
        self.worker.draining = True
        state.should_stop = 0
        while self.worker.is_busy and not hurry.is_set():
            time.sleep(0.05)
        for routine in self._routines:
            routine.stop()
        if not self.worker.is_busy:  # Otherwise its lifeline lasts as long as its calls do.
            self.worker.folders.close()
            self.worker.sign_off()
            self._watch.stop()
            self._lifeline.close()

    def _queue_names(self) -> list[str]:
        versions = self.worker.catalog.versions
        return [*versions, *starmap(queue_for, versions.items())]

    def _follow_rollout(self) -> None:
        """Find out which versions are in force. If the worker's own have changed, listen on their queues."""
        self.worker.follow_rollout()
        local, names = broker.local_queue, frozenset(self._queue_names())
        if local is None or local.agents == names:
            return
        if self._controller:
            consumer = self._controller.consumer
            for name in names - local.agents:
                consumer.call_soon(consumer.add_task_queue, broker.queue_of(name))
            for name in local.agents - names:
                consumer.call_soon(consumer.cancel_task_queue, broker.queue_of(name))
        local.agents = names

    def _start_celery(self, names: list[str], on_exit: Callable[[], None]) -> Executor:
        """Consume the messages for these agents and versions on a thread, and return the pool that runs the task."""
        app = broker.celery_app()
        app.register_task(self._task)
        app.set_default()  # The pool's threads look the task up there.
        self._controller = controller = WorkController(
            app=app,
            hostname=self.worker.name,
            pool_cls="threads",
            consumer_cls=PersistentConsumer,
            concurrency=self.worker.concurrency,
            queues=[broker.queue_of(name) for name in names],
            without_gossip=True,
            without_heartbeat=True,
            without_mingle=True,
        )

        def consume() -> None:
            try:
                controller.start()
            finally:
                on_exit()

        pool: Executor = controller.pool.executor
        threading.Thread(target=consume, name="sayso-celery", daemon=True).start()
        return pool


class PersistentConsumer(Consumer):  # type: ignore[misc]
    """Celery's consumer, made to fetch little ahead, to find Redis again within a second, and to say if it has not."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options | {"initial_prefetch_count": _PREFETCH})

    def ensure_connected(self, conn: Any) -> Any:
        """Wait until Redis answers. Celery's own waits grow to 30 seconds, in which every message would lie unread."""
        while True:
            try:
                conn.ensure_connection(max_retries=0)
            except OperationalError as error:
                if not broker.broker_is_down:
                    log.warning("Redis does not answer (%s). Until it does, work is found in the database.", error)
                broker.broker_is_down = True
                state.maybe_shutdown()
                time.sleep(_RECONNECT_SECONDS)
            else:
                if broker.broker_is_down:
                    log.warning("Redis answers again.")
                broker.broker_is_down = self.first_connection_attempt = False
                return conn


class Routine(threading.Thread):
    """A job that a process repeats on a thread of its own, whatever goes wrong."""

    held_back = False
    """While this is set, none begins but the heartbeat. The demo sets it for as long as it writes its past."""

    def __init__(self, name: str, job: Callable[[], None], seconds: float, *, keeps_connection: bool = False) -> None:
        super().__init__(name=f"sayso-{name}", daemon=True)
        self._job, self._seconds, self._keeps_connection = job, seconds, keeps_connection
        self._stopping = threading.Event()

    def run(self) -> None:
        logged = None
        while Routine.held_back and not self._keeps_connection and not self._stopping.wait(0.1):
            pass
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
