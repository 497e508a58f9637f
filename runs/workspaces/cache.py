"""A worker's folders. They hold files in clear and can always be made again, so they are private and short-lived.

Each worker has a temporary directory of its own, so one that has lost a run never shares a folder with the one that
has it now. It holds a lock on that directory, which dies with it and so tells the others what they may remove.
"""

import fcntl
import logging
import os
import secrets
import tempfile
import threading
import time
import weakref
from contextlib import suppress
from pathlib import Path

from runs.models import Run
from runs.states import ENDED
from runs.workspaces.folders import Folder, remove
from runs.workspaces.scanning import FOLDER
from runs.workspaces.snapshots import WorkspaceError
from sayso import Workspace

log = logging.getLogger(__name__)

IDLE_SECONDS = 900
MAX_IDLE_FOLDERS = 64
SWEEP_SECONDS = 2
_PREFIX = "sayso-workspaces-"
_LOCKED = "locked"
"""The file that a worker puts in its directory once it holds the lock."""


class FolderCache:
    """Lends out each run's folder to one user at a time, and removes the folders that are no longer needed."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._root: Path | None = None
        self._idle: dict[str, Folder] = {}
        """By run, the least recently used first."""
        self._in_use: dict[str, str] = {}
        """The run of each folder that is idle or lent out, by the folder's name."""
        self._swept_others_at = -float("inf")

    def borrow(self, run: Run, snapshot_id: str, workspace: Workspace) -> Folder:
        """Return a folder that matches a snapshot. Pass it to `give_back` or `discard` afterwards."""
        with self._lock:
            folder = self._idle.pop(run.id, None)
        if folder:
            with suppress(WorkspaceError):  # A new folder has nothing in the way.
                return self._restored(folder, snapshot_id, workspace)
        return self._restored(Folder(self._new_path(run), run.conversation, workspace), snapshot_id, workspace)

    def give_back(self, run_id: str, folder: Folder) -> None:
        """Keep a folder for the run's next step."""
        folder.used_at = time.monotonic()
        with self._lock:
            kept = self._idle.setdefault(run_id, folder)
        if kept is not folder:
            self.discard(folder)

    def discard(self, folder: Folder) -> None:
        """Remove a folder. Its path is never used again, so whatever still writes to it does no harm."""
        with self._lock:
            self._in_use.pop(folder.path.name, None)
        _try_to_remove(folder.path)

    def release(self, run: Run) -> None:
        """Note that the worker has let go of a run. If that has ended, its folder is removed."""
        if folder := self._idle.get(run.id):
            folder.is_clean = False  # Nobody knows what will happen to it in the meantime.
            if run.ended:
                self._evict(run.id)

    def sweep(self) -> None:
        """Remove the folders of runs that have ended or lain idle, and whatever stray code or dead workers left."""
        if time.monotonic() - self._swept_others_at > 10 * SWEEP_SECONDS:
            self._swept_others_at = time.monotonic()
            _remove_orphans()
        with self._lock:
            if (root := self._root) is None or not root.exists():
                return
            idle, in_use, found = dict(self._idle), dict(self._in_use), {path.name for path in root.iterdir()}
        for name in found - in_use.keys() - {_LOCKED}:
            _try_to_remove(root / name)
        stale = [run_id for run_id, folder in idle.items() if time.monotonic() - folder.used_at > IDLE_SECONDS]
        for run_id in (*stale, *list(idle)[:-MAX_IDLE_FOLDERS]):
            self._evict(run_id)
        states = dict(Run.objects.filter(id__in=set(in_use.values()), erased_at=None).values_list("id", "state"))
        for name, run_id in in_use.items():
            if run_id not in states or states[run_id] in ENDED:
                self._evict(run_id)
            if run_id not in states:  # An erasure does not wait for a call that never ends.
                _try_to_remove(root / name)

    def close(self) -> None:
        """Remove every folder, as the worker stops."""
        with self._lock:
            root, self._root, self._idle = self._root, None, {}
        if root:
            _try_to_remove(root)

    def _evict(self, run_id: str) -> None:
        with self._lock:
            folder = self._idle.pop(run_id, None)
        if folder:
            self.discard(folder)

    def _restored(self, folder: Folder, snapshot_id: str, workspace: Workspace) -> Folder:
        try:
            folder.workspace = workspace
            folder.restore(snapshot_id)
        except BaseException:
            self.discard(folder)
            raise
        return folder

    def _new_path(self, run: Run) -> Path:
        name = f"{run.id}-{secrets.token_hex(4)}"
        try:
            with self._lock:
                if self._root is None or not (self._root / _LOCKED).exists():
                    self._root = self._new_root()
                (path := self._root / name).mkdir(0o700)
                self._in_use[name] = run.id
        except OSError as error:
            raise WorkspaceError(f"No folder can be made in {tempfile.gettempdir()}: {error.strerror}.") from None
        return path

    def _new_root(self) -> Path:
        root = Path(tempfile.mkdtemp(prefix=_PREFIX)).resolve()
        lock = os.open(root, FOLDER)
        fcntl.flock(lock, fcntl.LOCK_EX)
        (root / _LOCKED).touch()
        weakref.finalize(self, _remove_own, root, lock, os.getpid())
        return root


def all_directories() -> list[Path]:
    """Return the directories of all the workers on this host, alive or dead."""
    return list(Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"))


def _remove_own(root: Path, lock: int, owner: int) -> None:
    if os.getpid() == owner:  # A process that a tool has forked runs this too as it exits.
        _try_to_remove(root)
        os.close(lock)


def _remove_orphans() -> None:
    for root in all_directories():
        with suppress(OSError):  # Its worker is alive, or is another user's.
            lock = os.open(root, FOLDER)
            try:
                if os.fstat(lock).st_uid == os.getuid() and (root / _LOCKED).exists():
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    for name in {path.name for path in root.iterdir()} - {_LOCKED}:  # Last, so that this is retried.
                        remove(name, lock)
                    remove(str(root))
            finally:
                os.close(lock)


def _try_to_remove(path: Path) -> None:
    try:
        remove(str(path))
    except OSError as error:
        log.warning("The folder %s cannot be removed yet: %s.", path, error.strerror)
