"""Guards output functions, as in `output_type=refund`. Pydantic AI calls them itself, outside every toolset."""

import json
import traceback
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from typing import Any

import pydantic_ai.output
from pydantic import ValidationError
from pydantic_ai import RunContext
from pydantic_ai.exceptions import ModelRetry, ToolRetryError
from pydantic_ai.messages import UserPromptPart
from pydantic_ai.output import OutputContext

from sayso_client.calls import Call
from sayso_client.errors import MAY_HAVE_HAPPENED, Failed, Invalid, Rejected, ToolError
from sayso_client.performing import perform
from sayso_client.plain import digest, plain
from sayso_client.pydantic_ai.tools import ToolGuard, conversation
from sayso_client.unguarded import Bypass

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
