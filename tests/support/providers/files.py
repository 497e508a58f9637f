"""What the providers accept of pictures and PDFs. Each stand-in has its `Limits` as `file_limits`."""

import base64
import io
import json
from dataclasses import dataclass

import pypdf
from PIL import Image, UnidentifiedImageError

MB = 2**20
PDF = "application/pdf"


def files_in(value):
    """Each file of a request as (media type, base64), in any of the providers' forms."""
    match value:
        case {"source": {"type": "base64", "media_type": kind, "data": data}}:
            yield kind, data
        case {"inlineData": dict(blob)} | {"inline_data": dict(blob)}:
            yield blob.get("mimeType") or blob["mime_type"], blob["data"]
        case (
            {"type": "image_url", "image_url": {"url": url}}
            | {"type": "input_image", "image_url": str(url)}
            | {"type": "file", "file": {"file_data": url, "filename": _}}
            | {"type": "input_file", "file_data": url, "filename": _}
        ):
            yield tuple(url.removeprefix("data:").split(";base64,"))
        case dict():
            yield from files_in(list(value.values()))
        case list():
            for item in value:
                yield from files_in(item)


def received(body):
    """Each file of a request as (media type, bytes)."""
    return [(kind, base64.urlsafe_b64decode(data)) for kind, data in files_in(body)]


@dataclass(frozen=True)
class Limits:
    types: tuple
    request_bytes: int
    pictures: int
    pages: int
    picture_base64: int = 20 * MB * 4 // 3
    edge: int | None = None
    edge_above_twenty: int | None = None

    def __call__(self, server, body):
        if not (files := received(body)):
            return
        if len(json.dumps(body)) > self.request_bytes:
            yield "The request is too large."
        pictures = [each for each in files if each[0] != PDF]
        if len(pictures) > self.pictures:
            yield "Too many images."
        for kind, data in pictures:
            yield from self._picture_problems(kind, data, len(pictures))
        readers = [pypdf.PdfReader(io.BytesIO(data)) for kind, data in files if kind == PDF]
        if any(each.is_encrypted for each in readers):
            yield "The PDF is password protected."
        elif sum(len(each.pages) for each in readers) > self.pages:
            yield "Too many PDF pages."

    def _picture_problems(self, kind, data, count):
        try:
            image = Image.open(io.BytesIO(data))
        except UnidentifiedImageError:
            yield "Could not process the image."
            return
        if kind.removeprefix("image/") not in self.types or image.get_format_mimetype() != kind:
            yield f"Unsupported or mismatched image type {kind}."
        if len(data) * 4 // 3 > self.picture_base64:
            yield "The image is too large."
        if (edge := self.edge_above_twenty if count > 20 else self.edge) and max(image.size) > edge:
            yield "The image's dimensions are too large."


# https://docs.claude.com/en/docs/vision, and its SDK's `Base64ImageSourceParam`.
ANTHROPIC = Limits(("jpeg", "png", "gif", "webp"), 32 * MB, 100, 100, 5 * MB, edge=8000, edge_above_twenty=2000)
# OpenAI's guides "Images and vision" and "File inputs". The lower of their two sizes for a request is that for PDFs.
OPENAI = Limits(("jpeg", "png", "gif", "webp"), 32 * MB, 500, 100)
# https://firebase.google.com/docs/ai-logic/input-file-requirements
GEMINI = Limits(("jpeg", "png", "webp"), 20 * 10**6, 3000, 1000)
