"""Sends the one message that Sayso has, "look at this run". Losing or repeating it is harmless.

The message goes through Celery and Redis to `runs.tasks.LookAtRun`. With no Redis, or while Redis is away, it goes
to this process's own worker, if there is one. Whatever is lost, `runs.sweeper` finds in the database.
"""

import logging
import ssl
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from contextlib import suppress
from functools import cache
from typing import Any
from uuid import uuid4

from django.conf import settings

log = logging.getLogger(__name__)
TASK = "sayso.look"
_QUIET_SECONDS = 2
"""How long Redis is left alone after it has failed to take a message."""

local_queue: "LocalQueue | None" = None
"""The queue of this process's worker, once `runs.worker.WorkerService` has started."""
broker_is_down = False
"""Whether this process's worker has lost Redis."""
_failed_at: float | None = None


def wake(run_id: str, agent: str, urgent: bool) -> None:
    """Ask a worker to look at a run. `agent` may also be a name from `rollout.queue_for`. This never raises."""
    is_sent = bool(settings.SAYSO_REDIS_URL) and _publish(run_id, agent, urgent)
    if not is_sent and local_queue:
        local_queue.put(run_id, agent, urgent)


def _publish(run_id: str, agent: str, urgent: bool) -> bool:
    """Send the message to Redis, and return whether Redis took it."""
    global _failed_at
    if broker_is_down or time.monotonic() - (_failed_at or -_QUIET_SECONDS) < _QUIET_SECONDS:
        return False
    try:
        # The least that Celery's message protocol asks for. `send_task` takes nearly twice as long.
        headers, queue = {"lang": "py", "task": TASK, "id": str(uuid4())}, queue_of(agent)
        with celery_app().producer_or_acquire() as producer:
            producer.publish([[run_id], {}, {}], queue, priority=0 if urgent else 6, headers=headers)
    except Exception as error:  # Whatever the broker's trouble, the run is stored and a sweeper will find it.
        if _failed_at is None:
            log.warning("Redis takes no messages (%s). Workers will find their runs in the database.", error)
        _failed_at = time.monotonic()
        return False
    _failed_at = None
    return True


def queue_of(agent: str) -> str:
    """Return the name of an agent's queue. Each has its own, so that a worker gets only runs that it can take."""
    return f"sayso.{agent}"


@cache
def celery_app() -> Any:
    """Return the Celery app, whose broker is `SAYSO_REDIS_URL`."""
    from celery import Celery  # Here, since every command imports the journal and few of them send a message.

    # Celery's Django fixup would reconnect to the database around every task.
    app = Celery("sayso", fixups=[], set_as_current=False)
    app.conf.update(
        broker_url=settings.SAYSO_REDIS_URL,
        broker_transport_options={
            # With Redis down, a publish must fail quickly instead of holding a request.
            "socket_timeout": 2,
            "socket_connect_timeout": 1,
            "max_retries": 0,
            # Redis need not keep a fetched message to deliver it again: the sweeper makes up for a lost one.
            "ack_emulation": False,
        },
        accept_content=["json"],
        task_ignore_result=True,
        task_publish_retry=False,
        worker_enable_remote_control=False,
        worker_enable_prefetch_count_reduction=False,
        worker_cancel_long_running_tasks_on_connection_loss=True,  # Affects only late acks; unset, Celery warns.
        broker_channel_error_retry=True,  # Such as a Redis that is full, or has become a replica.
        broker_connection_retry_on_startup=True,
    )
    if settings.SAYSO_REDIS_URL.startswith("rediss:"):  # kombu's default is to accept any certificate.
        app.conf.update(broker_use_ssl={"ssl_cert_reqs": ssl.CERT_REQUIRED})
    return app


class LocalQueue:
    """Hands runs to the threads of this process's worker, in the order that Redis would.

    Urgent runs go first, and the agents take turns so that one's backlog does not hold up another.
    kombu's `memory://` transport would not do: it polls, and it has no priorities.
    """

    def __init__(self, agents: Iterable[str], pool: Executor, task: Callable[[str], None]) -> None:
        self.agents, self._pool, self._task = frozenset(agents), pool, task
        self._lock = threading.Lock()
        # The ids of the waiting runs, by agent. No agent is listed without one.
        self._urgent: OrderedDict[str, OrderedDict[str, None]] = OrderedDict()
        self._ordinary: OrderedDict[str, OrderedDict[str, None]] = OrderedDict()

    def put(self, run_id: str, agent: str, urgent: bool) -> None:
        """Queue a run, unless it is waiting already or its agent is not this worker's."""
        if agent not in self.agents:
            return
        with self._lock:
            waiting = (self._urgent if urgent else self._ordinary).setdefault(agent, OrderedDict())
            if run_id in waiting:
                return
            waiting[run_id] = None
        with suppress(RuntimeError):  # The pool has shut down.
            self._pool.submit(self._run_next)

    def _run_next(self) -> None:
        """Run the task for whichever run is first now that a thread is free. Each `put` leads to one such call."""
        with self._lock:
            by_agent = self._urgent or self._ordinary
            agent, waiting = by_agent.popitem(last=False)
            run_id, _ = waiting.popitem(last=False)
            if waiting:
                by_agent[agent] = waiting
        self._task(run_id)
