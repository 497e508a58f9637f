"""A job that a process repeats on a thread of its own, whatever goes wrong."""

import logging
import threading
from collections.abc import Callable

from django.db import connection

from runs.connections import DATABASE_AWAY, share_connection
from runs.outages import outage_of

log = logging.getLogger(__name__)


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
