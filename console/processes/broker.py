"""The Celery app. Its one message says only "look at this run", so losing or repeating one is harmless."""

import logging
import time
from functools import cache
from typing import Any

from django.conf import settings

log = logging.getLogger(__name__)
TASK = "sayso.look"
_QUIET_SECONDS = 2

has_local_worker = False
_failed_at = -float("inf")


@cache
def celery_app() -> Any:
    from celery import Celery

    # Celery's Django fixup would reconnect to the database around every task.
    app = Celery("sayso", fixups=[], set_as_current=False)
    app.conf.update(
        accept_content=["json"],
        task_ignore_result=True,
        task_publish_retry=False,
        worker_enable_remote_control=False,
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
    )
    if settings.SAYSO_REDIS_URL:
        # With Redis down, a publish must fail quickly instead of holding a request.
        options = {"socket_timeout": 2, "socket_connect_timeout": 1, "max_retries": 0}
        app.conf.update(broker_url=settings.SAYSO_REDIS_URL, broker_transport_options=options)
        app.conf.update(worker_prefetch_multiplier=1)
    else:
        app.conf.update(broker_url="memory://localhost", broker_transport="console.processes.memory:Transport")
        app.conf.update(worker_prefetch_multiplier=0)
    return app


def queue_of(agent: str) -> str:
    """A queue for each agent, so that a worker gets only runs that it can take."""
    return f"sayso.{agent}"


def wake(run_id: str, agent: str, urgent: bool) -> None:
    global _failed_at
    # An in-memory message reaches no other process. That one's sweeper finds the run in the database.
    if not (settings.SAYSO_REDIS_URL or has_local_worker) or time.monotonic() - _failed_at < _QUIET_SECONDS:
        return
    try:
        celery_app().send_task(TASK, [run_id], queue=queue_of(agent), priority=0 if urgent else 6, ignore_result=True)
    except Exception as error:  # Whatever the broker's trouble, the run is stored and the sweeper will send it again.
        _failed_at = time.monotonic()
        log.warning(
            "Redis did not take the message for run %s (%s). It will be sent again.", run_id, type(error).__name__
        )
