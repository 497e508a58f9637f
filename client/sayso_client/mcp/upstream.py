"""The connection to the real MCP server, made again after it has been lost."""

import asyncio
import os
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager

import httpx2
from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client import Transport
from mcp.client.streamable_http import streamable_http_client

_START_SECONDS = 60


def is_url(server: Sequence[str]) -> bool:
    return len(server) == 1 and server[0].lower().startswith(("http://", "https://"))


class Upstream:
    def __init__(self, server: Sequence[str], headers: Mapping[str, str]) -> None:
        self.server, self._headers = server, headers
        self._lock, self._leave = asyncio.Lock(), asyncio.Event()
        self._holder: asyncio.Task[None] | None = None
        self._ready: asyncio.Future[Client]

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[Client]:
        async with self._lock:
            if self._holder is None or self._holder.done() or self._leave.is_set():
                await self.close()
                self._leave, self._ready = asyncio.Event(), asyncio.get_running_loop().create_future()
                self._holder = asyncio.create_task(self._hold(self._ready, self._leave))
            leave, client = self._leave, await asyncio.shield(self._ready)
        try:
            yield client
        except MCPError as error:
            if error.code == types.CONNECTION_CLOSED:
                leave.set()
            raise

    async def tool(self, name: str) -> types.Tool | None:
        """As the server lists it now. Asking also finds a dead server while nothing is at stake."""
        leave = self._leave
        try:
            return await self._find(name)
        except MCPError as error:
            if error.code == types.REQUEST_TIMEOUT:  # It may only be busy, with a call that must not be cut off.
                raise
            leave.set()
        return await self._find(name)

    async def close(self) -> None:
        self._leave.set()
        if self._holder:
            await asyncio.wait([self._holder])

    async def _find(self, name: str) -> types.Tool | None:
        async with self.connection() as client:
            cursor = None
            while True:
                page = await client.list_tools(cursor=cursor)
                found = next((tool for tool in page.tools if tool.name == name), None)
                if found or not (cursor := page.next_cursor):
                    return found

    async def _hold(self, ready: asyncio.Future[Client], leave: asyncio.Event) -> None:
        """The SDK's client must be entered and left by one task."""
        try:
            async with AsyncExitStack() as stack:
                ready.set_result(await self._connect(stack))
                await leave.wait()
        except Exception as error:
            cause: BaseException = error
            while inner := getattr(cause, "exceptions", None):
                cause = inner[0]
            if not ready.done():
                name = httpx2.URL(self.server[0]).host if is_url(self.server) else self.server[0]
                ready.set_exception(ConnectionError(f"The MCP server {name} is not there: {cause}"))

    async def _connect(self, stack: AsyncExitStack) -> Client:
        target: StdioServerParameters | Transport
        if is_url(self.server):
            http = httpx2.AsyncClient(headers=dict(self._headers), timeout=httpx2.Timeout(30, read=None))
            target = streamable_http_client(self.server[0], http_client=await stack.enter_async_context(http))
        else:
            env = {name: value for name, value in os.environ.items() if not name.startswith("SAYSO_")}
            target = StdioServerParameters(command=self.server[0], args=list(self.server[1:]), env=env)
        client = Client(target, cache=None, read_timeout_seconds=_START_SECONDS)
        return await stack.enter_async_context(client)
