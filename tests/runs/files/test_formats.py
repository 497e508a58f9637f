"""Every kind of picture becomes a JPEG that shows the same thing."""

import base64
import io

import pytest
from PIL import Image

from runs.files import formats

# 96 by 64 pixels and stored on its side, as an iPhone does. The right way up, its top third is red and the rest blue.
HEIC = base64.b64decode(
    "AAAAHGZ0eXBoZWljAAAAAG1pZjFoZWljbWlhZgAAAaFtZXRhAAAAAAAAACFoZGxyAAAAAAAAAABwaWN0AAAAAAAAAAAAAAAAAAAAADRpbG9jAA"
    "AAAERAAAIAAQAAAAABxQABAAAAAAAAACcAAgAAAAAB7AABAAAAAAAAACQAAAA4aWluZgAAAAAAAgAAABVpbmZlAgAAAAABAABodmMxAAAAABVp"
    "bmZlAgAAAQACAABFeGlmAAAAAA5waXRtAAAAAAABAAAA4GlwcnAAAADAaXBjbwAAAHhodmNDAQNwAAAAkAAAAAAAHvAA/P34+AAADwNgAAEAGE"
    "ABDAH//wNwAAADAJAAAAMAAAMAHroCQGEAAQArQgEBA3AAAAMAkAAAAwAAAwAeoDCBBZbqSSmubgIaDAgAAAMAyAAAAwAIQGIAAQAHRAHBcrAi"
    "QAAAABNjb2xybmNseAABAA0ABoAAAAAUaXNwZQAAAAAAAABgAAAAQAAAABBwaXhpAAAAAAMICAgAAAAJaXJvdAMAAAAYaXBtYQAAAAAAAAABAA"
    "EFgQIDBIUAAAAaaXJlZgAAAAAAAAAOY2RzYwACAAEAAQAAAFNtZGF0AAAAIygBrxmA93yFN//4oYf+a1r/r8S9//cdrX62zX/hxM7u1ezAAAAA"
    "BkV4aWYAAE1NACoAAAAIAAEBEgADAAAAAQAGAAAAAAAA"
)


def scaled(data):
    return Image.open(io.BytesIO(formats.scaled(data, 100)))


def test_a_heic_photo_is_turned_the_right_way_up_once():
    image = scaled(HEIC)
    assert (formats.detected_type(HEIC), image.size) == ("image/heic", (64, 96))
    assert image.getpixel((32, 5)) == pytest.approx((255, 0, 0), abs=30)


@pytest.mark.parametrize(
    ("mode", "colour", "format", "grey"),
    [
        ("RGBA", (0, 0, 0, 0), "PNG", 255),
        ("LA", (0, 0), "PNG", 255),
        ("I;16", 32768, "PNG", 127),
        ("1", 1, "PNG", 255),
        ("CMYK", (0, 0, 0, 127), "JPEG", 128),
        ("L", 90, "GIF", 90),
        ("RGB", (90, 90, 90), "WEBP", 90),
        ("RGB", (90, 90, 90), "AVIF", 90),
    ],
)
def test_any_mode_keeps_its_brightness_and_transparency_becomes_white(mode, colour, format, grey):
    Image.new(mode, (400, 2), colour).save(out := io.BytesIO(), format)
    assert scaled(out.getvalue()).getpixel((0, 0)) == pytest.approx((grey,) * 3, abs=4)


def test_only_a_jpeg_of_one_scan_may_have_the_most_pixels(monkeypatch):
    monkeypatch.setitem(formats.MAX_PIXELS, "JPEG", 100)
    Image.new("RGB", (40, 40), "red").save(out := io.BytesIO(), "JPEG")
    one_scan = out.getvalue()
    assert scaled(one_scan).size == (40, 40)

    at = one_scan.index(b"\xff\xda")
    first_of_three = one_scan[:at] + b"\xff\xda\x00\x08\x01\x01\x00\x00\x3f\x00" + one_scan[at + 14 :]
    with pytest.raises(formats.Unreadable, match="has 40 by 40 pixels"):
        scaled(first_of_three)
