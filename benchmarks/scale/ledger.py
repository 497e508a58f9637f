"""The tools' own account of their calls, and a gate that holds them back. Both are files in the workers' folder."""

import os
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from tests.support.services import wait_for

LEDGER, GATE = "ledger", "gate"


class Call(NamedTuple):
    tag: str
    run: str
    number: int
    worker: int
    at: float
    processor: float
    """The processor time that its worker had used by then."""


class Ledger:
    def __init__(self, folder):
        self._file, self._gate = Path(folder, LEDGER), Path(folder, GATE)
        self._file.touch()
        self._read, self._calls = 0, {}

    def calls(self, tag):
        with self._file.open("rb") as file:
            file.seek(self._read)
            text = file.read()
        whole = text[: text.rfind(b"\n") + 1]
        self._read += len(whole)
        for name, run, number, worker, at, processor in map(str.split, whole.decode().splitlines()):
            call = Call(name, run, int(number), int(worker), float(at), float(processor))
            self._calls.setdefault(name, []).append(call)
        return self._calls.get(tag, [])

    def await_calls(self, tag, count):
        wait_for(lambda: len(self.calls(tag)) >= count, f"{count:,} calls of {tag}", timeout=600)
        return list(self.calls(tag))

    def repeats(self, tag):
        calls = self.calls(tag)
        return len(calls) - len({(call.run, call.number) for call in calls})

    @contextmanager
    def gate_closed(self):
        """No call begins meanwhile, so that a backlog can be queued in full."""
        self._gate.touch()
        try:
            yield
        finally:
            self._gate.unlink()


def enter(tag, run, number):
    """What a tool does first."""
    while Path(GATE).exists():
        time.sleep(0.05)
    with Path(LEDGER).open("a") as file:
        file.write(f"{tag} {run} {number} {os.getpid()} {time.time()} {time.process_time()}\n")
