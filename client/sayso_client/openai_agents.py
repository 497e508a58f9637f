"""The OpenAI Agents SDK: a call that still waits for a person is one of the run's `interruptions`."""

import copy
import json
from collections.abc import Iterable, Mapping
from typing import Any

from agents import FunctionTool, ModelBehaviorError, RunContextWrapper, RunState, Tool
from agents.tool import maybe_invoke_function_tool_failure_error_function, set_function_tool_failure_error_function
from agents.tool_context import ToolContext

from sayso_client.calls import Call, Effect, ToolTraits, Traits
from sayso_client.client import Client
from sayso_client.errors import MAY_HAVE_HAPPENED, Invalid, Rejected, SaysoError, Stopped, ToolError
from sayso_client.performing import perform
from sayso_client.plain import digest, plain, text_of
from sayso_client.threads import Message

__all__ = ["SaysoTools"]


class SaysoTools:
    """`Agent(tools=sayso.guard([...]))`. A call waits for `wait` seconds before it interrupts the run."""

    def __init__(
        self, client: Client, tools: Mapping[str, Effect | Traits] | None = None, *, wait: float | None = None
    ) -> None:
        self._client, self._traits, self._wait = client, ToolTraits(tools), wait
        self._tools: dict[str, FunctionTool] = {}

    def guard(self, tools: Iterable[FunctionTool]) -> list[Tool]:
        """Copies of the tools that run only when Sayso grants it, whatever `state.approve` has been told."""
        return [self._guarded(tool) for tool in tools]

    async def decide(self, state: RunState[Any, Any], wait: float | None = None) -> bool:
        """Put Sayso's decisions into an interrupted run's state. False if one is still open after `wait` seconds."""
        decided = True
        for item in state.get_interruptions():
            if not (tool := self._tools.get(item.qualified_name or "")):
                continue
            try:
                call = self._call(tool, item.call_id or "", _parsed(item.arguments), [])
                action = await self._client.aio.wait((await self._client.aio.propose(call)).id, wait)
                if action.refused:
                    raise Rejected(action)
            except (Rejected, Invalid) as stop:
                state.reject(item, rejection_message=str(stop))
                continue
            if action.waiting:
                decided = False
            else:
                state.approve(item)
        return decided

    def _guarded(self, tool: FunctionTool) -> FunctionTool:
        if not isinstance(tool, FunctionTool):
            raise TypeError(f"Only function tools can be guarded, not {tool!r}.")
        if tool.needs_approval:
            raise ValueError(f"Remove `needs_approval` from {tool.name}: Sayso's policies decide when to ask.")
        self._tools[tool.qualified_name] = tool
        # The SDK would turn an exception into an ordinary result, and Sayso would record a success.
        raising = set_function_tool_failure_error_function(copy.copy(tool), None)

        async def needs_approval(context: RunContextWrapper[Any], args: dict[str, Any], call_id: str) -> bool:
            try:
                action = await self._client.aio.propose(self._call(tool, call_id, args, context.turn_input))
            except Invalid:
                return False  # `invoke` meets the same refusal, and tells the model.
            if action.waiting and self._wait != 0:
                action = await self._client.aio.wait(action.id, self._wait)
            return action.waiting

        async def invoke(context: ToolContext[Any], arguments: str) -> Any:
            call = self._call(tool, context.tool_call_id, _parsed(arguments), context.turn_input)
            started = False

            async def run(approved: dict[str, Any]) -> Any:
                nonlocal started
                started = True
                try:
                    return await raising.on_invoke_tool(context, json.dumps(approved))
                except ModelBehaviorError as error:
                    raise ToolError(error) if str(error).startswith("Invalid JSON input") else error from None

            try:
                done = await perform(self._client.aio, call, run, self._wait)
            except (Stopped, Invalid, ToolError) as stop:
                return str(stop)
            except Exception as error:
                if not started or isinstance(error, SaysoError):
                    raise
                told = await maybe_invoke_function_tool_failure_error_function(
                    function_tool=tool, context=context, error=error
                )
                if told is None:
                    raise
                return told if call.traits.effect == "read" else f"{told} {MAY_HAVE_HAPPENED}"
            if not (note := call.edit_note(done.action)) or tool.output_json_schema:
                return done.value
            return f"{done.value if isinstance(done.value, str) else json.dumps(plain(done.value))}\n\n{note}"

        guarded = copy.copy(tool)
        guarded.on_invoke_tool, guarded.needs_approval = invoke, needs_approval
        return guarded

    def _call(self, tool: FunctionTool, call_id: str, args: dict[str, Any], items: Iterable[Any]) -> Call:
        properties = tool.params_json_schema.get("properties", {}).items()
        defaults = {name: each["default"] for name, each in properties if isinstance(each, dict) and "default" in each}
        messages: list[Message] = [
            {"role": "system" if item["role"] == "developer" else item["role"], "content": text_of(item.get("content"))}
            for item in items
            if isinstance(item, dict) and "role" in item
        ]
        thread = self._client.current_thread()
        return Call(
            thread=thread,
            key=digest(thread.step, call_id, tool.qualified_name, args),
            tool=tool.qualified_name,
            args=defaults | args,
            traits=self._traits[tool.qualified_name],
            schema=tool.params_json_schema,
            description=tool.description,
            messages=messages,
        )


def _parsed(arguments: str | None) -> dict[str, Any]:
    """The SDK interrupts a run for arguments that are no JSON object, without calling `needs_approval`."""
    try:
        args = json.loads(arguments or "{}")
        json.dumps(args, allow_nan=False)
    except ValueError:
        args = None
    if not isinstance(args, dict):
        raise Invalid(422, "They must be a JSON object.")
    return args
