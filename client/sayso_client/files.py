"""A file that goes with a request, or to and from an application's tool."""

import base64
import mimetypes
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

UNKNOWN_TYPE = "application/octet-stream"
DESCRIPTION = "A file of this conversation. Copy its reference exactly."
"""What marks a file in a schema. Sayso uses the same words."""
_FACTS = {"name": "string", "media_type": "string", "size": "integer", "sha256": "string"}


class File:
    """A picture or a document. A tool may take one as an argument, and return one alone or inside its result."""

    # It is no dataclass, because pydantic would then take it apart.
    def __init__(self, name: str, data: bytes, media_type: str = UNKNOWN_TYPE) -> None:
        if not (isinstance(name, str) and isinstance(data, bytes) and isinstance(media_type, str)):
            raise TypeError('A File takes a name, bytes and a media type, as in File("a.pdf", data, "application/pdf")')
        self.name, self.data, self.media_type = name, data, media_type

    def __repr__(self) -> str:
        return f"File(name={self.name!r}, media_type={self.media_type!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, File) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(self.data)

    @classmethod
    def __get_pydantic_core_schema__(cls, source: object, handler: object) -> Any:
        from pydantic_core import core_schema

        as_json = core_schema.plain_serializer_function_ser_schema(in_result, when_used="json")
        return core_schema.no_info_plain_validator_function(_validated, serialization=as_json)

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: object, handler: object) -> dict[str, Any]:
        """Describe the reference that Sayso validates and shows. It puts the file in its place when it calls."""
        return {
            "type": "object",
            "description": DESCRIPTION,
            "properties": {name: {"type": kind} for name, kind in _FACTS.items()},
            "required": list(_FACTS),
        }


def in_request(files: Iterable[File | str | PathLike[str]]) -> list[dict[str, str]]:
    """Return files, or those at some paths, as `POST /runs` takes them."""
    if isinstance(files, File | str | PathLike):
        raise TypeError("`files` takes a list, of File objects or of paths.")
    return [_as_json(each if isinstance(each, File) else _read(Path(each))) for each in files]


def in_result(file: File) -> dict[str, str]:
    return {"type": "file", **_as_json(file)}


def _as_json(file: File) -> dict[str, str]:
    return {"name": file.name, "media_type": file.media_type, "data": base64.b64encode(file.data).decode()}


def _read(path: Path) -> File:
    kind = mimetypes.guess_type(path)[0] or ""
    # Tables of types give some text files odd ones, and without one Sayso goes by the content.
    is_sure = kind.startswith(("image/", "text/")) or kind == "application/pdf"
    return File(path.name, path.read_bytes(), kind if is_sure else UNKNOWN_TYPE)


def _validated(value: object) -> File:
    match value:
        case File():
            return value
        case {"type": "file", "name": str(name), "media_type": str(kind), "data": str(data)}:
            return File(name, base64.b64decode(data), kind)
    raise ValueError("must be a File")
