"""A workspace's files as cases and unit tests write them down: by path, as text, bytes or nothing."""

import base64
import binascii
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from sayso.exceptions import ToolError


class Content(NamedTuple):
    """What one file holds."""

    data: bytes
    executable: bool = False

    @classmethod
    def of(cls, given: Any) -> "Content":
        """Read text, bytes, or a mapping with `text` or `data` and perhaps `executable`. Raises `ValueError`."""
        if isinstance(given, bytes):
            return cls(given)
        parts = given if isinstance(given, dict) else {"text": given}
        text, data, executable = parts.get("text"), parts.get("data"), parts.get("executable", False)
        if isinstance(executable, bool) and isinstance(text, str) and parts.keys() <= {"text", "executable"}:
            return cls(text.encode(), executable)
        if isinstance(executable, bool) and isinstance(data, str) and parts.keys() <= {"data", "executable"}:
            try:
                return cls(base64.b64decode("".join(data.split()), validate=True), executable)
            except binascii.Error:
                raise ValueError("its `data` is not base64") from None
        raise ValueError("give its text in quotes, or a mapping with `text` or `data`, and optionally `executable`")

    def written(self) -> str | dict[str, Any]:
        """Return it in the form that `of` reads."""
        text = self.data.decode(errors="replace")
        is_text = text.encode() == self.data and "\0" not in text
        if is_text and not self.executable:
            return text
        body = {"text": text} if is_text else {"data": base64.b64encode(self.data).decode()}
        return body | ({"executable": True} if self.executable else {})


def checked_path(given: object) -> str:
    """Return a path in its plain form, or raise `ValueError` if it is not one inside a workspace."""
    path = PurePosixPath(str(given))
    if path.is_absolute() or not path.parts or ".." in path.parts or "\0" in str(path):
        raise ValueError(f"{str(given)!r} is not a path inside the workspace. Write one like src/app.py.")
    return str(path)


def checked_changes(given: Mapping[Any, Any]) -> dict[str, Any]:
    """Return files by their plain paths, with None for one that is removed. Raises `ValueError` for a mistake."""
    files = {checked_path(path): content for path, content in given.items()}
    if len(files) < len(given):
        raise ValueError("A path is given twice, in two spellings. Remove one.")
    present = {path for path, content in files.items() if content is not None}
    for path in sorted(present):
        if above := present.intersection(map(str, PurePosixPath(path).parents)):
            raise ValueError(f"{min(above)!r} cannot be both a file and the folder of {path!r}.")
        try:
            Content.of(files[path])
        except ValueError as error:
            raise ValueError(f"The file {path!r} cannot be made: {error}.") from None
    return files


def checked_files(given: Mapping[Any, Any]) -> dict[str, Any]:
    """Return the files that a workspace starts with. One that has no content is empty."""
    return checked_changes({path: "" if content is None else content for path, content in given.items()})


def apply_changes(folder: Path, changes: Mapping[str, Any]) -> None:
    """Write and remove files in a folder, through no link. Raises `ToolError` if that cannot be done."""
    folder = folder.resolve()
    for name, given in sorted(changes.items(), key=lambda change: change[1] is not None):
        path = folder / name
        if path.parent.resolve() != path.parent:
            raise ToolError(f"The file {name!r} cannot be changed, because a link leads to it.")
        try:
            if given is not None and path.is_dir() and not path.is_symlink():
                path.rmdir()
            path.unlink(missing_ok=True)
            if given is not None:
                content = Content.of(given)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content.data)
                path.chmod(0o755 if content.executable else 0o644)
        except OSError as error:
            raise ToolError(f"The file {name!r} cannot be changed: {error.strerror}.") from None
