"""The real MCP server: which of its tools the proxy offers, and a connection that is made again when it is lost."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cache
from typing import Any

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

from sayso_client.calls import Traits, accepted_name
from sayso_client.plain import digest
from sayso_client.unguarded import PROXY_MARK

log = logging.getLogger("sayso_client")


# Which of a server's tools the proxy offers, and what it tells Sayso and its own clients of each.


@dataclass(frozen=True)
class Declared:
    """What the proxy's user has said of the tools. A server's own hint may tighten that, and never loosen it."""

    read: Sequence[str] = ()
    atomic: Sequence[str] = ()
    untrusted: Sequence[str] = ()
    timeout: float = 60
    trusted: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.timeout <= 0:
            raise ValueError("--timeout must be above 0.")

    def traits(self, tool: types.Tool) -> Traits:
        is_open = bool(tool.annotations and tool.annotations.open_world_hint)
        untrusted = _among(tool.name, self.untrusted) or (is_open and not _among(tool.name, self.trusted))
        return Traits("read" if _among(tool.name, self.read) else "write", timeout=self.timeout, untrusted=untrusted)

    def fails_cleanly(self, name: str) -> bool:
        """Servers report any exception as a tool's error, also one that came after the effect."""
        return _among(name, [*self.read, *self.atomic])

    def offered(self, tool: types.Tool) -> types.Tool:
        """A write loses its output schema. Clients take a result that breaks one for a failure, and call again."""
        output_schema = tool.output_schema if _among(tool.name, self.read) else None
        return tool.model_copy(update={"output_schema": output_schema, "meta": {**(tool.meta or {}), PROXY_MARK: True}})


def name_in_sayso(tool: types.Tool, listed: Sequence[types.Tool]) -> str:
    """Where respelling makes two names alike, as `a.b` and `a_b`, one policy must not cover both."""
    name = accepted_name(tool.name)
    is_shared = any(other.name != tool.name and accepted_name(other.name) == name for other in listed)
    return f"{name[:55]}_{digest(tool.name)[:8]}" if is_shared and name != tool.name else name


async def keep_usable_tools(message: Any, send: Callable[[Any], Awaitable[dict[str, Any]]]) -> dict[str, Any]:
    """Middleware for the SDK's client. It and the proxy's clients would refuse a whole list for one odd schema."""
    result = await send(message)
    if message.method == "tools/list":
        result["tools"] = [tool for tool in result.get("tools", []) if _make_usable(tool)]
    return result


def _make_usable(tool: dict[str, Any]) -> bool:
    tool["inputSchema"] = _as_object_schema(tool.get("inputSchema") or {})
    tool["outputSchema"] = _as_object_schema(tool.get("outputSchema"))
    if tool["inputSchema"] is None:
        return _leave_out(tool["name"], "its schema does not describe an object")
    if (tool.get("execution") or {}).get("taskSupport") == "required":
        return _leave_out(tool["name"], "it runs only as an MCP task, which the proxy does not support")
    return True


def _as_object_schema(given: Any) -> dict[str, Any] | None:
    """The schema with the top level that MCP prescribes, or None if it cannot have one."""
    if not isinstance(given, dict):
        return None
    schema = {"type": "object", **given}
    for key in ("properties", "required"):
        if schema.get(key) in (None, [], True, False):
            schema.pop(key, None)
    properties, required = schema.get("properties", {}), schema.get("required", [])
    has_properties = isinstance(properties, dict) and all(isinstance(each, dict | bool) for each in properties.values())
    has_names = isinstance(required, list) and all(isinstance(name, str) for name in required)
    return schema if schema["type"] == "object" and has_properties and has_names else None


@cache
def _leave_out(name: str, reason: str) -> bool:
    """Cached, so that it is said once and not before every call."""
    log.warning("The tool %r is left out: %s.", name, reason)
    return False


def _among(name: str, globs: Sequence[str]) -> bool:
    return any(fnmatchcase(name, glob) for glob in globs)


# The connection to the real MCP server, made again after it has been lost.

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
