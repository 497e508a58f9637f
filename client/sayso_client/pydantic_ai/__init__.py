"""Pydantic AI: a call that waits for a person is a deferred tool call, and a rejection is `ToolDenied`."""

import asyncio
import copy
from collections.abc import Collection, Mapping
from typing import Any

from pydantic_ai import DeferredToolRequests, DeferredToolResults, RunContext, ToolApproved, ToolDenied
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.messages import ToolCallPart
from pydantic_ai.models import ModelRequestContext
from pydantic_ai.output import OutputContext
from pydantic_ai.tools import ToolDefinition
from pydantic_ai.toolsets import AbstractToolset

from sayso_client.calls import Effect, ToolTraits, Traits
from sayso_client.client import Client
from sayso_client.errors import Rejected
from sayso_client.pydantic_ai.guards import (
    GuardedToolset,
    Handler,
    OutputFunction,
    ToolGuard,
    needs_guard,
    unnamed_functions,
)
from sayso_client.unguarded import CONNECT_LOCALLY, Bypass, Unguarded

__all__ = ["SaysoApprovals"]

# These search, work in the provider's own sandbox, or hand their calls to a tool of the agent's.
_HARMLESS_NATIVE_TOOLS = {
    "advisor", "code_execution", "computer", "file_search", "image_generation", "memory", "tool_search", "web_fetch",
    "web_search", "x_search",
}  # fmt: skip


class SaysoApprovals(AbstractCapability[Any]):
    """`Agent(capabilities=[SaysoApprovals(client)])` guards every tool and output function of the agent.

    After `wait` seconds without a decision, the run ends with `DeferredToolRequests` as its output.
    What cannot be guarded stops the run, unless `unguarded` names it.
    """

    def __init__(
        self,
        client: Client,
        tools: Mapping[str, Effect | Traits] | None = None,
        *,
        wait: float | None = None,
        unguarded: Collection[str] = (),
    ) -> None:
        self._client, self._wait, self._unguarded = client, wait, Unguarded(unguarded)
        self._guard = ToolGuard(client, ToolTraits(tools), wait)
        self._validators: dict[str | None, Handler] = {}

    async def decide(self, requests: DeferredToolRequests, wait: float | None = None) -> DeferredToolResults:
        """Sayso's decisions, to resume with. A call that is still open after `wait` seconds is left out."""
        marks = {call.tool_call_id: requests.metadata.get(call.tool_call_id, {}) for call in requests.approvals}
        ours = {call_id: mark["sayso_action"] for call_id, mark in marks.items() if "sayso_action" in mark}
        actions = await asyncio.gather(*(self._client.aio.wait(action_id, wait) for action_id in ours.values()))
        return DeferredToolResults(
            approvals={
                call_id: ToolDenied(str(Rejected(action))) if action.refused else ToolApproved()
                for call_id, action in zip(ours, actions, strict=True)
                if not action.waiting
            }
        )

    async def handle_deferred_tool_calls(
        self, ctx: RunContext[Any], *, requests: DeferredToolRequests
    ) -> DeferredToolResults | None:
        results = await self.decide(requests, self._wait)
        return results if results.approvals else None

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return GuardedToolset(toolset, self._guard)

    async def for_run(self, ctx: RunContext[Any]) -> "SaysoApprovals":
        own = copy.copy(self)
        own._validators = {}
        return own

    async def wrap_tool_execute(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: ToolDefinition, args: Any, handler: Handler
    ) -> Any:
        """Guard a tool that a capability earlier in the list has added around the guarded toolset."""
        if not needs_guard(tool_def):
            return await handler(args)
        tools = (ctx.tool_manager and ctx.tool_manager.tools) or {}
        return await self._guard.call(call.tool_name, args, ctx, tools[call.tool_name], handler)

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        self._unguarded.refuse_others(
            Bypass("native tool", getattr(tool, "id", tool.kind), CONNECT_LOCALLY)
            for tool in request_context.model_request_parameters.native_tools
            if tool.kind not in _HARMLESS_NATIVE_TOOLS
        )
        return request_context

    async def wrap_output_validate(
        self, ctx: RunContext[Any], *, output_context: OutputContext, output: Any, handler: Handler
    ) -> Any:
        self._validators[output_context.function_name] = handler  # For the arguments that a person edits.
        return await handler(output)

    async def wrap_output_process(
        self, ctx: RunContext[Any], *, output_context: OutputContext, output: Any, handler: Handler
    ) -> Any:
        self._unguarded.refuse_others(unnamed_functions(output_context))
        name = output_context.function_name
        if name is None or name in self._unguarded:
            return await handler(output)
        function = OutputFunction(name, output_context, handler, self._validators.get(name))
        return await function.call(self._guard, ctx, output)

    @classmethod
    def get_serialization_name(cls) -> None:
        return None
