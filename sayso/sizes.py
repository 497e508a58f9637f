"""How large a call's arguments and its result may be, and a measure that stops at the limit."""

from itertools import chain
from typing import Any

from sayso import codec
from sayso.exceptions import InvalidValue

MAX_ARGUMENT_BYTES = 2 * 2**20
MAX_RESULT_BYTES = 4 * 2**20
_TOO_LARGE = f"the arguments are larger than {MAX_ARGUMENT_BYTES >> 20} MB; pass a reference to the data instead"
_DROPPED = {"(not kept)": _TOO_LARGE}


def kept_arguments(args: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments to store: themselves, or if too large a placeholder that `check_arguments` refuses."""
    return _DROPPED if exceeds(args, MAX_ARGUMENT_BYTES) else args


def check_arguments(args: Any) -> None:
    if args == _DROPPED or exceeds(args, MAX_ARGUMENT_BYTES):
        raise InvalidValue({"": _TOO_LARGE})


def exceeds(value: Any, most: int) -> bool:
    """Return whether a value is larger than about `most` bytes as JSON. Like the codec, it never raises."""
    try:
        return _left(value, most + 1, []) < 0
    except RuntimeError:  # Another of the tool's threads is changing it, and the codec will say so.
        return False


def _left(value: Any, room: int, ancestors: list[int]) -> int:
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
        return room - len(codec.encode(value))
    if id(value) in ancestors or len(ancestors) >= codec.MAX_DEPTH:
        return room - 2
    room, ancestors = room - 2, [*ancestors, id(value)]
    for item in chain(value, value.values()) if kind is dict else value:
        is_ascii = type(item) is str and item.isascii()
        if (room := room - 3 - len(item) if is_ascii else _left(item, room, ancestors)) < 0:
            break
    return room
