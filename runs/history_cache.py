"""Keeps the histories of long runs in memory, so that going on with one reads only the events that it has gained.

A kept history is used only if the hash chain leads from its last event to the head that the run's row has now. So it
is always what a replay of the whole journal would give, and losing it costs nothing but that replay.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from runs.history import History
from runs.journal import Erased, Journal
from runs.models import Run
from sayso.exceptions import Tampered

MAX_BYTES = 128 * 2**20
MAX_SECONDS = 3600
MIN_EVENTS = 24
"""A shorter journal is quickly read again, so most waiting runs take no memory at all."""
SWEEP_SECONDS = 60


class _Kept(NamedTuple):
    run: Run
    """The run's row as of the history's last event."""
    history: History
    size: int
    since: float


class HistoryCache:
    """The histories that a worker or a process used last. Each has one user at a time, who takes it out."""

    def __init__(self) -> None:
        self.size = 0
        """About how many bytes they take."""
        self._kept: dict[str, _Kept] = {}
        self._lock = threading.Lock()

    def take(self, journal: Journal) -> History:
        """Return a run's history as of its journal's head. It is the caller's own until it is given to `keep`."""
        run = journal.run
        with self._lock:
            kept = self._remove(run.id)
        if run.erased_at:
            raise Erased(run)
        if kept is not None and kept.run.head_seq <= run.head_seq:
            journal.cipher  # noqa: B018 - It raises if the run's key can no longer be opened.
            with suppress(Tampered):  # It may only have been restored, or rolled back. The whole journal will tell.
                for record in journal.stream(since=kept.run):
                    kept.history.apply(record)
                return kept.history
        return History(journal.stream())

    def keep(self, run: Run, history: History) -> None:
        """Keep a history for the next `take`, and stop using it. `run` is the row as of the history's last event."""
        history.forget_unrecorded()
        is_wanted = history.head_seq == run.head_seq >= MIN_EVENTS and not run.ended
        size = history.size + sum(each.put_away() for each in history.derived.values())
        if size > MAX_BYTES or not is_wanted:
            history.derived, size = {}, history.size
        if size > MAX_BYTES or not is_wanted:
            return
        with self._lock:
            self._forget(run.id)
            self._kept[run.id] = _Kept(run, history, size, time.monotonic())
            self.size += size
            while self.size > MAX_BYTES:
                self._forget(next(iter(self._kept)))

    @contextmanager
    def reading(self, journal: Journal) -> Iterator[History]:
        """Lend a run's history to a block that does not change it, and holds on to no part of it afterwards."""
        run, history = journal.run, self.take(journal)
        try:
            yield history
        finally:
            self.keep(run, history)

    def sweep(self) -> None:
        """Forget the histories that have not been used for `MAX_SECONDS`, and those of ended runs, erased or not."""
        with self._lock:
            oldest = time.monotonic() - MAX_SECONDS
            for run_id in [run_id for run_id, kept in self._kept.items() if kept.since < oldest]:
                self._forget(run_id)
            run_ids = list(self._kept)
        ended = list(Run.objects.filter(id__in=run_ids, ended_at__isnull=False).values_list("id", flat=True))
        with self._lock:
            for run_id in ended:
                self._forget(run_id)

    def _forget(self, run_id: str) -> None:
        if kept := self._remove(run_id):
            kept.history.derived = {}  # These refer back to it, which would keep it until a full garbage collection.

    def _remove(self, run_id: str) -> _Kept | None:
        if kept := self._kept.pop(run_id, None):
            self.size -= kept.size
        return kept


histories = HistoryCache()
"""The cache for requests and sweepers. A worker has one of its own, for the runs that it executes."""
