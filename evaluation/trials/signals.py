"""Sends a case's signals, each once a run waits for its key."""

from collections.abc import Callable, Iterable
from datetime import datetime, timedelta

from evaluation.cases.shape import RecordedSignal
from evaluation.sandbox import driver
from runs import clock


class RecordedSignals:
    """Gives each wait the case's next entry for its key. A wait that gets none times out."""

    def __init__(self, entries: Iterable[RecordedSignal], is_lost: Callable[[str], bool]) -> None:
        self.unused, self._is_lost = list(entries), is_lost
        self._seen: set[tuple[str, int]] = set()
        self._coming: dict[tuple[str, str], tuple[datetime, RecordedSignal]] = {}
        """By agent and key. Runs that wait for the same key at once hear the same signal."""

    @property
    def next_at(self) -> datetime | None:
        return min((at for at, _ in self._coming.values()), default=None)

    def send_due(self) -> bool:
        """Send the signals whose time has come, and return whether there were any."""
        for run, began in driver.signal_waits():
            place = (run.agent, began.data["key"])
            if (run.id, began.seq) not in self._seen:
                self._seen.add((run.id, began.seq))
                if place not in self._coming and (entry := self._take(*place)):
                    self._coming[place] = (began.at + timedelta(seconds=entry.after or 0), entry)
        due = [place for place, (at, _) in self._coming.items() if at <= clock.now()]
        for agent, key in due:
            _, entry = self._coming.pop((agent, key))
            driver.send_signal(agent, key, entry.data, entry.group)
        return bool(due)

    def _take(self, agent: str, key: str) -> RecordedSignal | None:
        """Use up the next entry for a key, and return it if it is a signal that comes."""
        entry = next((each for each in self.unused if each.key == key and each.agent in (None, agent)), None)
        if entry is None:
            return None
        self.unused.remove(entry)
        return None if entry.times_out or self._is_lost(key) else entry
