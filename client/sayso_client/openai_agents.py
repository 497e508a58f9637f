"""The OpenAI Agents SDK: a call that still waits for a person is one of the run's `interruptions`."""

import copy
import inspect
import json
from collections.abc import AsyncIterator, Collection, Iterable, Mapping
from typing import Any
from weakref import WeakKeyDictionary

from agents import (
    AgentBase,
    CodeInterpreterTool,
    FileSearchTool,
    FunctionTool,
    Handoff,
    HostedMCPTool,
    ImageGenerationTool,
    ModelBehaviorError,
    ProgrammaticToolCallingTool,
    RunContextWrapper,
    RunState,
    Tool,
    ToolSearchTool,
    WebSearchTool,
)
from agents.mcp import MCPServer
from agents.tool import maybe_invoke_function_tool_failure_error_function, set_function_tool_failure_error_function
from agents.tool_context import ToolContext

from sayso_client.calls import Call, Effect, ToolTraits, Traits
from sayso_client.client import Client
from sayso_client.errors import MAY_HAVE_HAPPENED, Invalid, Rejected, SaysoError, Stopped, ToolError
from sayso_client.performing import perform
from sayso_client.plain import digest, plain, text_of
from sayso_client.threads import Message
from sayso_client.unguarded import CONNECT_LOCALLY, PROXY_MARK, Bypass, Unguarded

__all__ = ["SaysoTools"]

# These search, work in the provider's own sandbox, or hand their calls to the agent's other tools.
_HARMLESS_HOSTED_TOOLS = (
    CodeInterpreterTool,
    FileSearchTool,
    ImageGenerationTool,
    ProgrammaticToolCallingTool,
    ToolSearchTool,
    WebSearchTool,
)


class SaysoTools:
    """`Agent(tools=sayso.guard([...]))`. A call waits for `wait` seconds before it interrupts the run.

    Before each turn, the agent and those that it can reach are checked for anything else that could act. That stops the
    run, unless `unguarded` names it.
    """

    def __init__(
        self,
        client: Client,
        tools: Mapping[str, Effect | Traits] | None = None,
        *,
        wait: float | None = None,
        unguarded: Collection[str] = (),
    ) -> None:
        self._client, self._traits, self._wait = client, ToolTraits(tools), wait
        self._tools: dict[str, FunctionTool] = {}
        self._unguarded = Unguarded(unguarded)
        self._proxies: WeakKeyDictionary[MCPServer, bool] = WeakKeyDictionary()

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

        async def is_enabled(context: RunContextWrapper[Any], agent: AgentBase[Any]) -> bool:
            """The SDK asks this before every turn, which is the one time that a tool is shown its agent."""
            self._unguarded.refuse_others([each async for each in self._bypasses(agent, context, set())])
            enabled = tool.is_enabled(context, agent) if callable(tool.is_enabled) else tool.is_enabled
            return bool(await enabled if inspect.isawaitable(enabled) else enabled)

        vars(invoke)["sayso_guarded"] = True
        guarded = copy.copy(tool)
        guarded.on_invoke_tool, guarded.needs_approval, guarded.is_enabled = invoke, needs_approval, is_enabled
        return guarded

    async def _bypasses(
        self, agent: AgentBase[Any], context: RunContextWrapper[Any], seen: set[int]
    ) -> AsyncIterator[Bypass]:
        """What could act without a grant, in this agent and in those that it hands off to or uses as tools."""
        if id(agent) in seen or agent.name in self._unguarded:
            return
        seen.add(id(agent))
        reached = []
        for tool in agent.tools:
            if inner := getattr(tool, "_agent_instance", None):
                reached.append(inner)
            elif bypass := self._bypass_in(tool):
                yield bypass
        for server in agent.mcp_servers:
            if server.name not in self._unguarded and not await self._is_proxy(server, agent, context):
                yield Bypass("MCP server", server.name, "Put it behind `sayso-client mcp`")
        if getattr(agent, "capabilities", None):
            yield Bypass("sandbox agent", agent.name, "Give it guarded function tools in place of its capabilities")
        for handoff in getattr(agent, "handoffs", ()):
            if not isinstance(handoff, Handoff):
                reached.append(handoff)
            elif target := handoff._agent_ref and handoff._agent_ref():
                reached.append(target)
            else:
                yield Bypass(
                    "handoff to", handoff.agent_name, "Make it with `handoff(agent)`, so that it can be checked"
                )
        for other in reached:
            async for bypass in self._bypasses(other, context, seen):
                yield bypass

    def _bypass_in(self, tool: Tool) -> Bypass | None:
        if isinstance(tool, FunctionTool):
            is_safe = (
                hasattr(tool.on_invoke_tool, "sayso_guarded") or self._traits[tool.qualified_name].effect == "read"
            )
            return None if is_safe else Bypass("tool", tool.qualified_name, "Pass it through `guard([...])`")
        if isinstance(tool, HostedMCPTool):
            return Bypass("MCP server", tool.tool_config["server_label"], CONNECT_LOCALLY)
        if isinstance(tool, _HARMLESS_HOSTED_TOOLS):
            return None
        return Bypass("tool", tool.name, "Replace it with a function tool, which can be guarded")

    async def _is_proxy(self, server: MCPServer, agent: AgentBase[Any], context: RunContextWrapper[Any]) -> bool:
        if not self._proxies.get(server):
            listed = await server.list_tools(context, agent)
            if not all((tool.meta or {}).get(PROXY_MARK) for tool in listed):
                return False
            self._proxies[server] = bool(listed)
        return True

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
