"""Serves `Tools` as a Django view, an ASGI application and a WSGI application."""

import logging
import sys
from collections.abc import Awaitable, Callable, Mapping
from http.client import responses
from typing import Any

from sayso_client.serving.protocol import Answer, json_answer

log = logging.getLogger("sayso_client.serving")
Wait = Callable[[Awaitable[Any]], Any]
"""Returns the result of an awaitable to code that is not async."""


async def awaited(awaitable: Awaitable[Any]) -> Any:
    return await awaitable


def as_request(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function outside Django's own handlers, and then close this thread's old connections as they would."""
    try:
        return function(*arguments)
    finally:
        for connection in _django_connections():
            connection.close_if_unusable_or_obsolete()


def roll_back_request() -> None:
    """Undo what was written under `ATOMIC_REQUESTS`. Django commits whenever a view returns, even a refusal."""
    for connection in _django_connections():
        if connection.settings_dict["ATOMIC_REQUESTS"] and connection.in_atomic_block:
            connection.set_rollback(True)


def _django_connections() -> list[Any]:
    """Return this thread's connections, without importing Django into an application that has none."""
    db = sys.modules.get("django.db")
    return db.connections.all(initialized_only=True) if db and sys.modules["django.conf"].settings.configured else []


def django_view(
    answer: Callable[[bytes, Mapping[str, str], Wait], Answer], limit: Callable[[], int]
) -> Callable[..., Any]:
    """Return a view that is not async, since `ATOMIC_REQUESTS` allows no other. Under ASGI, Django gives it a thread.

    asgiref brings an async function's queries back to that thread, and so into the request's transaction.
    """

    def sayso_tools(request: Any, **_: Any) -> Any:
        from asgiref.sync import async_to_sync
        from django.http import HttpResponse

        if request.method != "POST":
            made = _only_post()
        else:
            body = request.read(limit() + 1)
            try:
                made = answer(body, request.headers, async_to_sync(awaited))
            except Exception as error:
                # Django answers Http404, PermissionDenied and others with a 4xx, which says that nothing happened.
                raise RuntimeError(f"A tool raised {type(error).__name__}.") from error
        return HttpResponse(made.body, status=made.status, headers=made.headers)

    # As `csrf_exempt` and `login_not_required` do. The signature takes the place of both checks.
    vars(sayso_tools).update(csrf_exempt=True, login_required=False)
    return sayso_tools


class AsgiApplication:
    """It is a class because Starlette's `Route` would take a function for a view."""

    def __init__(
        self, answer: Callable[[bytes, Mapping[str, str]], Awaitable[Answer]], limit: Callable[[], int]
    ) -> None:
        self._answer, self._limit = answer, limit

    async def __call__(self, scope: Any, receive: Callable[[], Any], send: Callable[[Any], Any]) -> None:
        if scope["type"] == "lifespan":
            for stage in ("startup", "shutdown"):
                await receive()
                await send({"type": f"lifespan.{stage}.complete"})
            return
        if scope["type"] != "http":
            await send({"type": "websocket.close"})
            return
        body, has_more = bytearray(), True
        while has_more and len(body) <= self._limit():
            if (message := await receive())["type"] == "http.disconnect":
                return
            body += message.get("body", b"")
            has_more = message.get("more_body", False)
        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
        try:
            made = await self._answer(bytes(body), headers) if scope["method"] == "POST" else _only_post()
        except Exception as error:
            made = _failure(error)
        sent = [(name.lower().encode(), value.encode()) for name, value in _headers_of(made)]
        await send({"type": "http.response.start", "status": made.status, "headers": sent})
        await send({"type": "http.response.body", "body": made.body})


def wsgi_application(
    answer: Callable[[bytes, Mapping[str, str]], Answer], limit: Callable[[], int]
) -> Callable[..., list[bytes]]:
    def sayso_tools(environ: dict[str, Any], start_response: Callable[..., Any]) -> list[bytes]:
        stated, most = environ.get("CONTENT_LENGTH") or "", limit() + 1
        if stated.isdecimal() and len(stated) < 20:
            length = min(int(stated), most)
        else:  # A proxy may have sent it on in chunks.
            length = most if environ.get("wsgi.input_terminated") else 0
        body = environ["wsgi.input"].read(length)
        headers = {name[5:].replace("_", "-"): value for name, value in environ.items() if name.startswith("HTTP_")}
        try:
            made = as_request(answer, body, headers) if environ["REQUEST_METHOD"] == "POST" else _only_post()
        except Exception as error:
            made = _failure(error)
        start_response(f"{made.status} {responses[made.status]}", _headers_of(made))
        return [made.body]

    return sayso_tools


def _headers_of(answer: Answer) -> list[tuple[str, str]]:
    return [*answer.headers.items(), ("Content-Length", str(len(answer.body)))]


def _only_post() -> Answer:
    answer = json_answer({"error": "This address serves tools to Sayso, and takes only its signed POST requests."}, 405)
    answer.headers["Allow"] = "POST"
    return answer


def _failure(error: Exception) -> Answer:
    """Log a tool's exception and answer 500. An enclosing application's handler might have answered with a 4xx."""
    log.error("A tool failed.", exc_info=error)
    return json_answer({"error": f"The tool raised {type(error).__name__}. The application's log has more."}, 500)
