"""Keeps the latest threads' histories between requests, so that a long one is not read again at every action."""

import threading

from runs.history import History
from runs.journal import Journal
from runs.models import Run

_KEPT = 64
_folds: dict[str, tuple[Run, History]] = {}
_lock = threading.Lock()


def take(journal: Journal) -> History:
    """The caller alone has it, and it is forgotten unless the caller's transaction commits and `keep` follows."""
    with _lock:
        kept = _folds.pop(journal.run.id, None)
    if kept is None or kept[0].head_seq > journal.run.head_seq or journal.run.erased_at:
        return History(journal.read())
    seen, history = kept
    for record in journal.read(since=seen) if bytes(seen.head_hash) != bytes(journal.run.head_hash) else []:
        history.apply(record)
    return history


def keep(run: Run, history: History) -> None:
    with _lock:
        _folds[run.id] = (run, history)
        if len(_folds) > _KEPT:
            del _folds[next(iter(_folds))]
