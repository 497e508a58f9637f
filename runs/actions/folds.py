"""Keeps the latest threads' histories between requests, so that a long one costs no more than a short one."""

import threading

from runs.engine.writer import Writer
from runs.history import History
from runs.journal import Journal
from runs.models import Run
from runs.steps import Step

_KEPT = 64
_folds: dict[str, tuple[Run, History, int]] = {}
_lock = threading.Lock()


class ThreadWriter(Writer):
    def __init__(self, journal: Journal, history: History, settled: int = 0) -> None:
        super().__init__(journal, history)
        self.settled = settled
        """So many steps from the start are known to have ended. A thread never takes such a step up again."""

    @property
    def open_steps(self) -> list[Step]:
        steps = self.history.steps
        while self.settled < len(steps) and steps[self.settled].settled:
            self.settled += 1
        return [step for step in steps[self.settled :] if not step.settled]


def take(journal: Journal) -> ThreadWriter:
    """The caller alone has it, and it is forgotten unless the caller's transaction commits and `keep` follows."""
    with _lock:
        kept = _folds.pop(journal.run.id, None)
    if kept is None or kept[0].head_seq > journal.run.head_seq or journal.run.erased_at:
        return ThreadWriter(journal, History(journal.read()))
    seen, history, settled = kept
    if bytes(seen.head_hash) != bytes(journal.run.head_hash):
        for record in journal.read(since=seen):
            history.apply(record)
    return ThreadWriter(journal, history, settled)


def keep(writer: ThreadWriter) -> None:
    with _lock:
        _folds[writer.run.id] = (writer.run, writer.history, writer.settled)
        if len(_folds) > _KEPT:
            del _folds[next(iter(_folds))]
