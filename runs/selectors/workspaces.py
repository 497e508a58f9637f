"""A run's workspace as people may see it: its files at a step, and what a step changed, with secrets masked."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from runs.diffs.files import FileDiff, Sides
from runs.files import serving
from runs.journal import Journal, Type
from runs.journal.events import COPIED
from runs.models import Run
from runs.models.journal import NOT_ROUTINE
from runs.redaction.masking import Mask, mask_of
from runs.workspaces.reading import FileChange, WorkspaceReader, shown
from runs.workspaces.snapshots import Node, Snapshots
from sayso.diffs import note_of
from sayso.exceptions import NotFound
from sayso.text import counted

MAX_SHOWN_BYTES = 4 * 2**20
"""A larger file is described on a page, and can be downloaded."""
_FOLDER = Node("folder", 0o755)


def has_workspace(run: Run) -> bool:
    """Return whether a run has a workspace, without reading its whole journal."""
    types = (Type.WORKSPACE_SET, COPIED) if run.forked_from_id else (Type.WORKSPACE_SET,)
    found = list(run.events.filter(NOT_ROUTINE, type__in=types, step=None).values_list("seq", flat=True))
    return bool(found) and any(each.type is Type.WORKSPACE_SET for each in Journal(run).select(seq__in=found))


@dataclass(frozen=True)
class WorkspaceEntry:
    """A file, a folder or a link. Its path is masked, and is the one by which addresses name it."""

    path: str
    node: Node
    target: str | None = None
    """Where a link leads."""

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]


class WorkspaceFiles:
    """What a workspace held once a step had ended. Step 0 is the run's start, and None is now."""

    def __init__(self, run: Run, step: int | None) -> None:
        self.run, self._reader, self._mask = run, WorkspaceReader(run), mask_of(run)
        if not self._reader.exists:
            raise NotFound("This run has no workspace.")
        if step is not None and not 0 <= step <= run.steps:
            raise NotFound(f"This run has no step {step:,}. It has {counted(run.steps, 'step')}.")
        tree = self._reader.files_at(step)
        paths = sorted(tree)
        self._nodes = dict(zip(self._mask.paths(map(shown, paths)), (tree[path] for path in paths), strict=True))
        for path in list(self._nodes):  # A pattern that spans a slash may have made up a folder's name.
            while (path := path.rpartition("/")[0]) not in self._nodes:
                self._nodes[path] = _FOLDER

    def entry(self, path: str) -> WorkspaceEntry:
        """Return what is at a path. The empty path is the workspace itself."""
        path = "/".join(part for part in path.split("/") if part not in ("", "."))
        if (node := self._nodes.get(path) if path else _FOLDER) is None:
            raise NotFound(f"The workspace has no {path[:200]!r} at that step.")
        return WorkspaceEntry(path, node, self._mask.value(shown(node.content)) if node.kind == "link" else None)

    def inside(self, folder: WorkspaceEntry) -> list[str]:
        """Return the paths directly in a folder, with its folders first."""
        found = (path for path in self._nodes if path and path.rpartition("/")[0] == folder.path)
        return sorted(found, key=lambda path: (self._nodes[path].kind != "folder", path.casefold()))

    def beneath(self, folder: WorkspaceEntry) -> list[WorkspaceEntry]:
        """Return all that a folder holds, at any depth."""
        prefix = folder.path and f"{folder.path}/"
        return [self.entry(path) for path in sorted(self._nodes) if path and path.startswith(prefix)]

    def read(self, file: WorkspaceEntry) -> bytes:
        return serving.masked(self._mask, self._reader.read(file.node))

    def read_all(self, files: list[WorkspaceEntry]) -> Iterator[tuple[WorkspaceEntry, bytes]]:
        """Yield each file with its bytes, in any order, reading a batch at a time."""
        by_content: dict[str, list[WorkspaceEntry]] = {}
        for each in files:
            by_content.setdefault(each.node.content, []).append(each)
        for batch in Snapshots(self.run.conversation).contents(each.node for each in files):
            for sha256, data in batch.items():
                masked = serving.masked(self._mask, data)
                yield from ((each, masked) for each in by_content[sha256])

    def text(self, file: WorkspaceEntry) -> FileDiff:
        """Return a file as the diff in which nothing changes, which is how a page shows its lines."""
        _, text, _, note = _sides(self._reader, self._mask, FileChange(file.path, None, file.node))
        return FileDiff(file.path, lambda: Sides(text, text, note, note))


@dataclass
class ChangedFile(FileDiff):
    change: FileChange


def changes_in(run: Run, step: int) -> list[ChangedFile]:
    """Return what a step changed. It reads that step's events alone, and no file until its diff is looked at."""
    checkpoints = [made for each in Journal(run).select(step=step) if (made := each.data.get("workspace"))]
    if not checkpoints:
        return []
    reader, mask = WorkspaceReader(run), mask_of(run)
    found = reader.between(checkpoints[-1]["before"], checkpoints[-1]["after"])
    parents = {each.path.rpartition("/")[0] for each in found}
    # A folder that comes or goes with what it holds needs no mention.
    found = [each for each in found if each.path not in parents or (each.before and each.after)]
    paths = mask.paths(shown(each.path) for each in found)
    return [
        ChangedFile(path, partial(_sides, reader, mask, each), each) for path, each in zip(paths, found, strict=True)
    ]


def _sides(reader: WorkspaceReader, mask: Mask, change: FileChange) -> Sides:
    nodes = (change.before, change.after)
    if any(node and node.size > MAX_SHOWN_BYTES for node in nodes):
        texts, notes = [None if node is None else "" for node in nodes], [_described(node) for node in nodes]
    else:
        sides = list(zip(nodes, reader.sides(change), strict=True))
        texts = [None if node is None else text or "" for node, text in sides]
        notes = [_described(node) if text is None else note_of(text) for node, text in sides]
    (before, after), (note_before, note_after) = mask.sides(*texts), mask.sides(*notes)
    return Sides(before, after, note_before or "", note_after or "")


def _described(node: Node | None) -> str:
    if node is None:
        return ""
    if node.kind == "link":
        return f"link to {shown(node.content)}"
    if node.kind == "folder":
        return f"folder, mode {node.mode:03o}"
    return f"{counted(node.size, 'byte')}, mode {node.mode:03o}, SHA-256 {node.content}. Download it to see its content"
