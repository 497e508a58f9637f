"""Keeps a connection to one MCP server, and makes a new one when that has died.

Every connection lives on this module's own event loop, whichever loop or thread makes the call.
"""

import asyncio
import os
import threading
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager, suppress
from functools import cache
from typing import Any, TextIO, TypeVar

import httpx2
from mcp import Client, ConnectionClosedError, SessionNotFoundError, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import Tool as Listed

Result = TypeVar("Result")
Transport = Callable[[], AbstractAsyncContextManager[Any]]
START_SECONDS = 60
_MAX_PAGES = 100
_LOST = (ConnectionClosedError, SessionNotFoundError)
_SCHEMA = "sayso/inputSchema"


class Connection:
    """One session with a server. The SDK's client must be entered and left by one task, which `_hold` is."""

    def __init__(self, transport: Transport) -> None:
        self.client: asyncio.Future[Client | Exception] = asyncio.get_running_loop().create_future()
        self.calls = 0
        """How many calls are under way."""
        self.retired = False
        self.holder = asyncio.create_task(self._hold(transport))

    async def _hold(self, transport: Transport) -> None:
        try:
            async with (
                asyncio.timeout(START_SECONDS) as starting,
                Client(transport(), cache=None, validate_tool_results=False, middleware=[_admit_any_schema]) as client,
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
    def calling(self) -> Iterator[Client]:
        client = self.client.result()
        assert isinstance(client, Client)
        self.calls += 1
        try:
            yield client
        finally:
            self.calls -= 1
            if self.retired:
                self.retire()

    def retire(self) -> None:
        """Close the connection once the calls under way have ended, since closing it stops a child process."""
        self.retired = True
        if not self.calls and not self.holder.cancelling():
            self.holder.cancel()


class Server:
    """An MCP server, to which a new connection is made whenever the last has died."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._current: Connection | None = None

    async def reach(self, seconds: float) -> tuple[Connection, list[Listed]]:
        """Return a connection that has just listed its tools, with that list.

        Asking first tells a server that was already dead from one that dies during a call.
        """
        if self._current and not self._current.retired:
            with suppress(Exception):
                return await self._ask(self._current, seconds / 2)
            seconds /= 2
        if self._current is None or self._current.retired:
            self._current = Connection(self._transport)
        return await self._ask(self._current, seconds)

    async def _ask(self, connection: Connection, seconds: float) -> tuple[Connection, list[Listed]]:
        was_started, was_busy = connection.client.done(), connection.calls > 0
        try:
            async with asyncio.timeout(seconds):
                return connection, await connection.listing()
        except Exception as error:
            # A server that takes one request at a time is silent during a call, or says that it is busy.
            is_busy = (was_busy or connection.calls > 0) and not isinstance(error, _LOST)
            is_starting = isinstance(error, TimeoutError) and not was_started
            if not (is_busy or is_starting):
                connection.retire()
            raise

    async def close(self) -> None:
        if connection := self._current:
            connection.retire()
            await asyncio.wait([connection.holder])


async def _admit_any_schema(message: Any, send: Callable[[Any], Awaitable[dict[str, Any]]]) -> dict[str, Any]:
    """Hide each tool's schema from the SDK's check.

    The SDK refuses a whole list for one odd schema. `input_schema_of` gets the schema back.
    """
    result = await send(message)
    if message.method == "tools/list":
        for tool in result.get("tools", []):
            schema = tool.get("inputSchema") or {}
            tool["_meta"] = {_SCHEMA: schema}
            tool.pop("outputSchema", None)
            # The SDK still needs the properties, since some of them ask to be repeated in HTTP headers.
            given = schema.get("properties") if isinstance(schema, dict) else None
            properties = given.items() if isinstance(given, dict) else ()
            tool["inputSchema"] = {
                "type": "object",
                "properties": {name: each for name, each in properties if isinstance(each, dict)},
            }
    return result


def input_schema_of(tool: Listed) -> Any:
    """Return the schema as the server sent it, which may be no schema at all."""
    return (tool.meta or {})[_SCHEMA]


def over_stdio(parameters: StdioServerParameters, stderr_tail: deque[str]) -> Transport:
    """Return the transport for a server that runs as a child process.

    The server's stderr may quote arguments, so it stays out of the log. Its end explains a failed start.
    """

    def drain(stream: TextIO) -> None:
        with stream:
            while line := stream.readline(500):
                stderr_tail.append(line.strip())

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
    """Run a coroutine on this module's event loop."""
    return asyncio.run_coroutine_threadsafe(coroutine, _loop())


@cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="sayso-mcp", daemon=True).start()
    return loop
