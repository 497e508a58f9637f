"""The option that gives an agent a folder of its own, and the limits of that folder."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from pathspec import GitIgnoreSpec

from sayso.exceptions import DefinitionError
from sayso.options import check_type

MAX_ENTRIES = 50_000
"""Files, folders and links together."""
MAX_FILE_BYTES = 50 * 2**20
MAX_TOTAL_BYTES = 500 * 2**20
MAX_DEPTH = 64


class Workspace:
    """A folder for each of an agent's conversations, whose files are checkpointed with its steps.

    A conversation starts from a copy of `source`, or with an empty folder. Whatever matches a pattern in `ignore`,
    written as a line of a `.gitignore` file, is neither copied nor saved.
    """

    def __init__(self, source: str | os.PathLike[str] | None = None, ignore: str | Sequence[str] = ()) -> None:
        if source is not None and not (isinstance(source, str | os.PathLike) and os.fspath(source).strip()):
            raise DefinitionError(f"The source of a Workspace must be the path of a folder, not {source!r}.")
        self.source = None if source is None else Path(source).expanduser().absolute()
        check_type("A Workspace's ignore", ignore, Iterable, 'a list of patterns, like ["node_modules/", "*.pyc"]')
        self.ignore = tuple(ignore.splitlines() if isinstance(ignore, str) else ignore)
        for pattern in self.ignore:
            check_type("A pattern in a Workspace's ignore", pattern, str, 'text, like "*.pyc"')
        try:
            self._ignored = GitIgnoreSpec.from_lines(self.ignore, backend="simple")
        except ValueError as error:
            raise DefinitionError(f"A Workspace's ignore takes the patterns of a .gitignore file. {error}") from None

    def ignores(self, path: str, *, is_folder: bool = False) -> bool:
        """Check whether a path inside the folder matches `ignore`."""
        return bool(self.ignore) and self._ignored.match_file(f"{path}/" if is_folder else path)

    def __repr__(self) -> str:
        return f"Workspace(source={self.source and str(self.source)!r}, ignore={self.ignore!r})"
