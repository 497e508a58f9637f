"""Files, and the references that stand for them inside stored values.

Users' code handles a `File`. The codec stores it as a `FileReference`, and the journal stores its bytes apart, so that
whatever reads a journal has the facts about a file without loading it.
"""

import base64
import hashlib
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any
from urllib.parse import unquote_to_bytes

MAX_FILES = 20
MAX_FILE_BYTES = 20 * 2**20
MAX_TOTAL_BYTES = 40 * 2**20
MAX_ENCODED_BYTES = 56 * 2**20
"""Room for `MAX_TOTAL_BYTES` in base64, with line breaks."""
UNKNOWN_TYPE = "application/octet-stream"
DESCRIPTION = "A file of this conversation. Copy its reference exactly."
"""What marks a file in a schema. `sayso_client` uses the same words."""
_FACTS = {"name": "string", "media_type": "string", "size": "integer", "sha256": "string"}
_PLAIN = frozenset({str, int, float, bool, type(None)})
_FROM_URL_SAFE = str.maketrans("-_", "+/", " \t\r\n=")


class File:
    """A picture or a document: in a request, in a tool's arguments or result, or attached to a preview."""

    # It is no dataclass, because `model_dump` and `asdict` would then take it apart.
    name: str
    data: bytes
    media_type: str

    def __init__(self, name: str, data: bytes, media_type: str = UNKNOWN_TYPE) -> None:
        if not (isinstance(name, str) and isinstance(data, bytes) and isinstance(media_type, str)):
            raise TypeError(
                'A File takes a name, bytes and a media type, as in File("a.pdf", data, "application/pdf").'
            )
        vars(self).update(name=name, data=data, media_type=media_type)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("A File cannot be changed. Make a new one.")

    def __repr__(self) -> str:
        return f"File(name={self.name!r}, media_type={self.media_type!r})"

    @cached_property
    def size(self) -> int:
        return len(self.data)

    @cached_property
    def sha256(self) -> str:
        return hashlib.sha256(self.data).hexdigest()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, File) and facts_of(self) == facts_of(other)

    def __hash__(self) -> int:
        return hash(self.sha256)

    def __deepcopy__(self, memo: object) -> "File":
        return self

    @classmethod
    def __get_pydantic_core_schema__(cls, source: object, handler: object) -> Any:
        from pydantic_core import core_schema

        # In Python mode it stays a `File`, so that a model's `model_dump` still has the bytes.
        as_json = core_schema.plain_serializer_function_ser_schema(facts_of, when_used="json")
        return core_schema.no_info_plain_validator_function(_validated, serialization=as_json)

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: object, handler: object) -> dict[str, Any]:
        return {
            "type": "object",
            "description": DESCRIPTION,
            "properties": {name: {"type": kind} for name, kind in _FACTS.items()},
            "required": list(_FACTS),
        }


class StoredFile(File):
    """A file whose bytes are loaded by their hash whenever they are asked for."""

    _load: Callable[[str], bytes]

    def __init__(self, facts: Mapping[str, Any], load: Callable[[str], bytes]) -> None:
        vars(self).update({name: facts[name] for name in _FACTS}, _load=load)

    @property
    def data(self) -> bytes:  # type: ignore[override]
        return self._load(self.sha256)


class FileReference(dict[str, Any]):
    """A file inside a stored value. To policies, pages and the API it is an object of facts like any other.

    No JSON from outside can pass for one, since only the codec makes them.
    """

    __slots__ = ("file",)

    def __init__(self, facts: Mapping[str, Any], file: File) -> None:
        super().__init__(facts)
        self.file = file

    def __deepcopy__(self, memo: object) -> "FileReference":
        return FileReference(self, self.file)

    def opened(self) -> File:
        """Return the file under this reference's name. Its bytes are still not loaded."""
        return StoredFile(self, lambda _: self.file.data)


def facts_of(file: File) -> dict[str, Any]:
    return {name: getattr(file, name) for name in _FACTS}


