"""Takes an MCP tool call through Sayso. A call that outlasts its client's patience is picked up by the next like it."""

import asyncio
import math
import time
import uuid
from collections.abc import Awaitable, Callable
from typing import Any

from mcp import Client as McpClient
from mcp import MCPError, SessionNotFoundError, types
from pydantic import ValidationError

from sayso_client.actions import Report
from sayso_client.calls import Call
from sayso_client.client import Client
from sayso_client.errors import (
    MAY_HAVE_HAPPENED,
    STARTED_EARLIER,
    Failed,
    Invalid,
    Pending,
    Refused,
    Rejected,
    SaysoError,
    ToolError,
)
from sayso_client.mcp.upstream import Declared, Upstream, name_in_sayso
from sayso_client.notes import Notes
from sayso_client.performing import perform
from sayso_client.plain import digest
from sayso_client.threads import Thread

_KEPT = {"content", "structured_content"}
_AGAIN = (
    "This is the result of the same call made earlier, which may not have reached you. It was not run again. "
    "Only if you mean to do it a second time, make the call once more."
)
PROMPT_SECONDS = 1.0
"""No client gives up this soon. After that one may have, without saying so, and will take the result for lost."""
RETRY_SECONDS = 600
"""For so long after a result that may be lost, an identical call is taken for a retry."""
Ending = tuple[types.CallToolResult, bool]
"""What the client is told, and whether that is the call's last word."""


class Gate:
    def __init__(
        self,
        client: Client,
        upstream: Upstream,
        declared: Declared,
        *,
        scope: str,
        thread: str,
        wait: float,
    ) -> None:
        self._api, self._upstream, self._declared = client.aio, upstream, declared
        self._scope, self._thread, self._wait = scope, thread, wait
        self._notes = Notes()
        self._running: dict[str, asyncio.Task[Ending]] = {}

    async def tools(self) -> list[types.Tool]:
        return [self._declared.offered(tool) for tool in await self._upstream.tools()]

    async def call(
        self, name: str, args: dict[str, Any], has_left: Callable[[], Awaitable[bool]]
    ) -> types.CallToolResult:
        """`has_left` tells of a client that has hung up without cancelling its request."""
        identity, asked = digest(self._scope, name, args), time.monotonic()
        try:
            if identity not in self._running:
                listed = await self._upstream.tools()
                if (tool := next((each for each in listed if each.name == name), None)) is None:
                    return _error(f"There is no tool called {name}.")
                known_as = name_in_sayso(tool, listed)
                call = self._describe(identity, tool, known_as, args)
                action = await self._api.propose(call)
                if action.state in ("done", "failed") and call.traits.effect == "read":  # That answer is stale.
                    self._notes.drop(identity)
                    action = await self._api.propose(call := self._describe(identity, tool, known_as, args))
                if action.waiting:  # A client that gives up ends this wait, and then nothing is claimed.
                    action = await self._api.wait(action.id, self._wait)
                    if action.state == "allowed":
                        await self._upstream.tools()  # The server may have died during the wait.
                if await has_left():
                    return _error("The client has hung up.")
                if identity not in self._running:
                    self._running[identity] = asyncio.create_task(self._carry_out(identity, call, name))
                    self._running[identity].add_done_callback(lambda _: self._running.pop(identity))
            # Once claimed, a call goes on to its report whether or not the client stays.
            result, is_last = await asyncio.shield(self._running[identity])
        except (SaysoError, OSError, MCPError) as error:
            was_started = (self._notes.read(identity) or {}).get("started")
            if isinstance(error, Refused) and error.status in (409, 410, 422):  # Its key leads to no action.
                self._notes.drop(identity)
            lead = STARTED_EARLIER if was_started else "This call did not run."
            return _error(str(error) if isinstance(error, Invalid) else f"{lead} {error}")
        if is_last and not await has_left():
            self._close(identity, may_be_lost=not result.is_error and time.monotonic() - asked > PROMPT_SECONDS)
        return result

    async def drain(self) -> None:
        await asyncio.gather(*self._running.values(), return_exceptions=True)

    def _close(self, identity: str, *, may_be_lost: bool) -> None:
        """Forget an answered call, unless it is a write whose client may yet retry it."""
        note = self._notes.read(identity) or {}
        if may_be_lost and note.get("started"):
            self._notes.write(identity, {"until": time.time() + RETRY_SECONDS} | note)
        else:
            self._notes.drop(identity)

    def _describe(self, identity: str, tool: types.Tool, known_as: str, args: dict[str, Any]) -> Call:
        note = self._notes.read(identity)
        if note is None or note.get("until", math.inf) < time.time():
            note = self._notes.write(identity, {"thread": self._thread, "key": uuid.uuid4().hex})
        return Call(
            thread=Thread(note["thread"]),
            key=note["key"],
            tool=known_as,
            args=args,
            traits=self._declared.traits(tool),
            schema=tool.input_schema,
            description=tool.description,
        )

    async def _carry_out(self, identity: str, call: Call, name: str) -> Ending:
        # The connection comes before the claim, so that a claimed call never waits for a server to start.
        async with self._upstream.connection() as server:
            return await self._perform(server, identity, call, name)

    async def _perform(self, server: McpClient, identity: str, call: Call, name: str) -> Ending:
        is_clean = self._declared.fails_cleanly(name)

        async def run(approved: dict[str, Any]) -> types.CallToolResult:
            if call.traits.effect != "read":
                self._notes.write(identity, {"thread": call.thread.id, "key": call.key, "started": True})
            try:
                return await server.call_tool(name, approved, call.traits.timeout)
            except SessionNotFoundError as error:  # It turned the request away.
                raise ToolError(error) from None
            except MCPError as error:
                is_harmless = call.traits.effect == "read" or (is_clean and error.code == types.INVALID_PARAMS)
                raise ToolError(error) if is_harmless else error from None

        def judge(result: types.CallToolResult) -> Report:
            if result.is_error:
                said = "\n".join(each.text for each in result.content if each.type == "text")
                return Report(False, error=said, unknown=not is_clean)
            return Report(True, result.model_dump(mode="json", by_alias=True, exclude_none=True, include=_KEPT))

        try:
            done = await perform(self._api, call, run, 0, judge)
        except (Pending, Rejected, Failed, ToolError) as stop:
            return _error(str(stop)), not isinstance(stop, Pending)
        except SaysoError:
            raise
        except Exception as error:
            is_read = call.traits.effect == "read"
            return _error(f"The MCP server gave no result: {error}. {'' if is_read else MAY_HAVE_HAPPENED}"), is_read
        result = _restored(done.value) if done.replayed else done.value
        is_unknown = result.is_error and not (is_clean or done.replayed)
        caveat = _AGAIN if done.replayed else MAY_HAVE_HAPPENED if is_unknown else ""
        notes = filter(None, [call.edit_note(done.action), caveat])
        result.content = [*result.content, *(types.TextContent(text=note) for note in notes)]
        return result, not is_unknown


def _restored(stored: Any) -> types.CallToolResult:
    try:
        return types.CallToolResult.model_validate(stored)
    except ValidationError:  # It is what a person gave, who said that the call happened.
        said = types.TextContent(text=f"A person confirmed that this call happened. {stored or ''}".strip())
        return types.CallToolResult(content=[said])


def _error(text: str) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=True)
