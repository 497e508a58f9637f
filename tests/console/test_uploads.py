"""Only the routes that take files admit a large body, and only from a caller who is known."""

import asyncio
import json

import httpx
import pytest
from django.conf import settings

from console.asgi import application
from people.roles import COMMAND_LINE
from people.tokens import add_token
from sayso import workflow
from tests.support.api import Customer
from tests.support.files import phone_photo, sent

MB = 2**20


@pytest.fixture(autouse=True)
def agent(engine):
    engine.load(workflow(name="w")(lambda ctx, input: None))


def post(path, token=None, headers=None, **options):
    given = ({"Authorization": f"Bearer {token}"} if token else {}) | (headers or {})
    client = httpx.AsyncClient(transport=httpx.ASGITransport(application), base_url="http://localhost", headers=given)
    return asyncio.run(client.post(path, **options))


def test_a_phone_photo_is_admitted_with_a_token_a_chat_token_or_a_sign_in(api, signed_in):
    body = json.dumps({"agent": "w", "input": "", "files": [sent(phone_photo())]})
    for token in (add_token(COMMAND_LINE, "rae"), Customer(api("rae"), "w").token):
        assert post("/api/v1/runs", token, content=body).status_code == 201
    session, csrf = signed_in("rae").cookies[settings.SESSION_COOKIE_NAME].value, "a" * 32
    cookies = {"Cookie": f"{settings.SESSION_COOKIE_NAME}={session}; {settings.CSRF_COOKIE_NAME}={csrf}"}
    form = {"data": {"agent": "w", "csrfmiddlewaretoken": csrf}, "files": {"files": ("a.jpg", phone_photo().data)}}
    assert post("/runs/new/", headers=cookies, **form).status_code == 302


def test_any_other_large_body_is_refused_unread():
    token, taken = add_token(COMMAND_LINE, "rae"), []

    async def body():
        taken.append(1)
        yield b""

    def status(path, token, size):
        return post(path, token, {"Content-Length": str(size * MB)}, content=body()).status_code

    assert [status("/api/v1/runs", each, 6) for each in (None, "sayso_x", "sayso_chat_x")] == [401] * 3
    assert [status("/runs/new/", None, 6), status("/api/v1/signals", token, 6)] == [401, 413]
    assert (status("/api/v1/runs", token, 62), taken) == (413, [])


def test_the_room_for_files_is_no_room_for_other_values():
    body = b'{"agent": "w", "input": [' + b"[]," * 2 * MB + b"1]}"
    refusal = post("/api/v1/runs", add_token(COMMAND_LINE, "rae"), content=body).json()
    assert (refusal["status"], "at most 5 MB" in refusal["detail"]) == (413, True)
