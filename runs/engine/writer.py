"""Appends to one run's journal, and keeps the fold over it up to date."""

from typing import Any

from runs.engine.breakers import Breakers
from runs.hiding.masking import secret_values
from runs.history import History
from runs.journal import Change, Entry, Journal, Type
from runs.models import Run
from sayso import Tool


class Writer:
    """A worker writes under a `Lease`. An outside agent's request writes under the lock on its run's row."""

    def __init__(self, journal: Journal, history: History, breakers: Breakers | None = None) -> None:
        self.journal, self.history = journal, history
        self.breakers = breakers or Breakers()
        self._secrets: dict[str, set[str]] = {"names": set(), "values": set()}

    @property
    def run(self) -> Run:
        return self.journal.run

    def hide(self, tool: Tool | None, args: Any) -> None:
        """Note a call's secrets. They are recorded with the next append, so no event ever holds one unmasked."""
        if tool and tool.secret:
            self._secrets["names"] |= set(tool.secret)
            self._secrets["values"] |= secret_values(tool.secret, args)

    def commit(self, change: Change | Entry) -> None:
        """Append what follows from the state and the rules as they were just read. Raises `Stale` if they moved."""
        self._append(self._masked(change), self.journal.authority)

    def _masked(self, change: Change | Entry) -> Change:
        if not self._secrets["names"]:
            return Change.of(change)
        new = {kind: sorted(found - self.history.secrets[kind]) for kind, found in self._secrets.items()}
        return Change.of(Entry(Type.MASKED, new)) + change if any(new.values()) else Change.of(change)

    def _append(self, change: Change | Entry, authority: bytes | None) -> None:
        for record in self.journal.append(change, authority=authority):
            self.history.apply(record)
