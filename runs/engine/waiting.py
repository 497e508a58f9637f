"""What a run waits for, and how a step says that it must."""

from dataclasses import dataclass
from datetime import datetime

from runs.journal import Change, Entry, Type
from runs.states import Wait


@dataclass(frozen=True)
class Waiting:
    reason: Wait
    until: datetime | None = None
    awaits: str = ""
    """The run, hold or breaker that the sweeper watches on its behalf."""
    awaits_seq: int = 0
    approval: str = ""
    foreign: bool = False
    """The awaited run is another requester's, or for another context, so its id is not shown."""

    @property
    def entry(self) -> Entry:
        return Entry(Type.PARKED, dict(vars(self)))


class MustWait(Exception):
    """The step cannot go on yet. Whoever drives it parks the run, and commits `change` with that."""

    def __init__(self, waiting: Waiting, change: Change | None = None) -> None:
        self.waiting, self.change = waiting, change or Change()
