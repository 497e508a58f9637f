"""The connection to the real MCP server, made again after it has been lost."""

import asyncio
import os
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field

import httpx2
from mcp import (
    Client,
    ConnectionClosedError,
    MCPError,
    RequestTimeoutError,
    SessionNotFoundError,
    StdioServerParameters,
    types,
)
from mcp.client import Transport
from mcp.client.streamable_http import streamable_http_client

from sayso_client.mcp.tools import keep_usable_tools

_START_SECONDS = 60
_MAX_PAGES = 100
_LOST = (ConnectionClosedError, SessionNotFoundError)


def is_url(server: Sequence[str]) -> bool:
    return len(server) == 1 and server[0].lower().startswith(("http://", "https://"))


@dataclass
class _Connection:
    client: asyncio.Future[Client]
    users: int = 0
    retired: bool = False
    leave: asyncio.Event = field(default_factory=asyncio.Event)

    def retire(self) -> None:
        """Take no more requests. Leaving stops a child process, so that waits for the requests under way."""
        self.retired = True
        if not self.users:
            self.leave.set()


class Upstream:
    def __init__(self, server: Sequence[str], headers: Mapping[str, str]) -> None:
        self.server, self._headers = server, headers
        self._current: _Connection | None = None
        self._holders: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[Client]:
        """Raises `ConnectionError` if the server cannot be started or reached."""
        if self._current is None or self._current.retired:
            self._current = _Connection(asyncio.get_running_loop().create_future())
            self._holders.add(holder := asyncio.create_task(self._hold(self._current)))
            holder.add_done_callback(self._holders.discard)
        connection = self._current
        connection.users += 1
        try:
            yield await asyncio.shield(connection.client)
        except _LOST:  # Known by its class: a server's own error may have the same code, -32000.
            connection.retired = True
            raise
        finally:
            connection.users -= 1
            if connection.retired:
                connection.retire()

    async def tools(self) -> list[types.Tool]:
        """As the server lists them now. Asking also finds a dead server while nothing is at stake."""
        asked = self._current
        was_busy = bool(asked and asked.users)
        try:
            return await self._list()
        except MCPError as error:
            if asked and not (was_busy or asked.users):  # A server may take one request at a time.
                asked.retire()
            if isinstance(error, RequestTimeoutError):
                raise
        return await self._list()

    async def close(self) -> None:
        if self._current:
            self._current.retire()
        if self._holders:
            await asyncio.wait(self._holders)

    async def _list(self) -> list[types.Tool]:
        async with self.connection() as client:
            tools, cursor = [], None
            for _ in range(_MAX_PAGES):
                page = await client.list_tools(cursor=cursor)
                tools += page.tools
                if not (cursor := page.next_cursor):
                    break
            return tools

    async def _hold(self, connection: _Connection) -> None:
        """The SDK's client must be entered and left by one task."""
        try:
            async with AsyncExitStack() as stack:
                connection.client.set_result(await self._connect(stack))
                await connection.leave.wait()
        except Exception as error:
            cause: BaseException = error
            while inner := getattr(cause, "exceptions", None):
                cause = inner[0]
            if not connection.client.done():
                name = httpx2.URL(self.server[0]).host if is_url(self.server) else self.server[0]
                connection.client.set_exception(ConnectionError(f"The MCP server {name} is not there: {cause}"))
        finally:
            connection.retire()

    async def _connect(self, stack: AsyncExitStack) -> Client:
        target: StdioServerParameters | Transport
        if is_url(self.server):
            http = httpx2.AsyncClient(headers=dict(self._headers), timeout=httpx2.Timeout(30, read=None))
            await stack.enter_async_context(http)
            # One request that fails must not end the others.
            target = streamable_http_client(self.server[0], http_client=http, keep_open_on_network_error=True)
        else:
            env = {name: value for name, value in os.environ.items() if not name.upper().startswith("SAYSO_")}
            target = StdioServerParameters(command=self.server[0], args=list(self.server[1:]), env=env)
        client = Client(
            target,
            cache=None,
            read_timeout_seconds=_START_SECONDS,
            validate_tool_results=False,  # A call whose result breaks its schema has still run.
            middleware=[keep_usable_tools],
        )
        return await stack.enter_async_context(client)
