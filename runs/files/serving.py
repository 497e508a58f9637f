"""Serves files so that none can run a script in the browser. The caller has checked the right to see them."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, Literal

from django.http import HttpResponse
from django.utils.http import content_disposition_header
from pydantic import BaseModel, Field

from runs.files import formats
from runs.files.formats import Unreadable
from runs.journal.blobs import Blobs
from runs.models import Run
from runs.redaction.masking import Mask, mask_of
from sayso.exceptions import Invalid, NotFound
from sayso.files import UNKNOWN_TYPE

FileSize = Literal["small", "large"] | None
_BYTES = {"type": "string", "format": "binary"}
FILE_RESPONSE = {"responses": {200: {"description": "The file's bytes.", "content": {"*/*": {"schema": _BYTES}}}}}


class FileOut(BaseModel):
    name: str
    media_type: str
    size: int = Field(description="In bytes.")
    sha256: str


def response_for(run: Run, files: Iterable[Mapping[str, Any]], sha256: str, size: str | None = None) -> HttpResponse:
    """Return the one of these files that has this hash, or with `size` a scaled copy of a picture."""
    if (file := next((each for each in files if each["sha256"] == sha256), None)) is None:
        raise NotFound("There is no such file here.")
    blobs = Blobs(run.conversation)
    if not size:
        return response_with(run, file, blobs.get(sha256))
    if size not in formats.EDGES:
        raise Invalid.at({"size": f"must be {' or '.join(formats.EDGES)}"})
    try:
        return _response(f"{size}.jpg", formats.scaled_copy(blobs, sha256, size), formats.JPEG)
    except Unreadable:
        raise Invalid.at({"size": "is only for a picture that can be read"}) from None


def response_with(run: Run, file: Mapping[str, Any], data: bytes) -> HttpResponse:
    """Return a file's bytes. Only a PDF or a picture that is what its type says is shown in place."""
    mask, kind = mask_of(run), formats.detected_type(data)
    is_shown = kind == formats.plain_type(file["media_type"]) and kind != formats.HEIC
    return _response(mask.value(file["name"]), masked(mask, data), kind if is_shown else None)


def attachment(name: str, data: bytes) -> HttpResponse:
    """Return bytes that are masked already, for the browser to save and never to show."""
    return _response(name, data, None)


def masked(mask: Mask, data: bytes) -> bytes:
    """Return a text file's bytes with secrets hidden. Any other file stays as it is."""
    if mask.patterns and not formats.detected_type(data):
        with suppress(Unreadable):
            text = formats.text_of(data)
            return data if (hidden := mask.value(text)) == text else str(hidden).encode()
    return data


def _response(name: str, data: bytes, shown_as: str | None) -> HttpResponse:
    response = HttpResponse(data, content_type=shown_as or UNKNOWN_TYPE)
    name = "".join(each if each.isprintable() and each not in "/\\" else "_" for each in name[-150:])
    response["Content-Disposition"] = content_disposition_header(not shown_as, name or "file") or ""
    # A browser's PDF viewer does not start in a sandbox. It is isolated from the page by the browser itself.
    confined = "object-src 'self'" if shown_as == formats.PDF else "sandbox"
    response["Content-Security-Policy"] = f"default-src 'none'; frame-ancestors 'self'; {confined}"
    response["X-Frame-Options"], response["X-Content-Type-Options"] = "SAMEORIGIN", "nosniff"
    return response
