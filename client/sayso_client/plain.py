"""Python values as JSON data."""

import hashlib
import json
import math
from decimal import Decimal
from typing import Any


class ExactFloat(float):
    """A JSON number with more digits than a float holds. It prints them all, and pydantic gives them to a `Decimal`."""

    def __init__(self, digits: str) -> None:
        self._digits = digits

    def __repr__(self) -> str:
        return self._digits


def loads(text: bytes | str) -> Any:
    """Parse Sayso's JSON as `json.loads` does, but without rounding a number."""
    return json.loads(text, parse_float=_number)


def _number(digits: str) -> float:
    rounded = float(digits)
    is_kept = not 0 < abs(rounded) < math.inf or Decimal(repr(rounded)) == Decimal(digits)
    return rounded if is_kept else ExactFloat(digits)


def plain(value: Any) -> Any:
    """The nearest JSON data. It never raises: by the time a result gets here, its write has happened."""
    from pydantic_core import to_jsonable_python

    try:
        data = to_jsonable_python(value, bytes_mode="base64", inf_nan_mode="constants", fallback=str)
        return in_order(json.loads(json.dumps(data), parse_constant=str), value)
    except Exception:  # Printing or iterating an object runs its author's code.
        return f"<unreadable {type(value).__name__}>"


def lossless(value: Any, name: str) -> Any:
    """The value as JSON data, with decimals and dates as strings. Raise `TypeError` if a part has no such form."""
    from pydantic_core import to_jsonable_python

    try:
        data = in_order(to_jsonable_python(_unrounded(value)), value)
        json.dumps(data, allow_nan=False)
    except (ValueError, RecursionError) as error:
        raise TypeError(f"`{name}` cannot be sent as JSON, so nothing was sent. {error}.") from None
    return data


def _unrounded(value: Any) -> Any:
    """The value with a `Decimal` for each `ExactFloat`, as from an earlier run's output, which would be rounded."""
    if isinstance(value, dict):
        return {name: _unrounded(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(_unrounded, value))
    return Decimal(repr(value)) if isinstance(value, ExactFloat) else value


def in_order(data: Any, source: Any) -> Any:
    """`data`, the JSON of `source`, with its sets sorted. Each process orders them anew, which would change a key."""
    if isinstance(data, dict):
        parts = source if isinstance(source, dict) else getattr(source, "__dict__", {})
        return {name: in_order(value, parts.get(name)) for name, value in data.items()}
    if isinstance(data, list) and isinstance(source, set | frozenset):
        return sorted(data, key=lambda member: json.dumps(member, sort_keys=True))
    if isinstance(data, list) and isinstance(source, list | tuple) and len(data) == len(source):
        return list(map(in_order, data, source))
    return data


def digest(*parts: Any) -> str:
    """The same for equal JSON data, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def overlay(given: dict[str, Any], shown: dict[str, Any], approved: dict[str, Any]) -> dict[str, Any]:
    """The approved arguments, with the caller's own object for each that the approver saw and left alone."""
    return {
        name: given[name] if name in given and digest(shown.get(name)) == digest(value) else value
        for name, value in approved.items()
    }


def text_of(content: Any) -> str:
    """The text in a message's content, which frameworks give as a string or as a list of blocks."""
    if isinstance(content, list | tuple):
        texts = (block.get("text") if isinstance(block, dict) else block for block in content)
        return "\n".join(text for text in texts if isinstance(text, str))
    return content if isinstance(content, str) else ""
