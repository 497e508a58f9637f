"""One call of an MCP server's tool, and what each way in which it can end means."""

import asyncio
from dataclasses import dataclass
from typing import Any

from mcp import MCPError
from mcp.shared.exceptions import SessionNotFoundError
from mcp.types import INVALID_PARAMS, CallToolResult

from sayso import codec
from sayso.calls import ToolCall
from sayso.errors import Retryable, ToolError, Unanswered
from sayso.remote.answers import LATE_SECONDS, MAX_RESULT_BYTES, RemoteFailure, too_large
from sayso.remote.connections import Server, submit
from sayso.remote.mcp_results import value_of


@dataclass(frozen=True)
class Caller:
    server: Server
    name: str
    timeout: float
    writes: bool
    atomic: bool

    async def call(self, args: dict[str, Any], call: ToolCall) -> Any:
        result = await asyncio.wrap_future(submit(self._send(args, call)))
        value = value_of(result)
        if result.is_error:
            raise self._failure(codec.as_text(value)[:2000] or "The MCP server reported an error.")
        if len(codec.encode(value)) > MAX_RESULT_BYTES:
            raise too_large(self.writes)
        return value

    async def _send(self, args: dict[str, Any], call: ToolCall) -> CallToolResult:
        try:  # It gives up before the engine does, so that a server which is down never makes an unknown outcome.
            connection, listed = await self.server.reach(self.timeout * 0.75)
        except Exception as error:
            raise Retryable(f"The MCP server could not be reached: {cause_of(error)}") from None
        if not any(each.name == self.name for each in listed):
            raise ToolError(f"The MCP server no longer has a tool {self.name!r}.")
        if call.cancelled:
            raise Retryable("Not started: the attempt was given up first.")

        async def report(progress: float, total: float | None, message: str | None) -> None:
            call.progress(message or (f"{progress:g} of {total:g}" if total else f"{progress:g}"))

        meta: Any = {"sayso/key": call.key} | ({"traceparent": call.traceparent} if call.traceparent else {})
        try:
            with connection.calling() as client:
                return await client.call_tool(self.name, args, self.timeout + LATE_SECONDS, report, meta=meta)
        except SessionNotFoundError:
            raise Retryable("The MCP server had forgotten the session, and turned the call away.") from None
        except MCPError as error:
            if error.code == INVALID_PARAMS:
                raise self._failure(error.message) from None
            # Even a refused connection proves nothing here: it may have been the SDK's try at resuming the answer.
            raise Unanswered(f"The MCP server gave no result: {cause_of(error)}") from None

    def _failure(self, message: str) -> Exception:
        """Servers report any exception as an error, also one that came after the effect."""
        return ToolError(message) if self.atomic or not self.writes else RemoteFailure(message)


def cause_of(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return "it did not answer in time" if isinstance(error, TimeoutError) else str(error) or type(error).__name__
