"""Starts a child for each version of the user's code, and retires the one before it once the new one is ready."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from multiprocessing import Pipe
from pathlib import Path
from typing import NoReturn

from console import environment
from console.processes.reloading.child import BROKEN, DESCRIPTORS, READY
from console.processes.reloading.watching import Watch

_LOOK_SECONDS = 0.1


class Child:
    def __init__(self, listener: socket.socket) -> None:
        self._line, theirs = Pipe()
        self.state = ""
        with theirs:
            passed = (listener.fileno(), theirs.fileno())
            self.process = subprocess.Popen(
                [sys.executable, *sys.argv],
                env=os.environ | environment.withheld | {DESCRIPTORS: " ".join(map(str, passed))},
                pass_fds=passed,
                start_new_session=True,  # Ctrl-C reaches only the supervisor, and not a tool's own subprocesses.
            )

    def hear(self, watch: Watch) -> None:
        try:
            while self._line.poll():
                if isinstance(message := self._line.recv(), str):
                    self.state = message
                else:
                    watch.add(map(Path, message))
        except (EOFError, OSError):
            self.retire()

    def retire(self) -> None:
        """It finishes the calls under way first. Unlike a signal, this can be repeated without hurrying it."""
        self._line.close()


class Supervisor:
    def __init__(self, listener: socket.socket, sources: Sequence[str], note: Callable[[str], None]) -> None:
        self._listener, self._note, self._watch = listener, note, Watch()
        named = [Path(source).expanduser().resolve() for source in sources]
        self._watch.add(named)
        self._folders = {file.parent for file in named}
        self._children: list[Child] = []
        self._coming: Child | None = None
        self._serving: Child | None = None
        self._is_broken = False
        self._signals = 0

    def run(self) -> NoReturn:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._on_signal)
        self._start()
        try:
            while not self._signals and self._look():
                time.sleep(_LOOK_SECONDS)
        finally:
            self._stop()
        sys.exit(0 if self._signals else 1)

    def _on_signal(self, number: int, frame: object) -> None:
        self._signals += 1

    def _start(self) -> None:
        if self._coming:
            self._coming.retire()
        self._coming, self._is_broken = Child(self._listener), False
        self._children.append(self._coming)

    def _look(self) -> bool:
        """Whether there is anything left to wait for."""
        self._children = [child for child in self._children if child.process.poll() is None]
        for child in (self._serving, self._coming):
            if child:
                child.hear(self._watch)
        if self._coming and self._coming.state == READY:
            if self._serving:
                self._serving.retire()
            self._serving, self._coming = self._coming, None
        elif self._coming and self._coming not in self._children:
            if self._coming.state != BROKEN and not self._serving:  # No edit would mend it, and it has said why.
                return False
            self._coming, self._is_broken = None, True
            serves = "The last version that loaded is still serving." if self._serving else "Nothing is served yet."
            self._note(f"{serves} Waiting for an edit; Ctrl-C stops.")
        if self._serving and self._serving not in self._children:
            self._note(f"The server has ended, with status {self._serving.process.returncode}.")
            return False
        if self._is_broken:  # The remedy may be a file that does not exist yet.
            self._watch.add(file for folder in self._folders for file in folder.glob("[!.]*.py"))
        if edited := self._watch.edited():
            self._note(f"Reloading, since {', '.join(file.name for file in edited)} changed.")
            self._start()
        return True

    def _stop(self) -> None:
        self._listener.close()
        for child in self._children:
            child.retire()
        if self._signals:
            self._note("Stopping. Signal again to stop at once.")
        while self._signals < 2 and any(child.process.poll() is None for child in self._children):
            time.sleep(_LOOK_SECONDS)
        for child in self._children:
            child.process.kill()
            child.process.wait()
