"""A run's append-only journal: its checkpoint, its timeline and its audit trail."""

from runs.journal.events import Type
from runs.journal.journal import Erased, Journal, Stale, locked, read_records
from runs.journal.records import Change, Entry, Record

__all__ = ["Change", "Entry", "Erased", "Journal", "Record", "Stale", "Type", "locked", "read_records"]
