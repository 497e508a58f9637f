"""Stores what a conversation's older turns come to, so that each new turn need not read them again.

A recap is worked out from the journals alone, and losing it costs one reading of them. It is used only while the turns
that it covers are among a run's earlier ones and have gained no event. It is a blob of its conversation, and so is
encrypted, backed up and erased with that.
"""

from contextlib import suppress
from functools import cache
from importlib.metadata import version
from typing import Any
from unicodedata import unidata_version

from runs import conversations
from runs.journal.blobs import Blobs
from runs.models import Run
from sayso import codec
from sayso.exceptions import Tampered


class Recap:
    """A run's earlier turns, as the `data` that is stored of the older ones under `subject`, and the `later` ones."""

    def __init__(self, run: Run, subject: str) -> None:
        self._run, self._blobs, self._label = run, Blobs(run.conversation), f"recap of {subject}"
        self.data: Any = None
        self._events = 0
        stored = self._read() if run.continues_id else None
        self.later = conversations.earlier_runs(run, stored["through"] if stored else "")
        """The turns that `data` does not cover, the oldest first."""
        if stored and self.later[0].id == stored["through"]:
            if conversations.events_through(stored["through"]) == stored["events"]:
                self.data, self._events, self.later = stored["data"], stored["events"], self.later[1:]
            else:
                self.discard()

    def discard(self) -> None:
        """Do without the stored data, so that `later` has every earlier turn."""
        self.data, self._events, self.later = None, 0, conversations.earlier_runs(self._run)

    def advance(self, count: int, data: object) -> None:
        """Store data that also covers the first `count` of the `later` turns, as far as their rows had come."""
        covered = self.later[:count]
        self.data, self.later = data, self.later[count:]
        self._events += sum(turn.head_seq for turn in covered)
        stored = {"release": _release(), "through": covered[-1].id, "events": self._events, "data": data}
        self._blobs.keep(self._label, codec.encode(stored))

    def _read(self) -> Any:
        with suppress(Tampered):  # The journals say the same, and are checked as they are read.
            if found := self._blobs.kept(self._label):
                stored = codec.decode(found, self._blobs.get)
                return stored if stored["release"] == _release() else None
        return None


@cache
def _release() -> str:
    """Return the versions of Sayso and of Unicode. Another of either may make something else of the same turns."""
    return f"{version('sayso')} {unidata_version}"
