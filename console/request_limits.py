"""Refuses a request that is too large or too frequent before Django, which reads every body whole, sees it."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from django.conf import settings
from django.http import HttpResponse

from console import errors, middleware, uploads
from console.long_polls import Message, Receive, Send
from console.postgresql import someone_waits
from console.rate_limits import RateLimiter
from runs.chat.tokens import TooFrequent
from runs.database import DATABASE_AWAY
from runs.streaming.watching import in_database
from sayso.sizes import MAX_REQUEST_BYTES, MAX_UPLOAD_BYTES

MAX_HEAD_BYTES = 64 * 1024
_STATIC = str(settings.STATIC_URL)


class RequestLimits:
    """ASGI middleware that limits the size of a request and the rate of each caller."""

    def __init__(self, application: Callable[[Any, Receive, Send], Awaitable[None]]) -> None:
        self._application = application
        self._rates = RateLimiter(settings.SAYSO_REQUESTS_PER_MINUTE)

    async def __call__(self, scope: Any, receive: Receive, send: Send) -> None:
        path, allowance, read = scope["path"], _Allowance(scope), 0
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
        if not await allowance.admits(int(dict(scope["headers"]).get(b"content-length", 0))):
            return await _answer(allowance.refusal(), send)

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
            return message if await allowance.admits(read) else {"type": "http.disconnect"}

        async def send_response(message: Message) -> None:
            responding.set()
            await send(message)

        await self._application(scope, receive_within_limit, send_response)
        if not await allowance.admits(read):
            await _answer(allowance.refusal(), send)
        return None


class _Allowance:
    """How large one request's body may be. Its caller is looked up only once it needs room for files."""

    def __init__(self, scope: Any) -> None:
        self._scope, self._takes_files = scope, uploads.takes_files(scope.get("method"), scope["path"])
        self._is_known: bool | None = None
        self._outage: BaseException | None = None
        self._too_soon: TooFrequent | None = None

    async def admits(self, size: int) -> bool:
        if size <= MAX_REQUEST_BYTES or not self._takes_files:
            return size <= MAX_REQUEST_BYTES
        if self._is_known is None:
            try:
                self._is_known = await in_database(uploads.is_known, self._scope)
            except DATABASE_AWAY as error:
                self._is_known, self._outage = False, error
            except TooFrequent as error:
                self._is_known, self._too_soon = False, error
        return self._is_known and size <= MAX_UPLOAD_BYTES

    def refusal(self) -> HttpResponse:
        path = self._scope["path"]
        if self._outage:
            return errors.bare_error(path, 503, "Unavailable", errors.explain_outage(self._outage))
        if self._too_soon:
            response = errors.bare_error(path, 429, self._too_soon.title, str(self._too_soon))
            response["Retry-After"] = str(self._too_soon.seconds)
            return response
        if self._is_known:
            return errors.bare_error(path, 413, "Too large", errors.TOO_BIG_WITH_FILES)
        if self._takes_files:  # A token that has expired must look the same as it does to a small request.
            detail = f"{errors.TOO_BIG} To send files beyond that, sign in or give a valid token."
            response = errors.bare_error(path, 401, "Unauthorized", detail)
            response["WWW-Authenticate"] = "Bearer"
            return response
        return errors.too_large(path)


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
