"""Describes an agent's tools and output to a model, with names and schemas that every provider accepts."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from typing import Any

from sayso import Agent, codec
from sayso.agents import OUTPUT_TOOL
from sayso.references import target_of

# OpenAI and Anthropic limit the characters and the length, and Gemini also the first character.
_PORTABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
_COMBINING = ("allOf", "anyOf", "oneOf")
_REFUSED_AT_THE_TOP = (*_COMBINING, "not", "enum", "const", "$ref")


class ToolNames:
    """Translates between tools' own names and those that providers are sent. Most are the same."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = set(names)
        self._by_sent = {self.sent(name): name for name in self._names}

    def sent(self, name: str) -> str:
        """Also for a name that a model made up, since providers check the names in the history too."""
        if _PORTABLE_NAME.fullmatch(name):
            return name
        cleaned = re.sub(r"[^A-Za-z0-9_-]", "_", name)
        cleaned = cleaned if re.match(r"[A-Za-z_]", cleaned) else f"_{cleaned}"
        if len(cleaned) <= 64 and cleaned not in self._names:
            return cleaned
        return f"{cleaned[:55]}_{hashlib.sha256(codec.encode(name)).hexdigest()[:8]}"

    def received(self, name: str) -> str:
        return self._by_sent.get(name, name)


def request_parameters(agent: Agent, names: ToolNames) -> Any:
    from pydantic_ai.messages import InstructionPart
    from pydantic_ai.models import ModelRequestParameters
    from pydantic_ai.tools import ToolDefinition

    tools = []
    for name, tool in agent.tools.items():
        schema, rules = _as_plain_object(tool.schema)
        description = f"{tool.description}\n\n{rules}".strip() if rules else tool.description
        tools.append(
            ToolDefinition(name=names.sent(name), description=description, parameters_json_schema=schema, strict=False)
        )
    instructions = [InstructionPart(agent.instructions)] if agent.instructions.strip() else None
    if agent.output is None:
        return ModelRequestParameters(function_tools=tools, instruction_parts=instructions)
    schema, rules = _as_plain_object(output_schema(agent))
    description = f"Give your final answer. Call it alone, once the work is done. {rules}".strip()
    answer = ToolDefinition(name=OUTPUT_TOOL, description=description, parameters_json_schema=schema, kind="output")
    return ModelRequestParameters(
        function_tools=tools,
        instruction_parts=instructions,
        output_tools=[answer],
        output_mode="tool",
        allow_text_output=False,
    )


def output_schema(agent: Agent) -> dict[str, Any]:
    """Providers take only an object as a tool's arguments, so any other output is wrapped in one."""
    assert agent.output
    schema = dict(agent.output.schema)
    if schema.get("type") == "object":
        return schema
    shared = {"$defs": schema.pop("$defs")} if "$defs" in schema else {}
    return {"type": "object", "properties": {"response": schema}, "required": ["response"], **shared}


def _as_plain_object(schema: dict[str, Any]) -> tuple[dict[str, Any], str]:
    """Return a schema with no `anyOf` or the like at its top, and a sentence that states what was taken out.

    It has the properties of every alternative, so it allows more. Calls are still checked against the original.
    """
    removed = {key: schema[key] for key in _REFUSED_AT_THE_TOP if key in schema}
    if not removed:
        return schema, ""
    choices: dict[str, list[Any]] = {}
    required: list[str] = []
    for part, always_applies in _parts(schema, schema, set(), always_applies=True):
        for name, described in part.get("properties", {}).items():
            if described not in choices.setdefault(name, []):
                choices[name].append(described)
        required += part.get("required", []) if always_applies else []
    flat = {key: value for key, value in schema.items() if key not in removed}
    flat["properties"] = {name: each[0] if len(each) == 1 else {"anyOf": each} for name, each in choices.items()}
    flat["required"] = list(dict.fromkeys(required))
    return flat, f"The arguments must also match this JSON Schema: {codec.as_text(removed)}"


def _parts(part: Any, whole: dict[str, Any], followed: set[str], *, always_applies: bool) -> Iterator[tuple[Any, bool]]:
    """Yield a schema and those that it combines, each with whether it holds for every call."""
    if not isinstance(part, dict):
        return
    yield part, always_applies
    if (reference := part.get("$ref")) and reference not in followed:
        followed.add(reference)
        yield from _parts(target_of(reference, whole), whole, followed, always_applies=always_applies)
    for keyword in _COMBINING:
        for member in part.get(keyword, []):
            yield from _parts(member, whole, followed, always_applies=always_applies and keyword == "allOf")
