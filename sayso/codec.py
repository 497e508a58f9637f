"""Turns any value into stored bytes and back, and into strict JSON for models, pages and the API.

Encoding never raises: by the time a result gets here, its write has already happened. What cannot be kept as it is
becomes its nearest plain form, and since callers go on with the decoded value, a live step and its replay agree.
"""

import base64
import dataclasses
import json
import math
import secrets
from collections import deque
from collections.abc import Callable, Mapping, MappingView, Set
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import partial
from pathlib import PurePath
from typing import Any, TypeGuard
from uuid import UUID

from sayso.files import File, FileReference, StoredFile, facts_of

MAX_DEPTH = 100
_WRAPPERS = 3
"""The levels that an event may put around a value. They do not count against its `MAX_DEPTH`."""
_BYTES_A_PART = 64
_TAG = "$"
FILE_MARK = b']]],"file":true}'
"""Stored bytes without this hold no file."""
_READERS: dict[str, Callable[[Any], Any]] = {
    "int": lambda text: int(text, 16),
    "decimal": Decimal,
    "bytes": base64.b64decode,
    "datetime": datetime.fromisoformat,
    "date": date.fromisoformat,
    "time": time.fromisoformat,
    "timedelta": lambda parts: timedelta(*parts),
    "uuid": UUID,
    "tuple": tuple,
    "map": dict,
}
# Python refuses to print or parse an integer of more than 4,300 decimal digits.
_MAX_PRINTABLE_BITS = 14_000
_EXACT = frozenset({str, int, bool, type(None)})
"""Equal values of one of these types are spelled alike. Not so floats: 0.0 equals -0.0."""
_SCALARS = _EXACT | {float}


class ExactFloat(float):
    """A JSON number with more digits than a float holds. It is that float, but prints with every digit.

    pydantic makes a `Decimal` from a float's `str`, so a `Decimal` argument gets them all.
    """

    __slots__ = ("_digits",)

    def __init__(self, digits: str) -> None:
        self._digits = digits

    def __repr__(self) -> str:
        return self._digits


def loads(text: str | bytes) -> Any:
    """Parse the JSON of a model or a person as `json.loads` does, but without rounding a number."""
    return json.loads(text, parse_float=_number)


def _number(digits: str) -> float:
    rounded = float(digits)
    # A float holds any 15 digits. One that is infinite or zero is out of range, and is left for validation to judge.
    is_kept = len(digits) <= 15 or not 0 < abs(rounded) < math.inf or Decimal(repr(rounded)) == Decimal(digits)
    return rounded if is_kept else ExactFloat(digits)


_Ancestors = list[Any]
"""The ids of the values around the one that is being lowered, after the dict that collects files by their hashes."""


def encode(value: object, files: dict[str, File] | None = None) -> bytes:
    """Return the bytes that store a value. This never raises.

    Of a file they hold only the facts. The file itself is added to `files`, for the caller to store.
    """
    return _dump(_lower(value, [files]))


def decode(stored: bytes, load: Callable[[str], bytes] | None = None) -> Any:
    """Return the value that `encode` stored in these bytes. `load` gives a file's bytes by their hash, when asked."""
    text = stored.decode("utf-8", "surrogatepass")
    if _TAG not in text:
        return _plain.raw_decode(text)[0]
    has_files = load and FILE_MARK in stored
    return (json.JSONDecoder(object_hook=partial(_lift, load=load)) if has_files else _lifting).raw_decode(text)[0]


def decoded_size(stored: bytes) -> int:
    """Estimate how many bytes of memory the value in these bytes takes. Its parts weigh far more than their text."""
    parts = len(stored) - len(stored.translate(None, b",:[{"))
    return len(stored) * (1 if stored.isascii() else 4) + parts * _BYTES_A_PART


def as_stored(value: object) -> Any:
    """Return a value as it would be after being stored and read back."""
    if is_flat(value):
        return dict(value)
    files: dict[str, File] = {}
    return decode(encode(value, files), lambda sha256: files[sha256].data)


