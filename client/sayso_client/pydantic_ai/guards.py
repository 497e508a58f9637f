"""Guards a Pydantic AI agent's tools and its output functions."""

import inspect
import json
import traceback
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import pydantic_ai.output
from pydantic import ValidationError
from pydantic_ai import RunContext, ToolReturn
from pydantic_ai.exceptions import ApprovalRequired, ModelRetry, ToolFailed, ToolRetryError
from pydantic_ai.messages import ModelResponse, TextPart, UserPromptPart
from pydantic_ai.output import OutputContext
from pydantic_ai.tools import ToolDefinition
from pydantic_ai.toolsets import ToolsetTool, WrapperToolset

from sayso_client.actions import Report
from sayso_client.calls import Call, ToolTraits
from sayso_client.client import Client
from sayso_client.errors import MAY_HAVE_HAPPENED, Failed, Invalid, Pending, Rejected, ToolError
from sayso_client.performing import perform
from sayso_client.plain import digest, overlay, plain, text_of
from sayso_client.threads import Message
from sayso_client.unguarded import Bypass

_MARK = "sayso_guarded"
# These only show the model further tools.
_FRAMEWORK_KINDS = ("tool-search", "capability-load")


@dataclass
class ToolGuard:
    client: Client
    traits: ToolTraits
    wait: float | None

    async def call(
        self,
        name: str,
        tool_args: dict[str, Any],
        ctx: RunContext[Any],
        tool: ToolsetTool[Any],
        execute: Callable[[dict[str, Any]], Awaitable[Any]],
    ) -> Any:
        schema = tool.tool_def.parameters_json_schema
        # A function whose only argument is a model has that model's schema, and gets it wrapped.
        is_wrapped = len(tool_args) == 1 and not tool_args.keys() <= schema.get("properties", tool_args).keys()
        args = plain(next(iter(tool_args.values())) if is_wrapped else tool_args)
        turn = sum(isinstance(message, ModelResponse) for message in ctx.messages)
        call = Call(
            thread=self.client.current_thread(ctx.conversation_id),
            key=digest(turn, ctx.tool_call_id, name, args),  # A model's call ids repeat.
            tool=name,
            args=args,
            traits=self.traits[name],
            schema=schema,
            description=tool.tool_def.description,
            messages=list(conversation(ctx)),
        )

        async def run(approved: dict[str, Any]) -> Any:
            if digest(approved) == digest(args):
                return await execute(tool_args)
            edited = await _validated(tool, ctx, overlay({} if is_wrapped else tool_args, args, approved))
            return await execute(edited)

        try:
            wait = self.wait if ctx.tool_call_approved else 0
            done = await perform(self.client.aio, call, run, wait, _judge, _is_authors_refusal)
        except (Pending, Rejected) as stop:
            if isinstance(stop, Rejected) and ctx.tool_call_approved:
                raise ToolFailed(str(stop)) from None
            raise ApprovalRequired({"sayso_action": stop.action.id, "url": stop.action.url}) from None
        except (Failed, Invalid, ToolError) as failure:
            raise ToolFailed(str(failure)) from None
        except (ModelRetry, ToolFailed) as failure:
            if call.traits.effect == "read" or _is_authors_refusal(failure):
                raise
            raise ToolFailed(f"{failure.message} {MAY_HAVE_HAPPENED}") from failure
        if not (note := call.edit_note(done.action)):
            return done.value
        returned = done.value if isinstance(done.value, ToolReturn) else ToolReturn(done.value)
        returned.return_value = {"result": returned.return_value, "note": note}
        return returned


@dataclass
class GuardedToolset(WrapperToolset[Any]):
    """Marks the tools that it guards, so that those which are added around it can be told from them."""

    guard: ToolGuard

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        def marked(about: ToolDefinition) -> ToolDefinition:
            return replace(about, metadata={**(about.metadata or {}), _MARK: True})

        tools = await self.wrapped.get_tools(ctx)
        return {name: replace(tool, tool_def=marked(tool.tool_def)) for name, tool in tools.items()}

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        return await self.guard.call(
            name, tool_args, ctx, tool, lambda args: self.wrapped.call_tool(name, args, ctx, tool)
        )


def needs_guard(about: ToolDefinition) -> bool:
    return not (about.metadata or {}).get(_MARK) and about.tool_kind not in _FRAMEWORK_KINDS


async def _validated(tool: ToolsetTool[Any], ctx: RunContext[Any], args: dict[str, Any]) -> dict[str, Any]:
    try:
        valid: dict[str, Any] = tool.args_validator.validate_python(args, context=ctx.validation_context)
    except ValidationError as error:
        raise ToolError(f"A person edited the arguments, and they no longer fit the tool: {error}") from None
    if tool.args_validator_func and inspect.isawaitable(checked := tool.args_validator_func(ctx, **valid)):
        await checked
    return valid


