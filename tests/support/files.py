"""Real pictures and PDFs, made on the spot."""

import base64
import io
import random
from functools import cache

import pypdf
from PIL import Image

from sayso import File


def picture(colour="red", size=(40, 30), format="PNG", name=None, **options):
    out = io.BytesIO()
    Image.new("RGB", size, colour).save(out, format, **options)
    return File(name or f"photo.{format.lower()}", out.getvalue(), f"image/{format.lower()}")


@cache
def phone_photo():
    """12 megapixels and over 12 MB, stored on its side as a phone does. The right way up, its top is red."""
    image = Image.frombytes("L", (4032, 3024), random.Random(1).randbytes(4032 * 3024)).convert("RGB")
    image.paste("red", (0, 0, 200, 3024))
    exif, out = Image.Exif(), io.BytesIO()
    exif[0x0112], exif[0x010F] = 6, "Phonemaker"
    image.save(out, "JPEG", quality=97, exif=exif)
    return File("IMG_0001.jpg", out.getvalue(), "image/jpeg")


def pdf(pages=1, name="receipt.pdf", password=None):
    writer, out = pypdf.PdfWriter(), io.BytesIO()
    for _ in range(pages):
        writer.add_blank_page(200, 200)
    writer.add_metadata({"/Title": name})
    if password:
        writer.encrypt(password, algorithm="AES-128")
    writer.write(out)
    return File(name, out.getvalue(), "application/pdf")


def sent(file, **changes):
    """A file as the API takes it."""
    return {"name": file.name, "media_type": file.media_type, "data": base64.b64encode(file.data).decode(), **changes}
