"""Keeps a connection to one MCP server, and makes a new one when that has died. All of it runs on one event loop."""

import asyncio
import os
import threading
from collections import deque
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager, suppress
from functools import cache
from typing import Any, TextIO, TypeVar

import httpx2
from mcp import Client, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import Tool as Listed

Result = TypeVar("Result")
Transport = Callable[[], AbstractAsyncContextManager[Any]]
START_SECONDS = 60
_MAX_PAGES = 100


class Connection:
    """The SDK's client must be entered and left by one task, which `_hold` is."""

    def __init__(self, transport: Transport) -> None:
        self.client: asyncio.Future[Client | Exception] = asyncio.get_running_loop().create_future()
        self.writes = 0
        self.retired = False
        self.holder = asyncio.create_task(self._hold(transport))

    async def _hold(self, transport: Transport) -> None:
        try:
            async with (
                asyncio.timeout(START_SECONDS) as starting,
                Client(transport(), cache=None, validate_tool_results=False) as client,
            ):
                starting.reschedule(None)
                self.client.set_result(client)
                await asyncio.Event().wait()
        except Exception as error:  # Whatever the SDK or the system raises, the caller is told.
            if not self.client.done():
                self.client.set_result(error)

    async def listing(self) -> list[Listed]:
        if isinstance(client := await asyncio.shield(self.client), Exception):
            raise client
        tools, cursor = [], None
        for _ in range(_MAX_PAGES):
            page = await client.list_tools(cursor=cursor)
            tools += page.tools
            if not (cursor := page.next_cursor):
                break
        return tools

    @contextmanager
    def calling(self, *, writes: bool) -> Iterator[Client]:
        client = self.client.result()
        assert isinstance(client, Client)
        self.writes += writes
        try:
            yield client
        finally:
            self.writes -= writes
            if self.retired:
                self.retire()

    def retire(self) -> None:
        """Ending it stops a child process, so that waits for the writes under way."""
        self.retired = True
        if not self.writes and not self.holder.cancelling():
            self.holder.cancel()


class Server:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._current: Connection | None = None

    async def reach(self, seconds: float) -> tuple[Connection, list[Listed]]:
        """A connection that has just answered. That tells a server that was dead from one that dies in a call."""
        if self._current and not self._current.retired:
            with suppress(Exception):
                return await self._ask(self._current, seconds / 2)
            seconds /= 2
        if self._current is None or self._current.retired:
            self._current = Connection(self._transport)
        return await self._ask(self._current, seconds)

    async def _ask(self, connection: Connection, seconds: float) -> tuple[Connection, list[Listed]]:
        was_started = connection.client.done()
        try:
            async with asyncio.timeout(seconds):
                return connection, await connection.listing()
        except Exception as error:
            # One that is slow to start, or busy with a write, is left to finish. Otherwise silence means that it hangs.
            if not isinstance(error, TimeoutError) or (was_started and not connection.writes):
                connection.retire()
            raise

    async def close(self) -> None:
        if connection := self._current:
            connection.retire()
            await asyncio.wait([connection.holder])


def over_stdio(parameters: StdioServerParameters, last_words: deque[str]) -> Transport:
    """The server's stderr may quote arguments, so it stays out of the log. Its end explains a failed start."""

    def drain(stream: TextIO) -> None:
        with stream:
            while line := stream.readline(500):
                last_words.append(line.strip())

    @asynccontextmanager
    async def transport() -> AsyncIterator[Any]:
        ours, theirs = os.pipe()
        reader = threading.Thread(target=drain, args=[os.fdopen(ours, errors="replace")], daemon=True)
        reader.start()
        try:
            with os.fdopen(theirs, "w") as errors:
                async with stdio_client(parameters, errlog=errors) as streams:
                    yield streams
        finally:
            await asyncio.to_thread(reader.join, 1)

    return transport


def over_http(url: str, headers: dict[str, str]) -> Transport:
    @asynccontextmanager
    async def transport() -> AsyncIterator[Any]:
        # No connection is used twice: one that the other side closed while it was idle would look like a lost answer.
        limits, patience = httpx2.Limits(max_keepalive_connections=0), httpx2.Timeout(None, connect=10)
        async with (
            httpx2.AsyncClient(headers=headers, timeout=patience, limits=limits) as client,
            streamable_http_client(url, http_client=client, keep_open_on_network_error=True) as streams,
        ):
            yield streams

    return transport


def submit(coroutine: Coroutine[Any, Any, Result]) -> "Future[Result]":
    return asyncio.run_coroutine_threadsafe(coroutine, _loop())


@cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="sayso-mcp", daemon=True).start()
    return loop
