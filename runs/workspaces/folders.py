"""The folder in which a run's tools work: saving it as a snapshot, and making it match one."""

import errno
import os
import stat
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from pathlib import Path

from runs.workspaces.scanning import Index, Scan, opened, read_file, stamp_of
from runs.workspaces.snapshots import (
    BATCH_BYTES,
    BATCH_FILES,
    Node,
    Snapshot,
    Snapshots,
    Tree,
    WorkspaceError,
    difference,
    quoted,
)
from sayso import Workspace

_NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL
_MOST_PASSES = 10_000
"""A stray process could fill a folder for as long as it is being emptied."""


class Folder:
    """A working copy of a snapshot. Only whoever has borrowed it from the cache may use it."""

    def __init__(self, path: Path, conversation: str, workspace: Workspace) -> None:
        self.path, self.conversation, self.workspace = path, conversation, workspace
        self.snapshot = Snapshot()
        """What it was last saved as or restored to."""
        self.is_clean = True
        """No code of the user's has had it since then."""
        self.used_at = time.monotonic()
        self._index: Index = {}

    def scan(self, keep: Callable[[str, bytes], None] | None = None) -> Scan:
        """Return what it holds now. Raises `WorkspaceError` if that is past a limit, or cannot be read."""
        return Scan(self.workspace, self.snapshot.tree, self._index, self._now(), keep).of_workspace(self.path)

    def save(self) -> Snapshot:
        """Store what has changed, and return the snapshot of what it holds now."""
        measuring = Scan(self.workspace, self.snapshot.tree, {}, 0, only_measures=True)
        upload = _Upload(self.conversation, self.snapshot, partial(measuring.of_workspace, self.path))
        scan = self.scan(upload.add)
        self.snapshot, self._index, self.is_clean = upload.finish(scan.tree), scan.index, True
        return self.snapshot

    def restore(self, snapshot_id: str) -> None:
        """Make it match a snapshot, touching only what differs. Ignored files stay unless they are in the way."""
        if self.is_clean and self.snapshot.id == snapshot_id:
            return
        store = Snapshots(self.conversation)
        wanted = self.snapshot if self.snapshot.id == snapshot_id else store.get(snapshot_id)
        scan = self.scan()
        delta, written = difference(scan.tree, wanted.tree), Index()
        files = defaultdict[str, list[tuple[str, Node]]](list)
        for path in sorted(delta):  # A folder comes before what is in it.
            if not (node := delta[path]) and _is_gone_with_its_folder(path, wanted.tree):
                continue
            if node and node.kind == "file":
                files[node.content].append((path, node))
            else:
                self._place(path, node)
        for batch in store.contents(same[0][1] for same in files.values()):
            for sha256, data in batch.items():
                written |= {path: (stamp_of(self._write(path, node, data)), node) for path, node in files[sha256]}
        now = self._now()
        self._index = {path: known for path, known in scan.index.items() if path not in delta}
        self._index |= {path: known for path, known in written.items() if known[0][0] < now}
        self.snapshot, self.is_clean = wanted, True

    def read(self, path: str) -> bytes:
        """Return what one of its files holds now."""
        with self._folder_of(path, write=False) as (folder, name):
            return read_file(name, folder, unlock=True)

    def _place(self, path: str, node: Node | None) -> None:
        """Make a path a folder, a link or nothing."""
        with self._folder_of(path, write=True) as (folder, name):
            if node and node.kind == "folder":
                if not _is_folder(name, folder):
                    remove(name, folder)
                    os.mkdir(name, 0o700, dir_fd=folder)
                with opened(name, folder, is_folder=True, unlock=True) as made:
                    inner = os.dup(made)
                os.fchmod(inner, node.mode)  # Only now, since `opened` puts back the mode that it found.
                os.close(inner)
                return
            remove(name, folder)
            if node:
                os.symlink(node.content, name, dir_fd=folder)

    def _write(self, path: str, node: Node, data: bytes) -> os.stat_result:
        """Make a path a new file. Writing to the old one could reach outside, through a link of either kind."""
        with self._folder_of(path, write=True) as (folder, name):
            remove(name, folder)
            with os.fdopen(os.open(name, _NEW_FILE, 0o600, dir_fd=folder), "wb") as file:
                file.write(data)
                file.flush()
                os.fchmod(file.fileno(), node.mode)
                return os.fstat(file.fileno())

    @contextmanager
    def _folder_of(self, path: str, *, write: bool) -> Iterator[tuple[int, str]]:
        """Yield the descriptor of the folder that a path is in, reached through no link, and the path's last part."""
        *above, name = parts = path.split("/")
        try:
            if {"", ".", ".."} & set(parts):
                raise OSError(errno.EINVAL, "It leads outside the workspace")
            with ExitStack() as stack:
                folder = None
                for each in (str(self.path), *above):
                    folder = stack.enter_context(opened(each, folder, is_folder=True, unlock=True, write=write))
                assert folder is not None
                yield folder, name
        except OSError as error:
            raise WorkspaceError(
                f"{quoted(path)} cannot be {'written' if write else 'read'}: {error.strerror}."
            ) from None

    def _now(self) -> int:
        """Return the time by the file system's own clock, which may tick far more coarsely than Python's."""
        try:
            os.utime(self.path.parent)
            return self.path.parent.stat().st_ctime_ns
        except OSError as error:
            raise WorkspaceError(f"The folder itself cannot be read: {error.strerror}.") from None