def is_flat(value: object) -> TypeGuard[dict[str, Any]]:
    """Return whether it is an object of plain texts, numbers and the like. Most arguments are, and need no walking."""
    if type(value) is not dict or _TAG in value:
        return False
    for key, item in value.items():
        kind = type(item)
        if type(key) is not str or kind not in _SCALARS or (kind is int and item.bit_length() > 64):
            return False
    return True


def same(stored: Any, other: Any) -> bool:
    """Return whether their fingerprints are equal. Plain data that is equal, as most arguments are, needs none made."""
    return _is_plainly_same(stored, other) or fingerprint(stored) == fingerprint(other)


def _is_plainly_same(stored: Any, other: Any) -> bool:
    """Return True only for equal JSON data of the same types. `stored` is a decoded value, so this ends."""
    if (kind := type(stored)) is not type(other):
        return False
    if kind is dict and len(stored) == len(other):
        for key, item in stored.items():
            twin = other.get(key, _EXACT)
            is_same = item == twin if type(item) is type(twin) in _EXACT else _is_plainly_same(item, twin)
            if not (is_same and type(key) is str):
                return False
        return True
    if kind is list:
        return len(stored) == len(other) and all(map(_is_plainly_same, stored, other))
    return repr(stored) == repr(other) if kind is float else kind in _EXACT and stored == other


def fingerprint(value: object) -> bytes:
    """Return bytes that are equal for equal values, whatever the order of their keys."""
    lowered = _lower(value, [None])
    text = _sorting.encode(lowered)
    # The pairs of a tagged map are a list, which the encoder leaves as it is.
    return _dump(_in_order(lowered)) if _TAG in text else text.encode("utf-8", "surrogatepass")


def plain(value: Any, *, digits_as_text: bool = False) -> Any:
    """Return a decoded value as strict JSON data. An `ExactFloat` is rounded, unless it may become text."""
    return _as_json(value, repr if digits_as_text else float)


def exact(value: Any) -> Any:
    """Return what `plain` does, but keep each `ExactFloat`, so that `dumps` can write all its digits."""
    return _as_json(value, lambda number: number)


def dumps(data: Any, **options: Any) -> str:
    """Write JSON as `json.dumps` does, but without rounding an `ExactFloat`."""
    mark = secrets.token_hex(16)  # `json` has no hook for numbers, so they go in as marked text and lose their quotes.

    def marked(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: marked(item) for key, item in value.items()}
        if isinstance(value, list):
            return [marked(item) for item in value]
        return f"{mark}{value}{mark}" if isinstance(value, ExactFloat) else value

    return json.dumps(marked(data), **options).replace(f'"{mark}', "").replace(f'{mark}"', "")


def _as_json(value: Any, long_number: Callable[[ExactFloat], Any]) -> Any:
    match value:
        case None | bool():
            return value
        case str():
            return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        case int():
            return value if value.bit_length() < _MAX_PRINTABLE_BITS else hex(value)
        case ExactFloat():
            return long_number(value)
        case float():
            return value if math.isfinite(value) else json.dumps(value)
        case dict():
            return {as_text(key): _as_json(item, long_number) for key, item in value.items()}
        case list() | tuple():
            return [_as_json(item, long_number) for item in value]
        case File():
            return _as_json(facts_of(value), long_number)
        case bytes():
            return "data:application/octet-stream;base64," + base64.b64encode(value).decode()
        case date() | time():
            return value.isoformat()
    return str(value)


def as_text(value: Any, indent: int | None = None) -> str:
    """Return text as it is, and anything else as JSON."""
    data = exact(value)
    return data if isinstance(data, str) else dumps(data, ensure_ascii=False, indent=indent)


def _in_order(lowered: Any) -> Any:
    if isinstance(lowered, list):
        return [_in_order(item) for item in lowered]
    if not isinstance(lowered, dict):
        return lowered
    if _TAG in lowered and lowered[_TAG][0] == "map":
        return {_TAG: ["map", sorted(map(_in_order, lowered[_TAG][1]), key=_dump)]}
    return {key: _in_order(lowered[key]) for key in sorted(lowered)}


def _dump(lowered: Any) -> bytes:
    return _encoder.encode(lowered).encode("utf-8", "surrogatepass")


