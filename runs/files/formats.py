"""Tells what a file really is, and reads pictures, PDFs and text within bounds. Its libraries load on first use."""

import io
import logging
import re
import threading
from typing import TYPE_CHECKING

from runs.journal.blobs import Blobs

if TYPE_CHECKING:
    from PIL.Image import Image
    from PIL.ImageFile import ImageFile

PDF, JPEG, HEIC = "application/pdf", "image/jpeg", "image/heic"
_SIGNATURES = {
    PDF: rb"(\xef\xbb\xbf)?\s{0,1000}%PDF-",
    JPEG: rb"\xff\xd8\xff",
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
    "image/avif": rb"....ftypavi[fs]",
    HEIC: rb"....ftyp(hei[cxms]|hev[cx]|m[is]f1)",
}
PICTURES = frozenset(_SIGNATURES) - {PDF}
_ALIASES = {
    "image/jpg": JPEG,
    "image/pjpeg": JPEG,
    "image/x-png": "image/png",
    "image/heif": HEIC,
    "image/heic-sequence": HEIC,
    "image/heif-sequence": HEIC,
    "application/x-pdf": PDF,
}
_TEXT_TYPES = re.compile(r"text/.+|message/rfc822|.+[/+](json|xml|yaml)|application/(x-ndjson|x-yaml|csv|sql|toml)")
MAX_PIXELS = {"JPEG": 64_000_000, "HEIF": 64_000_000, "PNG": 34_000_000, "GIF": 34_000_000}
MAX_OTHER_PIXELS = 17_000_000
"""A WebP or an AVIF takes about 16 bytes a pixel to decode, and a few dozen bytes of one can have any size."""
MAX_JPEG_PIXELS = 210_000_000
"""A baseline JPEG is decoded at as little as an eighth of its width, so even a phone's largest needs little memory."""
EDGES = {"small": 640, "large": 1568}
"""The longest side of a copy for a page, and of one for a model. Providers scale a larger one down or refuse it."""
_decoding = threading.BoundedSemaphore(2)
logging.getLogger("pypdf").setLevel(logging.CRITICAL)  # Its warnings quote the document.


class Unreadable(Exception):
    """A file cannot be read as its type. The message goes on from the file's name."""


def plain_type(media_type: str) -> str:
    """Return a media type under its usual name, without parameters."""
    bare = media_type.partition(";")[0].strip().lower()
    return _ALIASES.get(bare, bare)


def detected_type(data: bytes) -> str | None:
    """Return the type of a picture or a PDF by its first bytes, or None for anything else."""
    return next((kind for kind, signature in _SIGNATURES.items() if re.match(signature, data, re.DOTALL)), None)


def is_text_type(media_type: str) -> bool:
    return bool(_TEXT_TYPES.fullmatch(plain_type(media_type)))


def text_of(data: bytes) -> str:
    """Return a text file's content. It is UTF-8, or UTF-16 with a byte order mark."""
    try:
        text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeDecodeError:
        raise Unreadable("is not text in UTF-8") from None
    if "\0" in text:
        raise Unreadable("is not text in UTF-8")
    return text


def page_count(data: bytes) -> int | None:
    """Return how many pages a PDF has, or None if it needs a password."""
    import pypdf

    try:
        reader = pypdf.PdfReader(io.BytesIO(data))
        return None if reader.is_encrypted and not reader.decrypt("") else len(reader.pages)
    except Exception:  # A damaged file makes the library raise nearly anything.
        raise Unreadable("is a damaged or incomplete PDF") from None


def scaled(data: bytes, edge: int) -> bytes:
    """Return a picture as a JPEG of at most `edge` pixels a side, the right way up and without its metadata."""
    from PIL import Image, ImageOps

    out = io.BytesIO()
    try:
        with _decoding, _opened(data) as picture:
            most = MAX_PIXELS.get(picture.format or "", MAX_OTHER_PIXELS)
            most = MAX_JPEG_PIXELS if _is_one_scan(picture, data) else most
            if picture.width * picture.height > most:
                size = f"{picture.width:,} by {picture.height:,} pixels"
                raise Unreadable(f"has {size}, and at most {most // 10**6} million are accepted")
            shrink = min(1, edge / max(picture.size))
            picture.draft(None, (max(1, int(picture.width * shrink)), max(1, int(picture.height * shrink))))
            small = _in_colour(picture)
            small.thumbnail((edge, edge), Image.Resampling.LANCZOS)
            small = ImageOps.exif_transpose(small).convert("RGBA")
            flat = Image.new("RGB", small.size, "white")
            flat.paste(small, mask=small)
            flat.save(out, "JPEG", quality=85)
    except Unreadable:
        raise
    except Exception:  # As for a PDF.
        raise Unreadable("is a damaged or incomplete picture") from None
    return out.getvalue()


def scaled_copy(blobs: Blobs, sha256: str, size: str) -> bytes:
    """Return a stored picture in one of the sizes of `EDGES`. It is scaled only the first time."""
    return blobs.derived(sha256, size, lambda data: scaled(data, EDGES[size]))


def dimensions(data: bytes) -> tuple[int, int]:
    """Return the width and height of a picture that `scaled` made."""
    return _opened(data).size


def _is_one_scan(picture: "ImageFile", data: bytes) -> bool:
    """Check whether a picture that has just been opened is a JPEG whose first scan holds all of it.

    Any other JPEG is kept whole in memory while it is decoded. Opening one reads to the end of that scan's header.
    """
    if picture.format != "JPEG" or picture.info.get("progressive") or not picture.fp:
        return False
    has_three_components = data[: picture.fp.tell()][-14:].startswith(b"\xff\xda\x00\x0c\x03")
    return picture.mode == "L" or (picture.mode == "RGB" and has_three_components)


def _in_colour(picture: "Image") -> "Image":
    """Return a picture in a mode that scales smoothly. Converting 16 bits of grey directly would turn them white."""
    if picture.mode.startswith("I"):
        return picture.point(lambda value: value / 257).convert("L")
    return picture if picture.mode in ("RGB", "RGBA", "L") else picture.convert("RGBA")


def _opened(data: bytes) -> "ImageFile":
    """Read a picture's header with the one decoder for its type, leaving Pillow's settings to users' own tools."""
    from pi_heif import HeifImageFile
    from PIL import AvifImagePlugin, GifImagePlugin, JpegImagePlugin, PngImagePlugin, WebPImagePlugin

    decoders = {
        JPEG: JpegImagePlugin.JpegImageFile,
        "image/png": PngImagePlugin.PngImageFile,
        "image/gif": GifImagePlugin.GifImageFile,
        "image/webp": WebPImagePlugin.WebPImageFile,
        "image/avif": AvifImagePlugin.AvifImageFile,
        HEIC: HeifImageFile,
    }
    picture: ImageFile = decoders[detected_type(data) or ""](io.BytesIO(data))
    return picture
