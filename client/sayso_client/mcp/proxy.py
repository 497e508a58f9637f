"""The server that an MCP client sees: tool calls go through the gate, and what only reads is passed on."""

from collections.abc import Awaitable, Callable
from typing import Any

from mcp import Client, types
from mcp.server import Server

from sayso_client.mcp.gating import Gate
from sayso_client.mcp.upstream import Upstream


async def proxy(upstream: Upstream, gate: Gate) -> Server[Any]:
    def passed(ask: Callable[[Client, Any], Awaitable[Any]]) -> Callable[[Any, Any], Awaitable[Any]]:
        async def handle(context: Any, params: Any) -> Any:
            async with upstream.connection() as server:
                return await ask(server, params)

        return handle

    def listed(method: str) -> Callable[[Any, Any], Awaitable[Any]]:
        return passed(lambda server, params: getattr(server, method)(cursor=params and params.cursor))

    async def list_tools(context: Any, params: Any) -> types.ListToolsResult:
        return types.ListToolsResult(tools=await gate.tools())

    async def call_tool(context: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        async def has_left() -> bool:
            return context.request is not None and await context.request.is_disconnected()

        return await gate.call(params.name, params.arguments or {}, has_left)

    async with upstream.connection() as server:
        offers, about, instructions = server.server_capabilities, server.server_info, server.instructions
    handlers: dict[str, Any] = {}
    if offers.tools:
        handlers |= {"on_list_tools": list_tools, "on_call_tool": call_tool}
    if offers.resources:
        handlers |= {
            "on_list_resources": listed("list_resources"),
            "on_list_resource_templates": listed("list_resource_templates"),
            "on_read_resource": passed(lambda server, params: server.read_resource(params.uri)),
        }
    if offers.prompts:
        handlers |= {
            "on_list_prompts": listed("list_prompts"),
            "on_get_prompt": passed(lambda server, params: server.get_prompt(params.name, params.arguments)),
        }
    if offers.completions:
        handlers["on_completion"] = passed(
            lambda server, params: server.complete(
                params.ref, params.argument.model_dump(), params.context and params.context.arguments
            )
        )
    name, version = (about.name, about.version) if about else ("sayso", "")
    return Server(name, version=version, instructions=instructions, **handlers)