def _lower(value: Any, ancestors: _Ancestors) -> Any:
    """Convert a value into JSON data, tagging the types that JSON lacks."""
    kind = type(value)
    if kind is str or value is None or kind is bool or kind is float:
        return value
    if kind is int:
        return value if value.bit_length() < _MAX_PRINTABLE_BITS else {_TAG: ["int", hex(value)]}
    if id(value) in ancestors:
        return "<a value that contains itself>"
    if len(ancestors) > 1 + MAX_DEPTH + _WRAPPERS:
        return f"<nested more than {MAX_DEPTH} levels deep>"
    ancestors.append(id(value))
    try:
        return dict(value) if kind is dict and is_flat(value) else _lower_object(value, ancestors)
    except Exception:  # Iterating or printing an object runs its author's code.
        return f"<unreadable {kind.__name__}>"
    finally:
        ancestors.pop()


def _lower_object(value: Any, ancestors: _Ancestors) -> Any:
    if type(value) is list:  # First, since the test for a `Mapping` is slow.
        return [item if type(item) is str else _lower(item, ancestors) for item in value]
    match value:
        case File() | FileReference():
            file, facts = (value, facts_of(value)) if isinstance(value, File) else (value.file, value)
            if ancestors[0] is not None:
                ancestors[0].setdefault(file.sha256, file)
            return {_TAG: ["map", [[*pair] for pair in facts.items()]], "file": True}
        case dict() | Mapping():
            if _TAG not in value and {str}.issuperset(map(type, value)):
                return {key: item if type(item) is str else _lower(item, ancestors) for key, item in value.items()}
            return {_TAG: ["map", [[_lower_key(k, ancestors), _lower(v, ancestors)] for k, v in value.items()]]}
        case list() | deque() | MappingView():
            return [_lower(item, ancestors) for item in value]  # type: ignore[union-attr]
        case tuple():
            return {_TAG: ["tuple", [_lower(item, ancestors) for item in value]]}
        case Set():  # A set's order differs from one process to the next.
            return sorted((_lower(item, ancestors) for item in value), key=_dump)
        case Enum():
            return _lower(value.value, ancestors)
        case str():
            return str.__str__(value)
        case int():
            return _lower(int(value), ancestors)
        case ExactFloat():
            return {_TAG: ["decimal", repr(value)], "float": True}
        case float():
            return float(value)
        case Decimal():
            return {_TAG: ["decimal", str(Decimal(value))]}
        case bytes() | bytearray() | memoryview():
            return {_TAG: ["bytes", base64.b64encode(bytes(value)).decode()]}
        case datetime():
            return {_TAG: ["datetime", datetime.isoformat(value)]}
        case date():
            return {_TAG: ["date", date.isoformat(value)]}
        case time():
            return {_TAG: ["time", time.isoformat(value)]}
        case timedelta():
            return {_TAG: ["timedelta", [value.days, value.seconds, value.microseconds]]}
        case UUID():
            return {_TAG: ["uuid", value.hex]}
        case PurePath():
            return str(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: _lower(getattr(value, field.name), ancestors) for field in dataclasses.fields(value)}
    if hasattr(value, "model_dump"):
        return _lower(value.model_dump(by_alias=True, warnings=False), ancestors)
    return str(value)


def _lower_key(key: Any, ancestors: _Ancestors) -> Any:
    lowered = _lower(key, ancestors)
    try:
        hash(decode(_dump(lowered)))
    except TypeError:  # A frozen set or dataclass comes back as a list or a dict, which cannot be a key.
        return _dump(lowered).decode("utf-8", "surrogatepass")
    return lowered


def _lift(data: dict[str, Any], load: Callable[[str], bytes] | None = None) -> Any:
    """Convert a tagged object back into its value."""
    if _TAG not in data:
        return data
    kind, content = data[_TAG]
    if load and "file" in data:
        return FileReference(dict(content), StoredFile(dict(content), load))
    return ExactFloat(content) if "float" in data else _READERS[kind](content)


_encoder = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False)
_sorting = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False, sort_keys=True)
_plain, _lifting = json.JSONDecoder(), json.JSONDecoder(object_hook=_lift)
