"""A request's files are accepted as people really send them, or refused with the cause before anything starts."""

import base64
import struct
import zlib

import pytest

from runs.models import Blob, Run
from sayso import Agent, File, files
from tests.support.api import problem
from tests.support.engine import Script, history
from tests.support.files import pdf, picture, sent

PHOTO = picture(format="JPEG")
DIGITS = sent(PHOTO)["data"]


@pytest.fixture
def post(engine, api):
    engine.load(Agent("chat", model=Script("Seen.").model))
    rae = api("rae")
    return lambda *given, input="Look.", **options: rae.post(
        "/runs", {"agent": "chat", "input": input, "files": list(given)}, **options
    )


def stored(response):
    assert response.status_code == 201, response.content
    return [each.opened() for each in history(Run(id=response.json()["id"])).files]


def claiming(width, height):
    data = picture().data
    header = b"IHDR" + struct.pack(">II", width, height) + data[24:29]
    return File("bomb.png", data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:], "image/png")


def webp_claiming(width, height):
    data = picture(format="WEBP", lossless=True).data
    return File("bomb.webp", data[:21] + struct.pack("<I", width - 1 | height - 1 << 14) + data[25:], "image/webp")


def test_a_file_is_accepted_as_browsers_and_phones_send_it(post):
    forms = [
        {"data": f"data:image/jpeg;base64,{DIGITS}", "media_type": None},
        {"data": base64.encodebytes(PHOTO.data).decode().replace("\n", "\r\n")},
        {"data": base64.urlsafe_b64encode(PHOTO.data).decode().rstrip("=")},
        {"name": "C:\\fakepath\\photo.jpeg"},
        *({"media_type": each} for each in ("", "image/jpg", "IMAGE/JPEG; q=1", files.UNKNOWN_TYPE, "image/heic")),
    ]
    assert stored(post(*(sent(PHOTO, **each) for each in forms))) == [PHOTO] * len(forms)
    assert Blob.objects.count() == 1


def test_text_is_accepted_as_windows_saves_it(post):
    table = File("a.csv", "naïve,1".encode("utf-8-sig"), "application/vnd.ms-excel")
    notes = File("b.txt", "naïve".encode("utf-16"), "text/plain")
    assert [each.media_type for each in stored(post(sent(table), sent(notes)))] == ["text/plain"] * 2


def test_a_photo_needs_no_words(post):
    assert stored(post(sent(PHOTO), input="")) == [PHOTO]


def test_a_bad_file_is_refused_with_its_cause(post):
    for given, cause in [
        (sent(PHOTO, data="not base64!"), "is not valid base64"),
        (sent(PHOTO, data=""), "is empty"),
        (sent(File("a.png", b"<script>", "image/png")), "said to be image/png, but its content is not"),
        (sent(pdf(), media_type="image/png"), "but its content is application/pdf"),
        (sent(PHOTO, media_type="text/plain"), "but its content is image/jpeg"),
        (sent(File("a.txt", b"\xe9\x00", "text/plain")), "is not text in UTF-8"),
        (sent(File("a.zip", b"PK\x03\x04", "application/zip")), "has the type 'application/zip'"),
        (sent(File("a.jpg", PHOTO.data[:-20], "image/jpeg")), "damaged or incomplete picture"),
        (sent(File("a.pdf", pdf().data[:100], "application/pdf")), "damaged or incomplete PDF"),
        (sent(claiming(50_000, 50_000)), "has 50,000 by 50,000 pixels"),
        (sent(claiming(6000, 6000)), "at most 34 million"),
        (sent(webp_claiming(4200, 4200)), "at most 17 million"),
    ]:
        assert cause in problem(post(sent(PHOTO), given), 422)
    assert (Run.objects.count(), Blob.objects.count()) == (0, 0)


def test_too_many_or_too_large_files_are_refused(post, monkeypatch):
    assert "there are 21 files" in problem(post(*[sent(PHOTO)] * 21), 422)
    monkeypatch.setattr(files, "MAX_TOTAL_BYTES", PHOTO.size)
    assert "MB in all" in problem(post(sent(PHOTO), sent(PHOTO)), 422)
    monkeypatch.setattr(files, "MAX_FILE_BYTES", PHOTO.size - 1)
    assert "'photo.jpeg' is larger than" in problem(post(sent(PHOTO)), 422)


def test_an_idempotency_key_covers_the_files(post):
    key = {"headers": {"Idempotency-Key": "one"}}
    assert post(sent(picture()), **key).json()["id"] == post(sent(picture()), **key).json()["id"]
    assert "a different request" in problem(post(sent(picture("blue")), **key), 409)
