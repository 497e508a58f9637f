"""LangChain and LangGraph: a call that waits for a person suspends the graph with `interrupt`.

Resume with `graph.invoke(None, config)`. The node runs again and asks Sayso, so no resume value can approve anything.
"""

from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, NoReturn

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ToolCallRequest
from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager
from langchain_core.messages import BaseMessage, ToolMessage
from langchain_core.tools import BaseTool
from langgraph.runtime import get_runtime
from langgraph.types import Command, interrupt
from pydantic import BaseModel, ValidationError

from sayso_client.actions import Report
from sayso_client.api import Api
from sayso_client.calls import Call, Effect, ToolTraits, Traits
from sayso_client.client import Client
from sayso_client.errors import MAY_HAVE_HAPPENED, Failed, Invalid, Pending, Rejected, ToolError
from sayso_client.performing import perform
from sayso_client.plain import digest, overlay, plain, text_of
from sayso_client.threads import Thread
from sayso_client.transport import run_now
from sayso_client.unguarded import CONNECT_LOCALLY, Bypass, Unguarded

__all__ = ["SaysoMiddleware", "in_node"]

Reply = ToolMessage | Command[Any]
_ROLES = {"human": "user", "ai": "assistant", "system": "system"}


class SaysoMiddleware(AgentMiddleware[Any, Any]):
    """For `create_agent(middleware=[...])`, last in the list, or `ToolNode(wrap_tool_call=sayso.wrap_tool_call)`.

    A call waits for `wait` seconds before it suspends the graph. With `None` it never does, and needs no checkpointer.
    An MCP server that the model's provider would call stops the run, unless `unguarded` names it.
    """

    def __init__(
        self,
        client: Client,
        tools: Mapping[str, Effect | Traits] | None = None,
        *,
        wait: float | None = 0,
        unguarded: Collection[str] = (),
    ) -> None:
        self._client, self._traits, self._wait = client, ToolTraits(tools), wait
        self._unguarded = Unguarded(unguarded)

    def wrap_model_call(self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Any]) -> Any:
        self._unguarded.refuse_others(_providers_servers(request))
        return handler(request)

    async def awrap_model_call(self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Any]) -> Any:
        self._unguarded.refuse_others(_providers_servers(request))
        return await handler(request)

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Reply]) -> Reply:
        async def handle(request: ToolCallRequest) -> Reply:
            return handler(request)

        return run_now(self._guard(self._client.blocking, request, handle))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Reply]]
    ) -> Reply:
        return await self._guard(self._client.aio, request, handler)

    async def _guard(
        self, api: Api, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Reply]]
    ) -> Reply:
        asked, call = request.tool_call, self._call(request)

        async def run(approved: dict[str, Any]) -> Reply:
            args = overlay(asked["args"], call.args, approved)
            granted = request.override(tool_call={**asked, "args": args})
            if request.tool and call.traits.effect != "read":
                granted = granted.override(tool=_limited(request.tool, args))
            return await handler(granted)

        def judge(reply: Reply) -> Report:
            message = _message_in(reply)
            if message and message.status == "error":  # It may be any exception that the node has caught.
                is_missing = not request.tool and "is not a valid tool" in message.text
                return Report(False, error=message.text, unknown=call.traits.effect != "read" and not is_missing)
            return Report(True, message.content if message else None)

        def told(content: Any, status: str) -> ToolMessage:
            return ToolMessage(content or "", name=asked["name"], tool_call_id=asked["id"] or "", status=status)

        try:
            done = await perform(api, call, run, self._wait, judge)
        except Pending as pending:
            _suspend(pending)
        except (Rejected, Failed, Invalid, ToolError) as stop:
            return told(str(stop), "error")
        reply: Reply = told(done.value, "success") if done.replayed else done.value
        note = f"{call.edit_note(done.action)} {MAY_HAVE_HAPPENED if judge(reply).unknown else ''}".strip()
        if note and (message := _message_in(reply)):
            content = message.content
            message.content = f"{content}\n\n{note}" if isinstance(content, str) else [*content, note]
        return reply

    def _call(self, request: ToolCallRequest) -> Call:
        state, asked, tool = request.state, request.tool_call, request.tool
        held = state.get("messages", []) if isinstance(state, dict) else getattr(state, "messages", state)
        history = [each for each in held if isinstance(each, BaseMessage)]
        thread_id = request.runtime.config.get("configurable", {}).get("thread_id")
        schema, args = _described(tool, asked["args"])
        return Call(
            thread=self._client.current_thread(thread_id or (history and history[0].id)),
            key=digest(len(history), asked["id"], asked["name"], plain(asked["args"])),  # A model's call ids repeat.
            tool=asked["name"],
            args=args,
            traits=self._traits[asked["name"]],
            schema=schema,
            description=tool.description if tool else None,
            messages=[{"role": _ROLES[m.type], "content": text_of(m.content)} for m in history if m.type in _ROLES],
        )


