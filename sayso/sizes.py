"""How large a request, a call's arguments and its result may be, and a measure that stops at the limit."""

from itertools import chain
from typing import Any

from sayso import codec, files
from sayso.exceptions import InvalidValue

MAX_REQUEST_BYTES = 5 * 2**20
"""A request to Sayso, apart from its files."""
MAX_UPLOAD_BYTES = MAX_REQUEST_BYTES + files.MAX_ENCODED_BYTES
MAX_ARGUMENT_BYTES = 2 * 2**20
MAX_RESULT_BYTES = 4 * 2**20
_TOO_LARGE = f"the arguments are larger than {MAX_ARGUMENT_BYTES >> 20} MB; pass a reference to the data instead"
_DROPPED = {"(not kept)": _TOO_LARGE}
_TOO_MANY_FILES = (
    f"the arguments may have {files.MAX_FILES} files, of {files.MAX_FILE_BYTES >> 20} MB each "
    f"and {files.MAX_TOTAL_BYTES >> 20} MB in all"
)
_DROPPED_FILES = {"(not kept)": _TOO_MANY_FILES}


def kept_arguments(args: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments to store: themselves, or if too large a placeholder that `check_arguments` refuses."""
    found: dict[str, files.File] = {}
    if exceeds(args, MAX_ARGUMENT_BYTES, found):
        return _DROPPED
    return _DROPPED_FILES if found and files.excess(found.values()) else args


def check_arguments(args: Any) -> None:
    if args == _DROPPED_FILES:
        raise InvalidValue({"": _TOO_MANY_FILES})
    if args == _DROPPED or exceeds(args, MAX_ARGUMENT_BYTES):
        raise InvalidValue({"": _TOO_LARGE})


def result_excess(value: Any) -> str | None:
    """Return how a result or an output is too large to keep, in words that follow "it", or None."""
    found: dict[str, files.File] = {}
    if exceeds(value, MAX_RESULT_BYTES, found):
        return f"is larger than {MAX_RESULT_BYTES >> 20} MB"
    excess = files.excess(found.values())
    return excess and f"passes a limit on files ({excess})"


def exceeds(value: Any, most: int, found: dict[str, files.File] | None = None) -> bool:
    """Return whether a value is larger than about `most` bytes as JSON. Like the codec, it never raises.

    The bytes of its files do not count. The files are added to `found`.
    """
    try:
        return _left(value, most + 1, [], found) < 0
    except RuntimeError:  # Another of the tool's threads is changing it, and the codec will say so.
        return False


def _left(value: Any, room: int, ancestors: list[int], found: dict[str, files.File] | None) -> int:
    """Return the room that is left after the value and the comma or colon that follows it."""
    kind = type(value)
    if kind is str:
        is_measured = value.isascii() or len(value) > room
        return room - 3 - len(value if is_measured else value.encode("utf-8", "surrogatepass"))
    if kind in (bytes, bytearray):
        return room - 3 - len(value)
    if value is None or kind in (bool, float) or (kind is int and value.bit_length() <= 64):
        return room - 1 - len(repr(value))
    if kind not in (dict, list, tuple):
        return room - len(codec.encode(value, found))
    if id(value) in ancestors or len(ancestors) >= codec.MAX_DEPTH:
        return room - 2
    room, ancestors = room - 2, [*ancestors, id(value)]
    for item in chain(value, value.values()) if kind is dict else value:
        is_ascii = type(item) is str and item.isascii()
        if (room := room - 3 - len(item) if is_ascii else _left(item, room, ancestors, found)) < 0:
            break
    return room
