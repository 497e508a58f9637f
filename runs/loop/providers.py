"""The one place that speaks pydantic-ai. The journal stores Sayso's own form of a reply, never the library's."""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from runs.loop.transcript import Message, Replied, Said
from sayso import Agent, codec
from sayso.agents import OUTPUT_TOOL
from sayso.errors import DefinitionError

os.environ.setdefault("PYDANTIC_AI_NO_BANNER", "1")
_EXTRAS = ("openai", "anthropic", "google")
# What a provider needs to get back with a part, such as the signature of a thought.
_KEPT = ("id", "signature", "provider_name", "provider_details")


@dataclass(frozen=True)
class Reply:
    parts: list[dict[str, Any]]
    provider: str | None
    finish: str | None
    input_tokens: int
    output_tokens: int
    cost: float | None


@dataclass(frozen=True)
class Model:
    name: str
    client: Any

    @property
    def address(self) -> str:
        """Where its requests go, without any password or query. Empty if that is not known."""
        url = urlsplit(str(getattr(self.client, "base_url", None) or ""))
        return url._replace(netloc=url.netloc.rpartition("@")[2], query="").geturl()

    async def request(self, agent: Agent, messages: Iterable[Message], max_tokens: int) -> Reply:
        from pydantic_ai.direct import model_request

        response = await model_request(
            self.client,
            _to_library(messages, agent.instructions),
            model_settings={"max_tokens": max_tokens},
            model_request_parameters=_parameters(agent),
        )
        usage = response.usage
        cost: float | None
        try:
            cost = float(response.cost().total_price if usage.cost is None else usage.cost)
        except ValueError:  # The server reported no usage, as some compatible ones do not. That is not a cost of zero.
            cost = None
        except (LookupError, AssertionError):
            cost = self.price(usage.input_tokens, usage.output_tokens)
        parts = [stored for part in response.parts if (stored := _from_library(part))]
        return Reply(
            parts, response.provider_name, response.finish_reason, usage.input_tokens, usage.output_tokens, cost
        )

    def price(self, input_tokens: int, output_tokens: int) -> float | None:
        """In US dollars, or None for a model whose price is not known."""
        from genai_prices import Usage, calc_price

        usage = Usage(input_tokens=input_tokens, output_tokens=output_tokens)
        try:
            return float(calc_price(usage, self.client.model_name, provider_id=self.client.system).total_price)
        except LookupError:
            return None


def connect(agent: Agent, model: Any) -> Model:
    """Done at start-up, so that a missing extra or key stops the worker and not the first run."""
    from pydantic_ai.models import Model as LibraryModel
    from pydantic_ai.models import infer_model

    if not isinstance(model, str | LibraryModel):
        raise DefinitionError(f"Agent {agent.name!r}: {model!r} is not a model. Give a name like 'openai:gpt-4.1'.")
    try:
        client = infer_model(model.strip() if isinstance(model, str) else model)
    except ImportError as error:
        extra = next((name for name in _EXTRAS if name in str(error).lower()), None)
        fix = f"Install Sayso with its {extra!r} extra, as in pip install '.[{extra}]'." if extra else str(error)
        raise DefinitionError(f"Agent {agent.name!r} uses {model}, whose provider is not installed. {fix}") from None
    except Exception as error:  # Each provider's SDK has its own exception for a missing key.
        problem = str(error).split(" or pass it via")[0].splitlines()[0].rstrip(".")
        if problem.startswith("Unknown model"):
            problem = f"Name its provider first. For an OpenAI-compatible server that is 'openai-chat:{model}'"
        elif "OPENAI_API_KEY" in problem:
            problem += ". For a server other than OpenAI's, also set OPENAI_BASE_URL"
        raise DefinitionError(f"Agent {agent.name!r} cannot use the model {model!r}. {problem}.") from None
    if hasattr(sdk := getattr(client, "client", None), "max_retries"):
        sdk.max_retries = 0  # type: ignore[union-attr]  # Every attempt belongs in the journal.
    return Model(f"{client.system}:{client.model_name}"[:190], client)


def output_schema(agent: Agent) -> dict[str, Any]:
    """Providers take only an object as a tool's arguments, so the output is always wrapped in one."""
    assert agent.output
    schema = dict(agent.output.schema)
    if schema.get("type") == "object":
        return schema
    shared = {"$defs": schema.pop("$defs")} if "$defs" in schema else {}
    return {"type": "object", "properties": {"response": schema}, "required": ["response"], **shared}


def _parameters(agent: Agent) -> Any:
    from pydantic_ai.models import ModelRequestParameters
    from pydantic_ai.tools import ToolDefinition

    tools = [
        ToolDefinition(name=name, description=tool.description, parameters_json_schema=tool.schema, strict=False)
        for name, tool in agent.tools.items()
    ]
    if agent.output is None:
        return ModelRequestParameters(function_tools=tools)
    description = "Give your final answer. Call it alone, once the work is done."
    answer = ToolDefinition(
        name=OUTPUT_TOOL, description=description, parameters_json_schema=output_schema(agent), kind="output"
    )
    return ModelRequestParameters(
        function_tools=tools, output_tools=[answer], output_mode="tool", allow_text_output=False
    )


def _to_library(messages: Iterable[Message], instructions: str) -> list[Any]:
    from pydantic_ai import messages as library

    converted: list[Any] = []
    calls: list[Any] = []
    used_ids: set[str] = set()
    for message in messages:
        if isinstance(message, Replied):
            parts = [_part(codec.plain(part), used_ids) for part in message.parts]
            calls = [part for part in parts if isinstance(part, library.ToolCallPart)]
            converted.append(library.ModelResponse(parts, provider_name=message.provider))
            continue
        if not converted or isinstance(converted[-1], library.ModelResponse):
            converted.append(library.ModelRequest([], instructions=instructions or None))
        if isinstance(message, Said):
            converted[-1].parts.append(library.UserPromptPart(message.text))
        else:
            for call, result in zip(calls, message.results, strict=True):
                converted[-1].parts.append(library.ToolReturnPart(call.tool_name, result, call.tool_call_id))
    return converted


def _part(stored: dict[str, Any], used_ids: set[str]) -> Any:
    from pydantic_ai import messages as library

    kept = stored.get("provider", {})
    if stored["kind"] != "call":
        return (library.TextPart if stored["kind"] == "text" else library.ThinkingPart)(stored["text"], **kept)
    # A model's ids repeat and can be empty, and some providers refuse a history in which they do.
    call_id = stored["id"] if stored["id"] and stored["id"] not in used_ids else f"call_sayso_{len(used_ids)}"
    used_ids.add(call_id)
    args = stored["args"] if isinstance(stored["args"], dict) else {"malformed_arguments": stored["args"]}
    return library.ToolCallPart(stored["tool"], args, call_id, **kept)


def _from_library(part: Any) -> dict[str, Any] | None:
    kept = {name: value for name in _KEPT if (value := getattr(part, name, None))}
    more = {"provider": kept} if kept else {}
    if part.part_kind in ("text", "thinking"):
        return {"kind": part.part_kind, "text": part.content, **more}
    if part.part_kind != "tool-call":
        return None
    args = part.args or {}
    with suppress(ValueError, RecursionError):  # Kept as text, the step fails as invalid and the model is told so.
        args = json.loads(args) if isinstance(args, str) else args
    return {"kind": "call", "id": part.tool_call_id, "tool": part.tool_name, "args": args, **more}
