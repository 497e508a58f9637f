"""Previews Claude Code's edits as diffs, by reading the file and working out what the tool will make of it.

Where it cannot, the preview says why and shows what the call itself holds. Its basis then has the file's hash.
"""

import hashlib
import json
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from sayso_client.calls import Preview, Previewer

_MOST_SENT = 2 * 2**20
"""Bytes of JSON for both sides. With the arguments and the conversation, that still fits in a request."""
_MOST_READ = 20 * 2**20
_BOM = "\ufeff"


class _CannotShow(Exception):
    """Its message completes "The whole change is not shown, because"."""


def previews(folder: str) -> dict[str, Previewer]:
    """Return a preview for each of Claude's tools that change a file, by its name."""
    found: dict[str, Previewer] = {
        "Write": _write,
        "Edit": _edit,
        "MultiEdit": _multi_edit,
        "NotebookEdit": _notebook_edit,
    }
    return {name: partial(preview, Path(folder)) for name, preview in found.items()}


def _write(folder: Path, /, file_path: str = "", content: str = "", **_: Any) -> Preview:
    def change(before: str | None) -> dict[str, Any]:
        keeps_mark = before and before.startswith(_BOM) and not content.startswith(_BOM)
        return {file_path: (before, _BOM + content if keeps_mark else content)}

    return _preview("Write", folder, file_path, change, code=("text", content))


def _edit(folder: Path, /, file_path: str = "", **edit: Any) -> Preview:
    return _multi_edit(folder, file_path, [edit])


def _multi_edit(folder: Path, /, file_path: str = "", edits: Any = (), **_: Any) -> Preview:
    wanted = [(each.get("old_string", ""), each.get("new_string", ""), each.get("replace_all")) for each in edits]

    def change(before: str | None) -> dict[str, Any]:
        after = before
        for old, new, everywhere in wanted:
            after = _replaced(after, old, new, everywhere=bool(everywhere))
        return {file_path: (before, after)}

    excerpts = {
        f"{file_path}, excerpt {number}{', everywhere that it occurs' if everywhere else ''}": (old, new)
        for number, (old, new, everywhere) in enumerate(wanted, 1)
    }
    return _preview("Edit", folder, file_path, change, diff=excerpts)


def _replaced(text: str | None, old: str, new: str, *, everywhere: bool) -> str:
    """Return a file's text as Claude's Edit leaves it."""
    if not old and not text:
        return new
    if text is None:
        raise _CannotShow("there is no such file")
    if old not in text or "\n" not in old:  # Claude reads and writes LF where the file has CR LF.
        is_crlf = text.count("\r\n") * 2 > text.count("\n")
        old, new = (re.sub("\r?\n", "\r\n", each) if is_crlf else each for each in (old, new))
    if not old or old not in text:
        raise _CannotShow("the file does not have exactly the text to replace")
    if text.count(old) > 1 and not everywhere:
        raise _CannotShow("the file has the text to replace more than once")
    if not new and not old.endswith("\n"):  # Deleting the end of a line deletes its line break too.
        old = next((old + ending for ending in ("\n", "\r\n") if old + ending in text), old)
    if len(text) + text.count(old) * (len(new) - len(old)) > _MOST_READ:
        raise _CannotShow("the file is too large")
    return text.replace(old, new)


def _notebook_edit(folder: Path, /, notebook_path: str = "", new_source: str = "", **edit: Any) -> Preview:
    """Show the cell's source, and not the notebook's JSON, in which one line may be a whole picture."""
    mode, cell_id = edit.get("edit_mode") or "replace", edit.get("cell_id")

    def change(before: str | None) -> dict[str, Any]:
        cells = _cells(before)
        places = {f"cell-{n}": n for n in range(len(cells))} | {cell[0]: n for n, cell in enumerate(cells) if cell[0]}
        if cell_id not in places and (cell_id or mode != "insert"):
            raise _CannotShow("the notebook has no such cell")
        at = places.get(cell_id or "", -1)
        if mode == "insert":
            return {f"{notebook_path}, new cell {at + 2} ({edit.get('cell_type') or 'code'})": (None, new_source)}
        _, kind, source = cells[at]
        kinds = kind if edit.get("cell_type") in (None, kind) else f"{kind}, becomes {edit['cell_type']}"
        return {f"{notebook_path}, cell {at + 1} ({kinds})": (source, None if mode == "delete" else new_source)}

    verb = {"insert": "Add a cell to", "delete": "Delete a cell of"}.get(mode, "Edit a cell of")
    return _preview(verb, folder, notebook_path, change, code=("text", new_source))


def _cells(notebook: str | None) -> list[tuple[str, str, str]]:
    """Return each cell's id, type and source."""
    try:
        cells = json.loads((notebook or "").removeprefix(_BOM))["cells"]
        return [(str(cell.get("id", "")), cell["cell_type"], "".join(cell["source"])) for cell in cells]
    except (ValueError, LookupError, TypeError, AttributeError):
        raise _CannotShow("the file is not a notebook") from None


def _preview(
    verb: str, folder: Path, name: str, change: Callable[[str | None], dict[str, Any]], **otherwise: Any
) -> Preview:
    """Return a preview with the diff that `change` makes of the file's text, or else with the fields `otherwise`."""
    path, summary = folder / name, f"{verb} {name}"
    basis: dict[str, str] = {}
    try:
        basis["file"] = str(path := path.resolve())  # A link can be pointed elsewhere while the call waits.
        summary += f", which is {path}" if path != Path(name) else ""
        diff = change(_text_of(path, basis))
        if len(json.dumps(diff)) > _MOST_SENT:
            raise _CannotShow("the file is too large")
    except (_CannotShow, OSError, RuntimeError, ValueError) as error:
        cause = error if isinstance(error, _CannotShow) else "the file cannot be read"
        return Preview(f"{summary}. The whole change is not shown, because {cause}", basis=basis, **otherwise)
    return Preview(summary, diff=diff, basis={"file": basis["file"]})


def _text_of(path: Path, basis: dict[str, str]) -> str | None:
    """Return a file's text, or None if it is not there. Add to `basis` what would tell a change of it."""
    if not path.exists():
        return None
    if not path.is_file():  # Reading a pipe would never end.
        raise _CannotShow("it is not an ordinary file")
    if (status := path.stat()).st_size > _MOST_READ:
        basis["size and time"] = f"{status.st_size} {status.st_mtime_ns}"
        raise _CannotShow("the file is too large")
    basis["sha256"] = hashlib.sha256(data := path.read_bytes()).hexdigest()
    try:
        if b"\0" not in data:
            return data.decode()
    except UnicodeDecodeError:
        pass
    raise _CannotShow("the file is not UTF-8 text")
