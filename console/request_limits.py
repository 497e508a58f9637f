"""Refuses a request that is too large or too frequent before Django, which reads every body whole, sees it."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from django.conf import settings
from django.http import HttpResponse

from console import errors, middleware
from console.long_polls import Message, Receive, Send
from console.postgresql import someone_waits
from console.rate_limits import RateLimiter

MAX_HEAD_BYTES = 64 * 1024
_STATIC = str(settings.STATIC_URL)


class RequestLimits:
    """ASGI middleware that limits the size of a request and the rate of each caller."""

    def __init__(self, application: Callable[[Any, Receive, Send], Awaitable[None]]) -> None:
        self._application = application
        self._rates = RateLimiter(settings.SAYSO_REQUESTS_PER_MINUTE)

    async def __call__(self, scope: Any, receive: Receive, send: Send) -> None:
        path, most, read = scope["path"], settings.DATA_UPLOAD_MAX_MEMORY_SIZE, 0
        someone_waits.set(True)
        if _head_bytes(scope) > MAX_HEAD_BYTES:  # The server refuses only a head that is still arriving.
            detail = f"A request's address and headers may be at most {MAX_HEAD_BYTES >> 10} kB."
            return await _answer(errors.bare_error(path, 400, "Bad request", detail), send)
        is_free = path in middleware.PROBES or path.startswith(_STATIC)
        if not is_free and (seconds := self._rates.admit(scope)):
            detail = f"One caller may make {self._rates.per_minute:,} requests a minute. Try again in {seconds} s."
            response = errors.bare_error(path, 429, "Too many requests", detail)
            response["Retry-After"] = str(seconds)
            return await _answer(response, send)
        if int(dict(scope["headers"]).get(b"content-length", 0)) > most:
            return await _answer(errors.too_large(path), send)

        has_body, responding = False, asyncio.Event()

        async def receive_within_limit() -> Message:
            nonlocal read, has_body
            # Django cancels a request whose client hangs up, and skips the rest of its middleware. A browser hangs up
            # on a double tap, when the view has acted and its response has yet to be stored for the second copy.
            if has_body:
                await responding.wait()
            message = await receive()
            read += len(message.get("body", b""))
            has_body = not message.get("more_body")
            # A chunked body does not say how long it is. Django drops a request whose sender seems to have gone.
            return {"type": "http.disconnect"} if read > most else message

        async def send_response(message: Message) -> None:
            responding.set()
            await send(message)

        await self._application(scope, receive_within_limit, send_response)
        if read > most:
            await _answer(errors.too_large(path), send)
        return None


def _head_bytes(scope: Any) -> int:
    return len(scope["path"]) + len(scope["query_string"]) + sum(len(name + value) for name, value in scope["headers"])


async def _answer(response: HttpResponse, send: Send) -> None:
    """Send a response before the request has been read.

    The connection stays open and uvicorn discards the rest. Closed, many clients would never read the answer.
    """
    response["Content-Length"], response["Cache-Control"] = str(len(response.content)), "no-store"
    headers = [(name.encode(), value.encode()) for name, value in response.items()]
    await send({"type": "http.response.start", "status": response.status_code, "headers": headers})
    await send({"type": "http.response.body", "body": response.content})
