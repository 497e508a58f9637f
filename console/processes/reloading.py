"""Runs `sayso serve --reload`.

A supervisor keeps the port and watches the user's files. It starts a child process for each version of them, and
retires the one before only once the new one is ready, so an edit that does not load interrupts nothing. A child
reports the files that it has imported over a pipe, and stops when the supervisor closes that pipe.
"""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.util import cache_from_source
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from types import ModuleType
from typing import NoReturn, Self

from console import environment
from runs.engine.loading import library_folders
from sayso.exceptions import Invalid

_DESCRIPTORS = "_SAYSO_RELOAD"
_READY, _BROKEN = "ready", "broken"
"""What a child can send, besides a set of files."""
_POLL_SECONDS = 0.1
_REPORT_SECONDS = 1


class Supervisor:
    def __init__(self, listener: socket.socket, sources: Sequence[str], note: Callable[[str], None]) -> None:
        self._listener, self._note, self._watcher = listener, note, FileWatcher()
        named = [Path(source).expanduser().resolve() for source in sources]
        self._watcher.files.update(named)
        self._folders = {file.parent for file in named}
        self._children: list[Child] = []
        self._starting: Child | None = None
        self._serving: Child | None = None
        self._is_broken = False
        self._signals = 0

    def run(self) -> NoReturn:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._on_signal)
        self._start_child()
        try:
            while not self._signals and self._check_children():
                if self._is_broken:  # The remedy may be a file that does not exist yet.
                    self._watcher.files.update(file for folder in self._folders for file in folder.glob("[!.]*.py"))
                if (edited := self._watcher.poll()) and not self._signals:
                    self._note(f"Reloading, since {', '.join(file.name for file in edited)} changed.")
                    _remove_bytecode(edited)
                    self._start_child()
        finally:
            self._stop()
        sys.exit(0 if self._signals else 1)

    def _on_signal(self, number: int, frame: object) -> None:
        self._signals += 1

    def _start_child(self) -> None:
        if self._starting:
            self._starting.retire()
        self._starting, self._is_broken = Child(self._listener), False
        self._children.append(self._starting)

    def _check_children(self) -> bool:
        """Hand over to a child that has become ready. Return whether there is anything left to wait for."""
        self._children = [child for child in self._children if child.process.poll() is None]
        for child in (self._serving, self._starting):
            if child:
                self._watcher.files.update(child.read_reports())
        if self._starting and self._starting.state == _READY:
            if self._serving:
                self._serving.retire()
            self._serving, self._starting = self._starting, None
        elif self._starting and self._starting not in self._children:
            if self._starting.state != _BROKEN and not self._serving:  # No edit would mend it, and it has said why.
                return False
            self._starting, self._is_broken = None, True
            serves = "The last version that loaded is still serving." if self._serving else "Nothing is served yet."
            self._note(f"{serves} Waiting for an edit; Ctrl-C stops.")
        if self._serving and self._serving not in self._children:
            self._note(f"The server has ended, with status {self._serving.process.returncode}.")
            return False
        return True

    def _stop(self) -> None:
        self._listener.close()
        for child in self._children:
            child.retire()
        if self._signals:
            self._note("Stopping. Signal again to stop at once.")
        while self._signals < 2 and any(child.process.poll() is None for child in self._children):
            time.sleep(_POLL_SECONDS)
        for child in self._children:
            child.process.kill()
            child.process.wait()


class FileWatcher:
    """Has watchfiles watch a set of files that grows, through their folders, since an editor may replace a file."""

    def __init__(self) -> None:
        self.files: set[Path] = set()
        self._watched: set[Path] = set()
        self._events: Iterator[set[Path]] = _watch(set())
        self._reloaded_at, self._had_edits = time.time(), False

    def poll(self) -> list[Path]:
        """Wait a moment, and return the files that have changed since the last call."""
        targets = {file: file.resolve() for file in self.files}
        watchable = {file for file, target in targets.items() if target.parent.is_dir()}
        added, streams = watchable - self._watched, [self._events]
        if watchable != self._watched or self._had_edits:  # An edit may have replaced a whole folder.
            self._watched = watchable
            self._events = _watch({targets[file].parent for file in watchable})
            streams.insert(0, self._events)  # It starts when it is first read, so the old one is read once more.
        changed = {file for stream in streams for file in next(stream)}
        # A file that was written after the last reload began, and before it was watched, may have been read too early.
        edited = {file for file in added if _was_written_since(file, self._reloaded_at)}
        edited |= {file for file, target in targets.items() if target in changed}
        self._had_edits = bool(edited)
        if edited:
            self._reloaded_at = time.time()
        return sorted(edited)


