"""Sayso's one Celery task. `runs.broker.wake` sends its messages, and `runs.worker` consumes them."""

import logging

from celery import Task

from runs import broker
from runs.database import share_connection
from runs.driver import drive
from runs.engine.jobs import current_run
from runs.engine.workers import LocalWorker

log = logging.getLogger(__name__)


class LookAtRun(Task):  # type: ignore[misc]
    """Takes a run as far as it can go, if it is due. A message that comes twice or for nothing is harmless.

    It is a class so that it can be given its worker. A `shared_task` would also turn up in users' own Celery apps.
    """

    name = broker.TASK

    def __init__(self, worker: LocalWorker) -> None:
        self.worker = worker

    def run(self, run_id: str) -> None:
        current_run.set(run_id)
        try:
            drive(self.worker, run_id)
        except Exception:  # The run's lease lapses, so it is tried again, and paused if this keeps happening.
            log.exception("The engine failed on run %s.", run_id)
        finally:
            share_connection()