def looks_like_reference(value: object) -> bool:
    """Return whether a value has the facts of a file, as validated arguments and a model's copy of a reference do."""
    if not (isinstance(value, dict) and value.keys() == _FACTS.keys()):
        return False
    return all(isinstance(value[name], str if kind == "string" else int) for name, kind in _FACTS.items())


def _validated(value: object) -> File:
    if isinstance(value, File):
        return value
    if isinstance(value, FileReference):
        return value.opened()
    if isinstance(value, dict) and looks_like_reference(value):
        return StoredFile(value, _absent)
    raise ValueError("must be a file, or the reference to one: its name, media_type, size and sha256")


def _absent(sha256: str) -> bytes:
    raise LookupError(f"This conversation has no file with the hash {sha256[:64]}.")


def references_in(value: Any) -> Iterator[FileReference]:
    """Yield the files in a stored value, in their order."""
    if isinstance(value, FileReference):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            if type(item) is not str:
                yield from references_in(item)


def facts_in(value: Any) -> Iterator[dict[str, Any]]:
    """Yield the objects in validated arguments that look like references to files."""
    if looks_like_reference(value):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from facts_in(item)


def replaced(value: Any, replacement: Callable[[Any], Any]) -> Any:
    """Return a copy of nested data, with what `replacement` gives in place of each part for which it gives anything."""
    if isinstance(value, dict | File) and (new := replacement(value)) is not None:
        return new
    if isinstance(value, FileReference):
        return value
    if isinstance(value, dict):
        return {key: item if type(item) in _PLAIN else replaced(item, replacement) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)([item if type(item) in _PLAIN else replaced(item, replacement) for item in value])
    return value


def as_facts(value: Any) -> Any:
    """Return data with the facts of each `File` in its place, as validated arguments have them."""
    return replaced(value, lambda part: facts_of(part) if isinstance(part, File) else None)


def to_wire(value: Any) -> Any:
    """Return data with each `File` as the JSON object that applications are sent, and that cases hold."""

    def as_json(part: Any) -> dict[str, str] | None:
        if not isinstance(part, File | FileReference):
            return None
        file = part if isinstance(part, File) else part.opened()
        data = base64.b64encode(file.data).decode()
        return {"type": "file", "name": file.name, "media_type": file.media_type, "data": data}

    return replaced(value, as_json)


def from_wire(value: Any) -> Any:
    """Return data with a `File` for each object of the form that `to_wire` gives. Any other stays as it is."""

    def as_file(part: Any) -> File | None:
        match part:
            case {"type": "file", "name": str(name), "media_type": str(kind), "data": str(data), **rest} if not rest:
                with suppress(ValueError):
                    return from_base64(name, data, kind)
        return None

    return replaced(value, as_file)


def excess(files: Collection[File]) -> str | None:
    """Return which limit these files pass together, or None."""
    if len(files) > MAX_FILES:
        return f"there are {len(files):,} files, and at most {MAX_FILES} are accepted"
    for file in files:
        if file.size > MAX_FILE_BYTES:
            return f"{file.name[:80]!r} is larger than {MAX_FILE_BYTES >> 20} MB, which is the most for one file"
    if sum(file.size for file in files) > MAX_TOTAL_BYTES:
        return f"the files are larger than {MAX_TOTAL_BYTES >> 20} MB in all"
    return None


def from_base64(name: str, data: str, media_type: str | None = None) -> File:
    """Return the file in some base64, which may have line breaks, be URL-safe or be a `data:` URL.

    Raises `ValueError` if it is none of those.
    """
    if data.lstrip()[:5].lower() == "data:":
        head, _, data = data.lstrip()[5:].partition(",")
        media_type = media_type or head.partition(";")[0]
        if not head.lower().endswith(";base64"):
            return File(name, unquote_to_bytes(data), media_type or "text/plain")
    digits = data.translate(_FROM_URL_SAFE)
    try:
        decoded = base64.b64decode(digits + "=" * (-len(digits) % 4), validate=True)
    except ValueError:
        raise ValueError("is not valid base64") from None
    return File(name, decoded, media_type or UNKNOWN_TYPE)
