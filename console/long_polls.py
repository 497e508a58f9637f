"""Holds a long poll with neither a thread nor a database connection.

A view that would like to wait answers at once, and names the run in a header, with its state or its head. That answer
is kept back here, and the request is put to Django again once that has changed. One query watches all their runs.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from django.db import connection

from runs.api import WAIT_HEADER
from runs.database import DATABASE_AWAY, share_connection
from runs.models import Run

Message = Any
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
_HEADER = WAIT_HEADER.lower().encode()
_POLL_SECONDS = 0.03
MAX_THREADS = 20
"""Django starts a thread for each request, and many polls can wake at once. PostgreSQL's pool is of this size."""


class LongPolls:
    """ASGI middleware that holds back the response to a `?wait=` request until its run changes."""

    def __init__(self, application: Callable[[Any, Receive, Send], Awaitable[None]]) -> None:
        self._application = application
        self._waiting: dict[asyncio.Event, tuple[str, str]] = {}
        self._watcher: asyncio.Task[None] | None = None
        self._thread = ThreadPoolExecutor(1, "sayso-long-polls")
        self._thread_limit = asyncio.Semaphore(MAX_THREADS)
        self.stopping = False

    async def __call__(self, scope: Any, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] != "GET" or b"wait=" not in scope["query_string"]:
            return await self._application(scope, receive, send)
        began = time.monotonic()
        while True:
            answer = await self._get_response(scope)
            wait_header = next((value for name, value in answer[0]["headers"] if name.lower() == _HEADER), None)
            if wait_header is None:
                break
            run_id, state, seconds = wait_header.decode().split()
            if (left := began + float(seconds) - time.monotonic()) <= 0:
                break
            await self._wait_for_change((run_id, state), left)
            if self.stopping:  # There may be no time left to put every request again.
                break
        answer[0]["headers"] = [(name, value) for name, value in answer[0]["headers"] if name.lower() != _HEADER]
        for message in answer:
            await send(message)
        return None

    async def _get_response(self, scope: Any) -> list[Message]:
        """Put the request to Django, and return the messages of its response without sending them."""
        request: asyncio.Queue[Message] = asyncio.Queue()
        request.put_nowait({"type": "http.request"})
        answer: asyncio.Queue[Message] = asyncio.Queue()
        async with self._thread_limit:
            await self._application(dict(scope), request.get, answer.put)
        return [answer.get_nowait() for _ in range(answer.qsize())]

    async def _wait_for_change(self, seen: tuple[str, str], seconds: float) -> None:
        moved = asyncio.Event()
        self._waiting[moved] = seen
        if self._watcher is None or self._watcher.done():
            self._watcher = asyncio.create_task(self._watch())
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(moved.wait(), seconds)
        finally:
            del self._waiting[moved]

    async def _watch(self) -> None:
        while self._waiting:
            await asyncio.sleep(_POLL_SECONDS)
            waiting = dict(self._waiting)
            run_ids = {run_id for run_id, _ in waiting.values()}
            states = await asyncio.get_running_loop().run_in_executor(self._thread, _states, run_ids)
            for moved, (run_id, state) in waiting.items():
                if self.stopping or state not in states.get(run_id, [state]):
                    moved.set()


def _states(run_ids: set[str]) -> dict[str, list[str]]:
    """Return each run's state and head, since a poll may wait on either."""
    try:
        rows = Run.objects.filter(id__in=run_ids).values_list("id", "state", "head_seq")
        return {run_id: [state, str(head)] for run_id, state, head in rows}
    except DATABASE_AWAY:
        connection.close()
        return {}
    finally:
        share_connection()
