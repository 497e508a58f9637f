"""The serving process's side: it reports its files and when it is ready, and stops when its parent hangs up."""

import os
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from typing import Self

from console.processes.reloading.watching import files_behind, imported_files
from sayso.exceptions import Invalid

DESCRIPTORS = "_SAYSO_RELOAD"
READY, BROKEN = "ready", "broken"
"""The messages, besides sets of files."""
_REPORT_SECONDS = 1


class Parent:
    def __init__(self, listener: int, line: int) -> None:
        for descriptor in (listener, line):
            os.set_inheritable(descriptor, False)  # A tool's subprocess must not keep the port.
        self.listener, self._line = socket.socket(fileno=listener), Connection(line)
        self.gone = threading.Event()
        """Set when the parent has no more use for this process, or has died."""
        self._sending, self._has_loaded = threading.Lock(), False
        threading.Thread(target=self._follow, name="sayso-reload", daemon=True).start()

    @classmethod
    def of_this_process(cls) -> Self | None:
        given = os.environ.pop(DESCRIPTORS, "")
        return cls(*map(int, given.split())) if given else None

    @contextmanager
    def loading(self) -> Iterator[None]:
        try:
            yield
        except Invalid as error:
            self._send(imported_files() | files_behind(error))
            self._send(BROKEN)
            raise
        self._has_loaded = True

    def take_over(self) -> None:
        self._send(imported_files())
        self._send(READY)

    def _follow(self) -> None:
        with suppress(OSError):
            while not self._line.poll(_REPORT_SECONDS):  # The parent never writes, so only its end is read.
                self._send(imported_files())  # A tool may import more when it is called.
        if not self._has_loaded:  # Nothing is under way, and the import may never end.
            os._exit(0)
        self.gone.set()

    def _send(self, message: set[str] | str) -> None:
        with self._sending, suppress(OSError):
            self._line.send(message)