def _watch(folders: set[Path]) -> Iterator[set[Path]]:
    """Yield the files that have changed directly inside the folders, every `_POLL_SECONDS` or so, for ever."""
    import watchfiles

    wait = round(_POLL_SECONDS * 1000)
    for changes in watchfiles.watch(
        *folders, recursive=False, watch_filter=None, debounce=wait, rust_timeout=wait, yield_on_timeout=True
    ):
        yield {Path(name) for _, name in changes}


def _was_written_since(file: Path, moment: float) -> bool:
    with suppress(OSError):
        return moment <= file.stat().st_ctime <= time.time()
    return False


def _remove_bytecode(files: Iterable[Path]) -> None:
    """Delete the files' bytecode, which Python would trust after an edit of the same size in the same second."""
    for file in files:
        with suppress(OSError):
            Path(cache_from_source(str(file))).unlink()


class Child:
    """A serving process, as the supervisor sees it."""

    def __init__(self, listener: socket.socket) -> None:
        self._pipe, theirs = Pipe()
        self.state = ""
        with theirs:
            passed = (listener.fileno(), theirs.fileno())
            self.process = subprocess.Popen(
                [sys.executable, *sys.argv],
                env=os.environ | environment.withheld | {_DESCRIPTORS: " ".join(map(str, passed))},
                pass_fds=passed,
                start_new_session=True,  # Ctrl-C reaches only the supervisor, and not a tool's own subprocesses.
            )

    def read_reports(self) -> set[Path]:
        """Update `state` from what the child has sent, and return the files that it has named."""
        files: set[Path] = set()
        try:
            while self._pipe.poll():
                if isinstance(message := self._pipe.recv(), str):
                    self.state = message
                else:
                    files.update(map(Path, message))
        except (EOFError, OSError):
            self.retire()
        return files

    def retire(self) -> None:
        """Have it finish the calls under way and end. Unlike a signal, this can be repeated without hurrying it."""
        self._pipe.close()


class Parent:
    """The supervisor, as a serving process sees it."""

    def __init__(self, listener: int, pipe: int) -> None:
        for descriptor in (listener, pipe):
            os.set_inheritable(descriptor, False)  # A tool's subprocess must not keep the port.
        self.listener, self._pipe = socket.socket(fileno=listener), Connection(pipe)
        self.gone = threading.Event()
        """Set when the parent has no more use for this process, or has died."""
        self._sending, self._has_loaded = threading.Lock(), False
        threading.Thread(target=self._report_until_closed, name="sayso-reload", daemon=True).start()

    @classmethod
    def of_this_process(cls) -> Self | None:
        given = os.environ.pop(_DESCRIPTORS, "")
        return cls(*map(int, given.split())) if given else None

    @contextmanager
    def loading(self) -> Iterator[None]:
        """Wrap the import of the user's code. If it fails, report which files an edit could mend."""
        try:
            yield
        except Invalid as error:
            self._send(imported_files() | files_behind(error))
            self._send(_BROKEN)
            raise
        self._has_loaded = True

    def take_over(self) -> None:
        """Report that this process is ready, so that the one before it is retired."""
        self._send(imported_files())
        self._send(_READY)

    def _report_until_closed(self) -> None:
        with suppress(OSError):
            while not self._pipe.poll(_REPORT_SECONDS):  # The parent never writes, so only its end is read.
                self._send(imported_files())  # A tool may import more when it is called.
        if not self._has_loaded:  # Nothing is under way, and the import may never end.
            os._exit(0)
        self.gone.set()

    def _send(self, message: set[str] | str) -> None:
        with self._sending, suppress(OSError):
            self._pipe.send(message)


def imported_files() -> set[str]:
    """Return the user's own files that this process has imported."""
    modules = [each for each in sys.modules.copy().values() if issubclass(type(each), ModuleType)]
    # A lazy module would answer `getattr` by importing more.
    return _users_files(object.__getattribute__(module, "__dict__").get("__file__") for module in modules)


def files_behind(error: BaseException | None) -> set[str]:
    """Return the user's own files that an exception names. Nothing else remembers a module that failed to import."""
    names: list[object] = []
    while error is not None:
        names += [frame.filename for frame in traceback.extract_tb(error.__traceback__)]
        names += [error.filename] if isinstance(error, SyntaxError) else []
        names += [error.path] if isinstance(error, ImportError) else []
        error = error.__context__
    return _users_files(names)


def _users_files(names: Iterable[object]) -> set[str]:
    others = library_folders()
    return {name for name in names if isinstance(name, str) and name.endswith(".py") and not name.startswith(others)}
