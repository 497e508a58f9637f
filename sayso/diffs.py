"""What a preview's `diff` may hold: for each path, the file's text before and after."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from typing import Any, Self

from sayso import codec
from sayso.text import counted, first_of

MAX_DIFF_BYTES = 3 * 2**20
"""Of text on both sides. It leaves room for the rest of a preview."""

Side = str | bytes | None
"""One side of a file's change. None stands for a file that is not there."""


class NotedText(str):
    """A file's text with a `note` of what the text cannot say, such as "executable" or "link to ../x".

    The text is empty for what has none. The note is shown apart from it, so no file's content can pass for a note.
    """

    note: str

    def __new__(cls, text: str, note: str = "") -> Self:
        made = super().__new__(cls, text)
        made.note = note
        return made


def note_of(side: str | None) -> str:
    return side.note if isinstance(side, NotedText) else ""


def as_text(data: bytes) -> str:
    """Return a file's text, or if it is not UTF-8 text a note of its size and hash."""
    try:
        if b"\0" not in data:
            return data.decode()
    except UnicodeDecodeError:
        pass
    return NotedText("", f"not UTF-8 text, {counted(len(data), 'byte')}, SHA-256 {hashlib.sha256(data).hexdigest()}")


def checked(diff: Mapping[Any, Sequence[Side]]) -> dict[str, tuple[str | None, str | None]]:
    """Return a diff with text for its paths and sides. Raise `TypeError` if it has another shape."""
    if not isinstance(diff, Mapping):
        raise TypeError(f"Preview diff must be {{path: (before, after)}}, not a {type(diff).__name__}.")
    found: dict[str, tuple[str | None, str | None]] = {}
    for key, pair in diff.items():
        path = os.fspath(key) if isinstance(key, os.PathLike) else key
        if not isinstance(path, str) or not path or path in found:
            raise TypeError(f"Preview diff must name each file once, by its path, and has {key!r:.80}.")
        if not (isinstance(pair, tuple | list) and len(pair) == 2 and all(isinstance(each, Side) for each in pair)):
            raise TypeError(
                f"Preview diff[{path!r:.200}] must be a (before, after) pair of texts, with None for a file that is "
                "not there."
            )
        before, after = (as_text(side) if isinstance(side, bytes) else side for side in pair)
        found[path] = before, after
    return found


def as_stored(diff: Mapping[str, Sequence[str | None]]) -> dict[str, Any]:
    """Return the fields that a checked diff adds to a stored preview.

    Past the limit, the largest files are only named. The digest covers them too, so the re-check still does.
    """
    texts = {path: [None if side is None else str.__str__(side) for side in pair] for path, pair in diff.items()}
    notes = {path: [note_of(side) for side in pair] for path, pair in diff.items() if any(map(note_of, pair))}
    digest = hashlib.sha256(codec.fingerprint([texts, notes])).hexdigest()
    weights = {path: len(codec.encode(pair)) for path, pair in texts.items()}
    excess, left_out = sum(weights.values()) - MAX_DIFF_BYTES, 0
    for path in sorted(weights, key=weights.__getitem__, reverse=True):
        if excess <= 0:
            break
        excess, left_out = excess - weights[path], left_out + 1
        texts[path], notes[path] = [side and "" for side in texts[path]], [_left_out(side) for side in diff[path]]
    return {"diff": texts, "diff_notes": notes, "diff_digest": digest, "diff_left_out": left_out}


def _left_out(side: str | None) -> str:
    size = f"{counted(len(side), 'character')} of text, not shown because the diff is too large" if side else ""
    return ", ".join(filter(None, [note_of(side), size]))


def where_they_differ(then: Mapping[str, Any], now: Mapping[str, Any]) -> str:
    """Name the files in which two stored previews differ, as in ", in a.py, b.py"."""
    old, new = (
        {path: (pair, each["diff_notes"].get(path)) for path, pair in each.get("diff", {}).items()}
        for each in (then, now)
    )
    paths = [path for path in old | new if old.get(path) != new.get(path)]
    return f", in {first_of(paths, 10)}" if paths else ""
