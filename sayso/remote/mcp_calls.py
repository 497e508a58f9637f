"""Calls one tool of an MCP server, and reads its result."""

import asyncio
import json
import mimetypes
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from mcp import MCPError
from mcp.shared.exceptions import SessionNotFoundError
from mcp.types import INVALID_PARAMS, CallToolResult

from sayso import codec, files
from sayso.calls import ToolCall
from sayso.exceptions import Retryable, ToolError, Unanswered
from sayso.files import File
from sayso.remote.http import LATE_SECONDS, MAX_RESULT_BYTES, RemoteFailure, too_large
from sayso.remote.mcp_connections import Server, submit


@dataclass(frozen=True)
class Caller:
    """Calls one tool of an MCP server, and raises what says whether a failed call may have had an effect."""

    server: Server
    name: str
    timeout: float
    writes: bool
    atomic: bool

    async def call(self, args: dict[str, Any], call: ToolCall) -> Any:
        result = await asyncio.wrap_future(submit(self._send(codec.exact(args), call)))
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
        """Return the exception for an error that the server reported.

        Servers report any exception as an error, also one that came after the effect.
        """
        return ToolError(message) if self.atomic or not self.writes else RemoteFailure(message)


def cause_of(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return "it did not answer in time" if isinstance(error, TimeoutError) else str(error) or type(error).__name__


# Reading a result.


def value_of(result: CallToolResult) -> Any:
    """Return the value that a model or a workflow gets for a result.

    It is the structured content, with whatever else the result says under `_content`. Without any, it is the content.
    """
    blocks = [block.model_dump(mode="json", by_alias=True, exclude_none=True) for block in result.content]
    blocks, structured = _with_files(blocks), _with_files(result.structured_content)
    if structured is None or result.is_error:
        return _content(blocks)
    repeated = {_canonical(part) for part in _parts(structured)}
    if rest := [block for block in blocks if repeated.isdisjoint(_readings(block))]:
        return {**(structured if isinstance(structured, dict) else {"result": structured}), "_content": _content(rest)}
    # Servers wrap a value that is not an object, since older versions of the protocol take nothing else.
    return structured["result"] if isinstance(structured, dict) and structured.keys() == {"result"} else structured


def _content(blocks: list[Any]) -> Any:
    if len(blocks) == 1 and isinstance(blocks[0], File):
        return blocks[0]
    is_text = all(map(_is_text, blocks))
    return "\n".join(block["text"] for block in blocks) if is_text else blocks


def _is_text(block: Any) -> bool:
    return isinstance(block, dict) and block["type"] == "text"


def _with_files(value: Any) -> Any:
    """Put a `File` in place of each image, sound and binary resource. Structured content has them too."""

    def file_for(part: Any) -> File | None:
        match part:
            case {"type": "image" | "audio" | "blob" as name, "mimeType": str(kind), "data": str(data)}:
                name += mimetypes.guess_extension(kind) or ""
            case {"type": "resource", "resource": {"uri": str(uri), "blob": str(data)} as inner}:
                name, kind = _name_in(uri), inner.get("mimeType")
            case {"uri": str(uri), "blob": str(data)}:
                name, kind = _name_in(uri), part.get("mimeType")
            case _:
                return None
        try:
            return files.from_base64(name, data, kind if isinstance(kind, str) else None)
        except ValueError:  # Structured content may have this shape by chance.
            return None

    return files.replaced(value, file_for)


def _name_in(uri: str) -> str:
    return unquote(uri.partition("?")[0].rstrip("/").rpartition("/")[2])[-200:] or "resource"


def _parts(structured: Any) -> Iterator[Any]:
    """Yield what servers repeat as content for older clients: the whole, one of its fields, or each item of a list."""
    pending = [structured, *(structured.values() if isinstance(structured, dict) else ())]
    while pending:
        yield (part := pending.pop())
        if isinstance(part, list):
            pending += part


def _readings(block: Any) -> Iterator[str]:
    """Yield a block as itself, as its text, and as the JSON that its text may hold."""
    yield _canonical(block)
    if _is_text(block):
        yield _canonical(block["text"])
        with suppress(ValueError, RecursionError):
            yield _canonical(json.loads(block["text"]))


def _canonical(value: Any) -> str:
    return json.dumps(value, sort_keys=True, default=files.facts_of)
