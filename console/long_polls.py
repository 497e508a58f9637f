"""Holds long polls and streams with neither a thread nor a database connection.

A view that would like to wait answers at once, and names the run in a header, with its state or its head. That answer
is kept back here, and the request is put to Django again once that has changed. A view that streams leaves its body in
a `Handover`, and that is sent from here. One query watches all their runs.
"""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator
from contextlib import aclosing, contextmanager, suppress
from typing import Any

from people.credentials import bearer_in
from runs.api import WAIT_HEADER
from runs.streaming.responses import HANDOVER, Handover
from runs.streaming.watching import watch_run
from sayso.exceptions import Refusal

Message = Any
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
_HEADER = WAIT_HEADER.lower().encode()
MAX_THREADS = 20
"""Django starts a thread for each request, and many polls can wake at once. PostgreSQL's pool is of this size."""
HEARTBEAT_SECONDS = 15.0
"""Proxies close a connection that is silent for long, and a write is also what finds a reader that has vanished."""
_OPENING = b"retry: 1000\n\n"
_HEARTBEAT = b":\n\n"


class LongPolls:
    """ASGI middleware that holds back the response to a `?wait=` request until its run changes, and sends streams."""

    def __init__(self, application: Callable[[Any, Receive, Send], Awaitable[None]]) -> None:
        self._application = application
        self._thread_limit = asyncio.Semaphore(MAX_THREADS)
        self._held: dict[asyncio.Event, asyncio.AbstractEventLoop] = {}
        self._streams: Counter[str | None] = Counter()
        """How many are open with each token, and under None in all."""
        self._stopping = False

    def stop(self) -> None:
        """Answer every long poll and end every stream, now and from now on. Any thread may call this."""
        self._stopping = True
        for woken, loop in self._held.copy().items():
            loop.call_soon_threadsafe(woken.set)

    async def __call__(self, scope: Any, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._application(scope, receive, send)
        token = bearer_in(scope)
        handover = scope[HANDOVER] = Handover(lambda: (self._streams[None], self._streams[token]))
        head: list[Message] = []

        async def send_unless_streamed(message: Message) -> None:
            if handover.body is None:
                await send(message)
            else:
                head.append(message)

        if scope["method"] == "GET" and (b"wait=" in scope["query_string"] or scope["path"].endswith("/stream")):
            for message in await self._await_response(scope):
                await send_unless_streamed(message)
        else:
            await self._application(scope, receive, send_unless_streamed)
        if handover.body and head:
            self._streams.update([None, token])
            try:
                await self._send_stream(head[0], handover.body, handover.farewell, receive, send)
            finally:
                self._streams.subtract([None, token])
                if not self._streams[token]:
                    del self._streams[token]
        return None

    @contextmanager
    def _woken_by_stop(self, woken: asyncio.Event) -> Iterator[None]:
        self._held[woken] = asyncio.get_running_loop()
        if self._stopping:
            woken.set()
        try:
            yield
        finally:
            del self._held[woken]

    # Long polls.

    async def _await_response(self, scope: Any) -> list[Message]:
        """Return the messages of the first response that does not ask to wait, or else of the last in time."""
        began = time.monotonic()
        while True:
            answer = await self._get_response(scope)
            wait_header = next((value for name, value in answer[0]["headers"] if name.lower() == _HEADER), None)
            if wait_header is None:
                break
            run_id, seen, seconds = wait_header.decode().split()
            if (deadline := began + float(seconds)) <= time.monotonic():
                break
            await self._wait_for_change(run_id, seen, deadline)
            if self._stopping:  # There may be no time left to put every request again.
                break
        return [_without_header(answer[0], _HEADER), *answer[1:]]

    async def _get_response(self, scope: Any) -> list[Message]:
        """Put the request to Django, and return the messages of its response without sending them."""
        request: asyncio.Queue[Message] = asyncio.Queue()
        request.put_nowait({"type": "http.request"})
        answer: asyncio.Queue[Message] = asyncio.Queue()
        async with self._thread_limit:
            await self._application(dict(scope), request.get, answer.put)
        return [answer.get_nowait() for _ in range(answer.qsize())]

    async def _wait_for_change(self, run_id: str, seen: str, deadline: float) -> None:
        """Wait until the run no longer has what was `seen`, which is either its state or its head."""
        with watch_run(run_id) as watch, self._woken_by_stop(watch.woken):
            while not self._stopping and (left := deadline - time.monotonic()) > 0:
                await watch.wait(left)
                if watch.standing and seen not in (watch.standing.state, str(watch.standing.head_seq)):
                    break

    # Streams.

    async def _send_stream(
        self, head: Message, body: AsyncGenerator[bytes], farewell: bytes, receive: Receive, send: Send
    ) -> None:
        """Send a stream until it ends, its reader leaves or stops reading, or this process stops."""
        over = asyncio.Event()

        async def write(chunk: bytes, *, is_last: bool = False) -> None:
            # The server's `send` waits while its buffer is full, so a slow reader holds up only its own stream.
            async with asyncio.timeout(1 if is_last else 4 * HEARTBEAT_SECONDS):
                await send({"type": "http.response.body", "body": chunk, "more_body": not is_last})

        async def write_body() -> None:
            with suppress(Refusal, TimeoutError):  # A reader that asks again is told why it was refused.
                async with aclosing(body):
                    async for chunk in body:
                        await write(chunk)

        async def write_heartbeats() -> None:
            with suppress(TimeoutError):
                while True:
                    await asyncio.sleep(HEARTBEAT_SECONDS)
                    await write(_HEARTBEAT)

        async def await_disconnect() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass

        await send(_without_header(head, b"content-length"))
        await write(_OPENING)
        with self._woken_by_stop(over):
            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(each()) for each in (write_body, write_heartbeats, await_disconnect)]
                for task in tasks:
                    task.add_done_callback(lambda _: over.set())
                await over.wait()
                for task in tasks:
                    task.cancel()
        with suppress(TimeoutError):
            await write(farewell if tasks[0].cancelled() else b"", is_last=True)


def _without_header(head: Message, unwanted: bytes) -> Message:
    return {**head, "headers": [(name, value) for name, value in head["headers"] if name.lower() != unwanted]}
