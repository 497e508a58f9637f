"""Reads a run's workspace as it was at any step, for pages, for `call.changes()` and for the check of the record."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

from runs.history import History
from runs.models import Run
from runs.workspaces.folders import Folder
from runs.workspaces.snapshots import Node, Snapshots, Tree, difference, shown
from sayso.calls import Changes
from sayso.diffs import NotedText, as_text, note_of

__all__ = ["FileChange", "WorkspaceReader", "changes_since", "is_gits_own", "shown"]

_Read = Callable[[Node], bytes]


class FileChange(NamedTuple):
    """What became of one path. A side is None where nothing was there."""

    path: str
    before: Node | None
    after: Node | None


class WorkspaceReader:
    """The files of one run's workspace. Nothing is masked, so a page must mask the paths and contents that it shows."""

    def __init__(self, run: Run, history: History | None = None) -> None:
        self._run, self._history, self._store = run, history, Snapshots(run.conversation)

    @cached_property
    def history(self) -> History:
        return self._history or History.of(self._run)

    @property
    def exists(self) -> bool:
        """Whether the run has a workspace."""
        return self.history.workspace is not None

    def files_at(self, step: int | None = None) -> Tree:
        """Return what the workspace held once a step had ended. Step 0 is the run's start, and None is now."""
        if not (records := self.history.checkpoints):
            return {}
        if step is not None and step <= len(self.history.steps):
            own = self.history.step(step)
            if own and own.last_seq:
                records = [each for each in records if each.seq <= own.last_seq]
            elif own is None:
                records = []
        found = records[-1].checkpoint["after"] if records else self.history.checkpoints[0].checkpoint["before"]
        return self._store.get(found).tree

    def changes_in(self, step: int) -> list[FileChange]:
        """Return what a step changed, in the order of the paths."""
        own = [each.checkpoint for each in self.history.checkpoints if each.step == step]
        return self.between(own[-1]["before"], own[-1]["after"]) if own else []

    def between(self, before: str, after: str) -> list[FileChange]:
        """Return what differs between two snapshots, given their ids from an event. This reads no journal."""
        return _changes(self._store.get(before).tree, self._store.get(after).tree)

    def read(self, node: Node) -> bytes:
        """Return the content of a file."""
        return self._store.blobs.get(node.content)

    def sides(self, change: FileChange) -> tuple[str | None, str | None]:
        """Return a change as the `(before, after)` of a diff. A folder is None, like a path that is not there."""
        return _sides(change, self.read, self.read)

    def is_whole(self) -> bool:
        """Check that every file of every snapshot is stored. Raises `Tampered` if a snapshot itself is not."""
        _, files = self._store.parts_of(each.checkpoint for each in self.history.checkpoints)
        return not self._store.blobs.missing(node.content for node in files)


def changes_since(origin: str, folder: Folder) -> Changes:
    """Return how a folder differs from a snapshot, as `call.changes()` gives it."""
    store = Snapshots(folder.conversation)
    changes = [each for each in _changes(store.get(origin).tree, folder.scan().tree) if not is_gits_own(each.path)]
    earlier: dict[str, bytes] = {}
    for batch in store.contents(each.before for each in changes if each.before):
        earlier |= batch
    found: Changes = {}
    for change in changes:
        sides = _sides(change, lambda node: earlier[node.content], partial(_read_now, folder, change.path))
        if sides != (None, None):
            name = shown(change.path)
            while name in found:  # A file's real name may be how another's is spelled.
                name += " (another file)"
            found[name] = sides
    return found


def _read_now(folder: Folder, path: str, _: Node) -> bytes:
    return folder.read(path)


def _changes(before: Tree, after: Tree) -> list[FileChange]:
    return [FileChange(path, before.get(path), after.get(path)) for path in sorted(difference(before, after))]


def _sides(change: FileChange, read_before: _Read, read_after: _Read) -> tuple[str | None, str | None]:
    modes = {node.mode for node in (change.before, change.after) if node and node.kind == "file"}
    with_mode = len(modes) > 1
    return _side(change.before, read_before, with_mode), _side(change.after, read_after, with_mode)


def _side(node: Node | None, read: _Read, with_mode: bool) -> str | None:
    if node is None or node.kind == "folder":
        return None
    if node.kind == "link":
        return NotedText("", f"link to {shown(node.content)}")
    text = as_text(read(node))
    notes = [note_of(text), "executable" * bool(node.mode & 0o111), f"mode {node.mode:03o}" * with_mode]
    return NotedText(text, ", ".join(filter(None, notes))) if any(notes) else text


def is_gits_own(path: str) -> bool:
    """Check whether a path is git's record keeping. Its configuration and hooks are not: they can run commands."""
    _, is_inside, rest = f"/{path}".partition("/.git/")
    return bool(is_inside) and not {"config", "config.worktree", "hooks"} & set(rest.split("/"))
