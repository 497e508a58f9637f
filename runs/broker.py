"""The Celery app. Its one message says only "look at this run", so losing or repeating one is harmless."""

import logging
import ssl
import time
from collections.abc import Callable
from functools import cache
from typing import Any

from django.conf import settings
from django.db import transaction

from runs.models import Run

log = logging.getLogger(__name__)
TASK = "sayso.look"
_QUIET_SECONDS = 2

bypass: Callable[[str, str], None] | None = None
"""Hands a run straight to this process's worker, if there is one. It keeps work moving while Redis is away."""
broker_is_down = False
"""Whether this process's worker has lost Redis."""
_failed_at: float | None = None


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
        worker_enable_prefetch_count_reduction=False,
        worker_cancel_long_running_tasks_on_connection_loss=True,  # Affects only late acks; unset, Celery warns.
        broker_channel_error_retry=True,  # Such as a Redis that is full, or has become a replica.
        broker_connection_retry_on_startup=True,
    )
    if settings.SAYSO_REDIS_URL:
        # With Redis down, a publish must fail quickly instead of holding a request.
        options = {"socket_timeout": 2, "socket_connect_timeout": 1, "max_retries": 0}
        # Redis need not keep a fetched message to deliver it again: the sweeper makes up for a lost one.
        options["ack_emulation"] = False
        app.conf.update(broker_url=settings.SAYSO_REDIS_URL, broker_transport_options=options)
        if settings.SAYSO_REDIS_URL.startswith("rediss:"):  # kombu's default is to accept any certificate.
            app.conf.update(broker_use_ssl={"ssl_cert_reqs": ssl.CERT_REQUIRED})
    else:
        app.conf.update(broker_url="memory://localhost", broker_transport="console.processes.memory:Transport")
    return app


def queue_of(agent: str) -> str:
    """A queue for each agent, so that a worker gets only runs that it can take."""
    return f"sayso.{agent}"


def wake_on_commit(run: Run, *, urgent: bool) -> None:
    """Wake a worker for a run that the current transaction makes due, once that has committed."""
    transaction.on_commit(lambda: wake(run.id, run.agent, urgent))


def wake(run_id: str, agent: str, urgent: bool) -> None:
    # An in-memory message reaches no other process. That one's sweeper finds the run in the database.
    if (settings.SAYSO_REDIS_URL or bypass) and not _publish(run_id, agent, urgent) and bypass:
        bypass(run_id, agent)


def _publish(run_id: str, agent: str, urgent: bool) -> bool:
    global _failed_at
    if broker_is_down or time.monotonic() - (_failed_at or -_QUIET_SECONDS) < _QUIET_SECONDS:
        return False
    try:
        celery_app().send_task(
            TASK, [run_id], queue=queue_of(agent), priority=0 if urgent else 6, ignore_result=True, add_to_parent=False
        )
    except Exception as error:  # Whatever the broker's trouble, the run is stored and a sweeper will find it.
        if _failed_at is None:
            log.warning("Redis takes no messages (%s). Workers will find their runs in the database.", error)
        _failed_at = time.monotonic()
        return False
    _failed_at = None
    return True
