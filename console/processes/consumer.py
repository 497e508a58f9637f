"""Celery's consumer, made to fetch little ahead, to find Redis again within a second, and to say if it listens."""

import logging
import time
from typing import Any

from celery.worker.consumer import Consumer
from celery.worker.state import maybe_shutdown
from kombu.exceptions import OperationalError

from runs import broker

log = logging.getLogger(__name__)
_RETRY_SECONDS = 0.5
_PREFETCH = 2
"""What lies in the broker can be overtaken by an urgent message, or go to a free worker. What is fetched cannot."""


class PersistentConsumer(Consumer):  # type: ignore[misc]
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options | {"initial_prefetch_count": _PREFETCH})

    def ensure_connected(self, conn: Any) -> Any:
        """Celery's own waits grow to 30 seconds, in which every message would lie unread."""
        while True:
            try:
                conn.ensure_connection(max_retries=0)
            except OperationalError as error:
                if not broker.broker_is_down:
                    log.warning("Redis does not answer (%s). Until it does, work is found in the database.", error)
                broker.broker_is_down = True
                maybe_shutdown()
                time.sleep(_RETRY_SECONDS)
            else:
                if broker.broker_is_down:
                    log.warning("Redis answers again.")
                broker.broker_is_down = self.first_connection_attempt = False
                return conn
