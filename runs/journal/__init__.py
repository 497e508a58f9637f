"""A run's append-only journal: its checkpoint, its timeline and its audit trail."""

from runs.journal.events import Change, Entry, Record, Type
from runs.journal.journal import Erased, Journal, Stale, locked, read_records

__all__ = ["Change", "Entry", "Erased", "Journal", "Record", "Stale", "Type", "locked", "read_records"]