@contextmanager
def in_node(client: Client, **options: Any) -> Iterator[Thread]:
    """For a node that calls guarded functions itself. `options` are those of `Client.thread`.

    `Pending` suspends the graph. When the node runs again, the writes that it has done give their stored results.
    """
    info = get_runtime().execution_info
    if info is None or info.thread_id is None:
        raise ValueError("`in_node` needs a graph with a checkpointer, run with a `thread_id`.")
    try:
        with client.thread(info.thread_id, step=info.task_id, **options) as thread:
            yield thread
    except Pending as pending:
        _suspend(pending)


class _OneStart(BaseCallbackHandler):
    """Stops a middleware later in the list from repeating a granted write, or from changing its arguments."""

    raise_error = run_inline = True

    def __init__(self, approved: dict[str, Any]) -> None:
        self._approved, self._has_started = approved, False

    def on_tool_start(self, *_: Any, inputs: dict[str, Any] | None = None, **more: Any) -> None:
        if self._has_started:
            raise RuntimeError("It was not run a second time: Sayso granted one attempt.")
        if any((inputs or {}).get(name) != value for name, value in self._approved.items()):
            raise ToolError("It did not run: a middleware changed its approved arguments. Put SaysoMiddleware last.")
        self._has_started = True


def _limited(tool: BaseTool, args: dict[str, Any]) -> BaseTool:
    """A copy of the tool that starts only once, and only with these arguments."""
    limit, callbacks = _OneStart({name: args.get(name) for name in tool.args}), tool.callbacks
    if isinstance(callbacks, BaseCallbackManager):
        (callbacks := callbacks.copy()).add_handler(limit, inherit=False)
    else:
        callbacks = [*(callbacks or []), limit]
    return tool.model_copy(update={"callbacks": callbacks})


def _providers_servers(request: ModelRequest[Any]) -> Iterator[Bypass]:
    """The MCP servers in a request, as OpenAI and Anthropic each take them."""
    model = request.model
    settings = [getattr(model, "kwargs", {}), vars(getattr(model, "bound", model)), request.model_settings]
    servers = [server for each in settings for server in each.get("mcp_servers") or ()]
    servers += [tool for tool in request.tools if isinstance(tool, dict) and str(tool.get("type")).startswith("mcp")]
    for server in servers:
        name = server.get("server_label") or server.get("mcp_server_name") or server.get("name") or "mcp"
        yield Bypass("MCP server", name, CONNECT_LOCALLY)


def _suspend(pending: Pending) -> NoReturn:
    action = pending.action
    while True:  # `interrupt` returns once for each resume value that the node has been given.
        interrupt({"sayso_action": action.id, "state": action.state, "url": action.url})


def _described(tool: BaseTool | None, args: dict[str, Any]) -> tuple[dict[str, Any] | None, dict[str, Any]]:
    """The tool's schema, and the arguments as it will get them. Sayso refuses those that do not fit."""
    model = tool.tool_call_schema if tool else None
    if not (isinstance(model, type) and issubclass(model, BaseModel)):
        return model if isinstance(model, dict) else None, plain(args)
    with suppress(ValidationError):
        args = model.model_validate(args).model_dump(by_alias=True)
    return model.model_json_schema(), plain(args)


def _message_in(reply: Reply) -> ToolMessage | None:
    if isinstance(reply, ToolMessage):
        return reply
    update = getattr(reply, "update", None)
    messages = update.get("messages", []) if isinstance(update, dict) else []
    return next((each for each in messages if isinstance(each, ToolMessage)), None)
