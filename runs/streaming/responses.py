"""Lets an ordinary view answer with server-sent events.

Django keeps a thread for a request until its response has ended. So the view's response has only the headers, and the
body is left in a `Handover` for the ASGI middleware in `console.long_polls` to send once Django has finished.
"""

from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from copy import copy
from dataclasses import dataclass

from django.conf import settings
from django.contrib import auth
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.http.response import HttpResponseBase

from people import tokens
from people.credentials import bearer_of
from people.models import User
from people.roles import Actor
from runs.models import Run
from runs.selectors.access import find_run
from runs.selectors.status import statuses
from runs.streaming.events import Position, StreamEvent, not_an_id
from runs.streaming.following import follow
from sayso import codec
from sayso.exceptions import NotFound, Refusal

HANDOVER = "sayso.handover"
"""The key of a request's `Handover` in its ASGI scope."""
_HEADERS = {"Content-Type": "text/event-stream", "Cache-Control": "no-store, no-transform", "X-Accel-Buffering": "no"}


@dataclass
class Handover:
    """Where a view leaves the body of a stream."""

    count_open: Callable[[], tuple[int, int]]
    """Returns how many streams this process has open: in all, and with this request's token."""
    body: AsyncGenerator[bytes] | None = None
    farewell: bytes = b""
    """Sent last if the stream is cut short, as when this process stops."""


class TooManyStreams(Refusal):
    status = 429
    title = "Too many streams"


def run_stream(
    request: HttpRequest,
    run: Run,
    check: Callable[[], object] | None = None,
    *,
    most_per_token: int | None = None,
    shown: Callable[[StreamEvent], Awaitable[StreamEvent]] | None = None,
) -> HttpResponseBase:
    """Answer with the stream of a run that the caller may read, from the position that the request names.

    `shown` returns each event as a reader with fewer rights may see it.
    """
    # A browser that reconnects sends the header, and still has the older position in its address.
    position = Position.parse(request.headers.get("Last-Event-ID") or request.GET.get("after", ""))
    if position.run not in ("", run.id) or max(position.seq, position.told) > run.head_seq:
        raise not_an_id()
    if run.ended and position.told and position.told == statuses([run])[0].cause_seq:
        return HttpResponse(status=204)  # The one answer after which an `EventSource` does not ask again.
    events = follow(run.id, position, check or reader_check(request, run.id))

    async def frames() -> AsyncGenerator[bytes]:
        async with aclosing(events):
            async for event in events:
                yield frame(await shown(event) if shown else event)

    return event_stream(request, frames(), most_per_token=most_per_token)


def event_stream(
    request: HttpRequest, body: AsyncGenerator[bytes], *, most_per_token: int | None = None, farewell: bytes = b""
) -> HttpResponseBase:
    """Answer with a stream. `body` yields whole events, and may raise a `Refusal` to end it."""
    handover: Handover | None = getattr(request, "scope", {}).get(HANDOVER)
    if handover is None:  # Django's test client.
        return StreamingHttpResponse(body, headers=_HEADERS)
    in_all, with_token = handover.count_open()
    if settings.SAYSO_MAX_STREAMS and in_all >= settings.SAYSO_MAX_STREAMS:
        raise TooManyStreams(f"This web process has its {settings.SAYSO_MAX_STREAMS:,} streams open. Try again soon.")
    if most_per_token and with_token >= most_per_token:
        raise TooManyStreams(f"This token may have {most_per_token} streams open. Close one, and try again.")
    handover.body, handover.farewell = body, farewell
    return HttpResponse(headers=_HEADERS)


def frame(event: StreamEvent) -> bytes:
    """Return an event as it is sent. Its JSON is one line of ASCII, so no text can pass for a field or an event."""
    return f"id: {event.id}\nevent: {event.name}\ndata: {codec.dumps(event.data)}\n\n".encode()


def reader_check(request: HttpRequest, run_id: str) -> Callable[[], object]:
    """Return a function that raises a `Refusal` unless the request's token or session can still read the run."""

    actor_now = reader_of(request)
    return lambda: find_run(actor_now(), run_id)


def reader_of(request: HttpRequest) -> Callable[[], Actor]:
    """Return a function that gives the request's actor with their rights as they are then, or raises `NotFound`."""

    def actor_now() -> Actor:
        if (actor := _actor_now(request)) is None:
            raise NotFound("The token or session that opened this stream has ended.")
        return actor

    return actor_now


def _actor_now(request: HttpRequest) -> Actor | None:
    if request.path.startswith("/api/"):
        return tokens.authenticate(bearer_of(request))
    again = copy(request)
    again.session = type(request.session)(request.session.session_key)
    user = auth.get_user(again)
    return user.as_actor() if isinstance(user, User) else None
