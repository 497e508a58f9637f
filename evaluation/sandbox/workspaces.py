"""Gives a sandbox's runs the files to start from, and reads the files that they end with."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from evaluation.cases.workspaces import apply_changes
from evaluation.sandbox.database import replaced
from runs.engine.catalog import Catalog
from runs.models import Run
from runs.workspaces.reading import WorkspaceReader, is_gits_own
from runs.workspaces.snapshots import Node, difference
from sayso.exceptions import Invalid, ToolError

StartingFiles = Mapping[str, Any] | Path | None


@contextmanager
def starting_from(catalog: Catalog, files: StartingFiles) -> Iterator[None]:
    """Put these files, or this folder, in place of the `source` of every agent's workspace. None changes nothing."""
    with ExitStack() as stack:
        if files is not None:
            if not (workspaces := [agent.workspace for agent in catalog.agents.values() if agent.workspace]):
                raise Invalid("It gives a workspace's files, and no agent has workspace=Workspace().")
            source = files if isinstance(files, Path) else stack.enter_context(_folder_with(files))
            for workspace in workspaces:
                stack.enter_context(replaced(workspace, source=source))
        yield


@contextmanager
def _folder_with(files: Mapping[str, Any]) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="sayso-source-") as folder:
        try:
            apply_changes(Path(folder), files)
        except ToolError as error:
            raise Invalid(str(error)) from None
        yield Path(folder)


class SavedFiles(Mapping[str, str | bytes]):
    """The files of a conversation's latest snapshot by path: as text, or as bytes if they are not UTF-8.

    They are read from the database, so they are what a later step, another worker or a fork would get.
    """

    def __init__(self, turns: Sequence[Run]) -> None:
        readers = [reader for run in turns if (reader := WorkspaceReader(run)).exists]
        self.exists = bool(readers)
        self._reader = readers[-1] if readers else None
        self.first, self.last = (readers[0].files_at(0), readers[-1].files_at()) if readers else ({}, {})
        self._files = {path: node for path, node in sorted(self.last.items()) if node.kind == "file"}

    @property
    def changed(self) -> list[str]:
        """The paths of the files and links that were added, changed or removed since the conversation began."""
        return differing(self.first, self.last)

    def __getitem__(self, path: str) -> str | bytes:
        node = self._files[path]
        assert self._reader
        data = self._reader.read(node)
        try:
            return data.decode()
        except UnicodeDecodeError:
            return data

    def __iter__(self) -> Iterator[str]:
        return iter(self._files)

    def __len__(self) -> int:
        return len(self._files)

    def __repr__(self) -> str:
        return f"<files {list(self._files)}>"


def differing(one: Mapping[str, Node], other: Mapping[str, Node]) -> list[str]:
    """Return where two trees differ, apart from folders and from git's records, which hold the time of day."""
    return sorted(
        path
        for path in difference(one, other)
        if any(path in tree and tree[path].kind != "folder" for tree in (one, other)) and not is_gits_own(path)
    )