def import_source(conversation: str, workspace: Workspace, without: Collection[Path]) -> Snapshot:
    """Store a workspace's `source` as a conversation's first snapshot, leaving out the folders in `without`."""
    if workspace.source is None:
        return Snapshot()
    measuring = Scan(workspace, {}, {}, 0, only_measures=True)
    upload = _Upload(conversation, Snapshot(), partial(measuring.of_source, workspace.source, without))
    return upload.finish(Scan(workspace, {}, {}, 0, upload.add).of_source(workspace.source, without).tree)


class _Upload:
    """Stores the contents that a scan reads, a batch to a transaction, and then the snapshot.

    They commit ahead of the event that names the snapshot. If that never follows, they go with their conversation.
    `check_limits` is called before the first batch, so that a folder that is past a limit stores nothing.
    """

    def __init__(self, conversation: str, base: Snapshot, check_limits: Callable[[], object]) -> None:
        self._store, self._base = Snapshots(conversation), base
        self._batch: dict[str, bytes] = {}
        self._weight = 0
        self._check_limits = cache(check_limits)

    def add(self, sha256: str, data: bytes) -> None:
        self._batch[sha256] = data
        self._weight += len(data)
        if self._weight >= BATCH_BYTES or len(self._batch) >= BATCH_FILES:
            self._check_limits()
            with self._store.blobs.storing():
                self._store.blobs.put_all(self._batch)
            self._batch, self._weight = {}, 0

    def finish(self, tree: Tree) -> Snapshot:
        if tree == self._base.tree:
            return self._base
        with self._store.blobs.storing():
            self._store.blobs.put_all(self._batch)
            return self._store.put(self._base, tree)


def remove(name: str, parent: int | None = None) -> None:
    """Remove a file, a link or a whole folder, whatever its modes are, and follow no link."""
    with suppress(FileNotFoundError):
        if not _is_folder(name, parent):
            return os.unlink(name, dir_fd=parent)
        with opened(name, parent, is_folder=True, unlock=True, write=True) as top:
            _empty(top)
        os.rmdir(name, dir_fd=parent)
    return None


def _empty(top: int) -> None:
    """Empty a folder. Inner folders are moved up into it first, since they may be nested too deep to recurse."""
    for _ in range(_MOST_PASSES):
        if not (names := os.listdir(top)):
            return
        for name in names:
            if not _is_folder(name, top):
                os.unlink(name, dir_fd=top)
                continue
            with opened(name, top, is_folder=True, unlock=True, write=True) as folder:
                for inner in os.listdir(folder):  # noqa: PTH208
                    if not _is_folder(inner, folder):
                        os.unlink(inner, dir_fd=folder)
                        continue
                    with opened(inner, folder, is_folder=True, unlock=True, write=True):
                        os.rename(inner, f"removed-{os.urandom(8).hex()}", src_dir_fd=folder, dst_dir_fd=top)
            os.rmdir(name, dir_fd=top)


def _is_folder(name: str, parent: int | None) -> bool:
    try:
        return stat.S_ISDIR(os.stat(name, dir_fd=parent, follow_symlinks=False).st_mode)
    except FileNotFoundError:
        return False


def _is_gone_with_its_folder(path: str, wanted: Tree) -> bool:
    above = path.rpartition("/")[0]
    return bool(above) and (above not in wanted or wanted[above].kind != "folder")
