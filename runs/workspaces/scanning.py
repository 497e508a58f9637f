"""Reads a folder into a tree, hashing only the files that may have changed.

Everything is opened relative to its folder's descriptor and without following links. So no link leads a scan outside,
even one that a stray process puts in place meanwhile.
"""

import errno
import hashlib
import os
import stat
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from operator import attrgetter
from pathlib import Path

from runs.workspaces.snapshots import Node, Tree, WorkspaceError, check_size, quoted
from sayso import Workspace
from sayso import workspaces as limits

FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_FILE = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK  # It must not wait if the file has just become a FIFO.
PERMISSIONS = 0o777
"""The bits of a mode that are kept. A restore never makes a set-user-id program."""

Stamp = tuple[int, int, int, int, int]
Index = dict[str, tuple[Stamp, Node]]
"""What each file held when it had a certain stamp."""

stamp_of: Callable[[os.stat_result], Stamp] = attrgetter("st_ctime_ns", "st_mtime_ns", "st_size", "st_ino", "st_mode")
"""Returns what changes whenever a file does. A program can set a file's mtime back, but not its ctime."""


class Scan:
    """One pass over a folder, which fills `tree` and a new `index`.

    `tracked` paths are kept even if `workspace` ignores them. `keep` is given each content that had to be read. `now`
    is the file system's time as the scan begins: a file that was written in that same tick could be written again
    without getting a new stamp, so it stays out of the index, and is read again next time. A scan that
    `only_measures` checks the limits and reads no file.
    """

    def __init__(
        self,
        workspace: Workspace,
        tracked: Tree,
        known: Index,
        now: int,
        keep: Callable[[str, bytes], None] | None = None,
        *,
        only_measures: bool = False,
    ) -> None:
        self._workspace, self._tracked, self._known, self._now, self._keep = workspace, tracked, known, now, keep
        self._only_measures, self._is_own = only_measures, True
        self._left_out: Collection[tuple[int, int]] = ()
        self._total = 0
        self.tree: dict[str, Node] = {}
        self.index: Index = {}

    def of_workspace(self, root: Path) -> "Scan":
        """Scan a folder of Sayso's own, including whatever a tool has made unreadable there."""
        self._enter(str(root), None, "", 0)
        return self

    def of_source(self, root: Path, without: Collection[Path]) -> "Scan":
        """Scan someone else's folder, in which nothing may be changed, and leave out the folders in `without`."""
        self._is_own = False
        self._left_out = {(found.st_dev, found.st_ino) for each in without if each.exists() and (found := each.stat())}
        self._enter(str(root.resolve()), None, "", 0)
        return self

    def _enter(self, name: str, parent: int | None, prefix: str, depth: int) -> None:
        path = prefix[:-1] or "."
        if depth > limits.MAX_DEPTH:
            raise WorkspaceError(
                f"Folders may be nested at most {limits.MAX_DEPTH} deep, and {quoted(path)} is deeper."
            )
        try:
            with opened(name, parent, is_folder=True, unlock=self._is_own) as folder, os.scandir(folder) as entries:
                for entry in entries:
                    path = prefix + entry.name
                    try:
                        found, known = entry.stat(follow_symlinks=False), self._known.get(path)
                        if known and known[0] == stamp_of(found):  # Nearly every file, at every step.
                            self.tree[path], self.index[path] = known[1], known
                            self._total += found.st_size
                        else:
                            self._add(entry.name, found, folder, path, depth)
                    except FileNotFoundError:  # It was removed after the folder had been listed.
                        self.tree.pop(path, None)
            check_size(len(self.tree), self._total)
        except OSError as error:
            if isinstance(error, FileNotFoundError) and parent is not None:
                raise
            what = "The folder itself" if path == "." else quoted(path)
            raise WorkspaceError(f"{what} cannot be read: {error.strerror}.") from None

    def _add(self, name: str, found: os.stat_result, folder: int, path: str, depth: int) -> None:
        is_folder = stat.S_ISDIR(found.st_mode)
        if path not in self._tracked and self._workspace.ignores(path, is_folder=is_folder):
            return
        if stat.S_ISREG(found.st_mode):
            node = self._read(name, folder, path, found)
        elif stat.S_ISLNK(found.st_mode):
            node = Node("link", content=os.readlink(name, dir_fd=folder))
        elif is_folder and (found.st_dev, found.st_ino) not in self._left_out:
            node = Node("folder", found.st_mode & PERMISSIONS)
        else:  # A socket, a FIFO or a device has no content, and means nothing on another host.
            return
        self.tree[path] = node
        self._total += node.size
        check_size(len(self.tree), self._total, path)
        if is_folder:
            self._enter(name, folder, f"{path}/", depth + 1)

    def _read(self, name: str, folder: int, path: str, found: os.stat_result) -> Node:
        is_unread = self._only_measures or found.st_size > limits.MAX_FILE_BYTES
        data = b"" if is_unread else read_file(name, folder, unlock=self._is_own)
        if max(found.st_size, len(data)) > limits.MAX_FILE_BYTES:
            most = limits.MAX_FILE_BYTES >> 20
            raise WorkspaceError(f"A file in a workspace may be at most {most} MB, and {quoted(path)} is larger.")
        if is_unread:
            return Node("file", size=found.st_size)
        node = Node("file", found.st_mode & PERMISSIONS, len(data), hashlib.sha256(data).hexdigest())
        if self._keep:
            self._keep(node.content, data)
        if found.st_ctime_ns < self._now:
            self.index[path] = stamp_of(found), node
        return node


def read_file(name: str, folder: int, *, unlock: bool) -> bytes:
    """Return the content of a regular file, up to about the largest that a workspace may hold."""
    with opened(name, folder, is_folder=False, unlock=unlock) as file, os.fdopen(file, "rb", closefd=False) as stream:
        if not stat.S_ISREG((found := os.fstat(file)).st_mode):
            raise OSError(errno.EINVAL, "It is no longer a regular file")
        return stream.read(min(found.st_size, limits.MAX_FILE_BYTES) + 1)


@contextmanager
def opened(name: str, parent: int | None, *, is_folder: bool, unlock: bool, write: bool = False) -> Iterator[int]:
    """Open a file or a folder, but never a link. With `unlock`, a mode that forbids that is lifted for the while."""
    found = os.stat(name, dir_fd=parent, follow_symlinks=False)
    needed = (stat.S_IRUSR | stat.S_IXUSR | stat.S_IWUSR * write) if is_folder else stat.S_IRUSR
    # A second hard link may be outside the workspace, where no mode may change.
    is_only_here = stat.S_ISDIR(found.st_mode) or (stat.S_ISREG(found.st_mode) and found.st_nlink == 1)
    if lifts := unlock and is_only_here and found.st_mode & needed != needed:
        try:
            os.chmod(name, stat.S_IMODE(found.st_mode) | needed, dir_fd=parent, follow_symlinks=False)
        except (ValueError, NotImplementedError):  # What Python raises if it has just become a link.
            raise OSError(errno.ELOOP, "It is now a link") from None
    descriptor = os.open(name, FOLDER if is_folder else _FILE, dir_fd=parent)
    try:
        yield descriptor
    finally:
        if lifts:
            os.fchmod(descriptor, stat.S_IMODE(found.st_mode))
        os.close(descriptor)