def _is_authors_refusal(error: BaseException) -> bool:
    """The framework raises the same two for a timeout and for an MCP server's error, which may follow the effect."""
    raiser = [frame for frame, _ in traceback.walk_tb(error.__traceback__)][-1]
    is_frameworks = raiser.f_globals.get("__name__", "").startswith("pydantic_ai.")
    return isinstance(error, ModelRetry | ToolFailed) and not is_frameworks


def _judge(value: Any) -> Report:
    return Report(True, value.return_value if isinstance(value, ToolReturn) else value)


def conversation(ctx: RunContext[Any]) -> Iterator[Message]:
    for message in ctx.messages:
        for part in message.parts:
            if isinstance(part, UserPromptPart | TextPart):
                yield {"role": "assistant" if isinstance(part, TextPart) else "user", "content": text_of(part.content)}


# Guards output functions, as in `output_type=refund`. Pydantic AI calls them itself, outside every toolset.

Handler = Callable[[Any], Awaitable[Any]]


@dataclass
class OutputFunction:
    """One call of an output function. `process` runs it, and `validate` turns edited JSON into what it takes."""

    name: str
    about: OutputContext
    process: Handler
    validate: Handler | None

    async def call(self, guard: ToolGuard, ctx: RunContext[Any], output: Any) -> Any:
        traits = guard.traits[self.name]
        if ctx.partial_output:  # A stream calls the function for each chunk, and passes over one that is refused.
            if traits.effect != "read":
                raise ModelRetry("The output is not complete yet.")
            return await self.process(output)
        args = self._arguments(output)
        prompts = sum(isinstance(part, UserPromptPart) for message in ctx.messages for part in message.parts)
        call = Call(
            thread=guard.client.current_thread(ctx.conversation_id),
            key=digest("output", prompts, self.name, args),  # It cannot be deferred, so a new run must meet it again.
            tool=self.name,
            args=args,
            traits=traits,
            schema=self.about.object_def.json_schema if self.about.object_def else None,
            description=self.about.object_def.description if self.about.object_def else None,
            messages=list(conversation(ctx)),
        )

        async def run(approved: dict[str, Any]) -> Any:
            return await self.process(output if digest(approved) == digest(args) else await self._edited(approved))

        try:
            return (await perform(guard.client.aio, call, run, guard.wait, is_harmless=_is_own_refusal)).value
        except (Rejected, Failed, Invalid, ToolError) as stop:
            raise ModelRetry(str(stop)) from None
        except (ModelRetry, ToolRetryError) as retry:
            if traits.effect == "read" or _is_own_refusal(retry):
                raise
            raise ModelRetry(f"{retry} {MAY_HAVE_HAPPENED}") from retry

    def _arguments(self, output: Any) -> dict[str, Any]:
        """Hooks get a function's only argument bare, and several as a dict. A model stands for its fields."""
        shown = plain(output)
        if self.about.object_def is None:
            return {"text": shown}
        names = self.about.object_def.json_schema.get("properties", {}).keys()
        is_named = isinstance(shown, dict) and (len(names) != 1 or shown.keys() == names)
        return shown if is_named else dict.fromkeys(names, shown)

    async def _edited(self, approved: dict[str, Any]) -> Any:
        if self.about.object_def is None or self.validate is None:
            return approved["text"]
        try:
            return await self.validate(approved)
        except (ValidationError, ModelRetry) as error:
            raise ToolError(f"A person edited the arguments, and they no longer fit the function: {error}") from None


def unnamed_functions(about: OutputContext) -> Iterator[Bypass]:
    """Output that runs code without telling a hook which, so that no policy could be matched to it."""
    name = (about.object_def and about.object_def.name) or "output"
    remedy = "Give each function its own place in the list `output_type=[...]`"
    if about.has_function and about.function_name is None:
        yield Bypass("choice of output functions", name, remedy)
    # `Choices` with callable values tell a hook only the type of their keys.
    actions = getattr(pydantic_ai.output, "_ChoicesActions", None)
    union = json.dumps(about.object_def.json_schema) if about.object_def and about.output_type is None else ""
    for choices in actions.__subclasses__() if actions else ():
        if choices.keys_type is about.output_type or f'"const": "{choices.keys_type.__name__}"' in union:
            yield Bypass("choice of actions", name, remedy)


def _is_own_refusal(error: BaseException) -> bool:
    """Whether the function itself asked for a retry. An output validator asks only after the function has run."""
    callers = [frame.f_code.co_name for frame, _ in traceback.walk_tb(error.__traceback__)]
    return isinstance(error, ModelRetry | ToolRetryError) and "execute_output_function" in callers
