"""Checks the files of a request, before anything is stored."""

import mimetypes
import re
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from django.http import HttpRequest
from pydantic import Field

from runs.files import formats
from runs.files.formats import Unreadable
from runs.schemas import Body
from sayso import File, files
from sayso.exceptions import Invalid

MAX_NAME = 200
# What a browser sends when it does not know. Windows calls a CSV file Excel's.
_VAGUE_TYPES = ("", files.UNKNOWN_TYPE, "binary/octet-stream", "application/vnd.ms-excel", "image/*")


class FileIn(Body):
    name: str
    media_type: str | None = Field(default=None, description="Without it, the content decides.")
    data: str = Field(description="Base64, or a `data:` URL.")


def decoded(given: Sequence[FileIn] | None) -> list[File]:
    """Return the files of a request's body. Raises `Invalid` for bad base64."""
    found = []
    for index, each in enumerate(given or ()):
        try:
            found.append(files.from_base64(each.name, each.data, each.media_type))
        except ValueError as error:
            raise Invalid.at({f"files.{index}": f"the data of {_name(each.name)!r} {error}"}) from None
    return found


def uploaded(request: HttpRequest) -> list[File]:
    """Return the files that a page's form has sent."""
    return [File(each.name or "", each.read(), each.content_type or "") for each in request.FILES.getlist("files")]


def read(path: str | PathLike[str]) -> File:
    """Return the file at a path. Raises `Invalid` if it cannot be read."""
    path = Path(path).expanduser()
    try:
        with path.open("rb") as opened:
            data = opened.read(files.MAX_FILE_BYTES + 1)
    except OSError as error:
        raise Invalid(f"The file {path} cannot be read: {error.strerror}.") from None
    kind = mimetypes.guess_type(path)[0] or ""
    return File(path.name, data, kind if _is_accepted(kind) else files.UNKNOWN_TYPE)


def accepted(given: Sequence[File]) -> list[File]:
    """Return a request's files under plain names and their real types, or raise `Invalid` with the cause."""
    if excess := files.excess(given):
        raise Invalid.at({"files": excess})
    found = []
    for index, file in enumerate(given):
        try:
            found.append(File(_name(file.name), file.data, _real_type(file)))
        except Unreadable as problem:
            raise Invalid.at({f"files.{index}": f"{_name(file.name)!r} {problem}"}) from None
    return found


def _is_accepted(kind: str) -> bool:
    return kind == formats.PDF or kind in formats.PICTURES or formats.is_text_type(kind)


def _real_type(file: File) -> str:
    stated, detected = formats.plain_type(file.media_type), formats.detected_type(file.data)
    is_vague = stated in _VAGUE_TYPES
    if not file.data:
        raise Unreadable("is empty")
    if not (is_vague or _is_accepted(stated)):
        raise Unreadable(f"has the type {stated[:80]!r}. Send a JPEG, PNG, HEIC, WebP, AVIF, GIF, PDF or text file")
    if detected is None and (is_vague or formats.is_text_type(stated)):
        try:
            formats.text_of(file.data)
        except Unreadable:
            if is_vague:
                raise Unreadable("is not a picture, a PDF or text in UTF-8") from None
            raise
        return "text/plain" if is_vague or len(stated) > 100 or not stated.isprintable() else stated
    # A browser takes the type from the file's name, and phones and apps convert a picture without renaming it.
    if not (is_vague or detected == stated or {detected, stated} <= formats.PICTURES):
        raise Unreadable(f"is said to be {stated[:80]}, but its content is {detected or 'not'}")
    assert detected
    if detected == formats.PDF:
        formats.page_count(file.data)
    else:
        formats.scaled(file.data, 64)
    return detected


def _name(given: str) -> str:
    """Return a name without its folder or invisible characters. A long one keeps its end, which has its extension."""
    last = re.split(r"[/\\]", given[-1000:])[-1]
    return "".join(each if each.isprintable() else " " for each in last).strip()[-MAX_NAME:] or "file"
