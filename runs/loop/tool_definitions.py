"""Describes an agent's tools and output to a model, with names and schemas that every provider accepts."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from sayso import Agent, codec
from sayso.agents import OUTPUT_TOOL
from sayso.references import target_of

# OpenAI and Anthropic limit a tool's name in its characters and length, and Gemini also in its first character.
_TOOL_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
# Anthropic's rule. It does not apply to the keys of objects within the arguments.
_ARGUMENT_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")
_COMBINING = ("allOf", "anyOf", "oneOf")
_REFUSED_AT_THE_TOP = (*_COMBINING, "not", "enum", "const", "$ref")
_MAPS_OF_SCHEMAS = ("properties", "patternProperties", "$defs", "definitions")
_HOLDERS_OF_SCHEMAS = (*_COMBINING, "items", "prefixItems", "additionalProperties")


class _Renaming:
    """Gives each name that a provider would refuse another that it accepts, and turns that back."""

    def __init__(self, names: Iterable[str], accepted: re.Pattern[str]) -> None:
        self._accepted, names = accepted, list(names)
        self._uses = Counter(map(self._cleaned, names))
        self._originals = {self.sent(name): name for name in names}

    def sent(self, name: str) -> str:
        if (cleaned := self._cleaned(name)) == name and len(name) <= 64:
            return name
        if len(cleaned) <= 64 and self._uses[cleaned] <= 1:
            return cleaned
        return f"{cleaned[:55]}_{hashlib.sha256(codec.encode(name)).hexdigest()[:8]}"

    def received(self, name: str) -> str:
        return self._originals.get(name, name)

    def _cleaned(self, name: str) -> str:
        if self._accepted.fullmatch(name):
            return name
        cleaned = re.sub(r"[^A-Za-z0-9_-]", "_", name)
        return cleaned if self._accepted.match(cleaned) else f"_{cleaned}"


class ToolDefinitions:
    """An agent's tools and output as providers are sent them, and the translation of calls to and from that form."""

    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        schemas = {name: tool.schema for name, tool in agent.tools.items()}
        schemas |= {OUTPUT_TOOL: output_schema(agent)} if agent.output else {}
        self._schemas = {name: _as_plain_object(schema) for name, schema in schemas.items()}
        self._names = _Renaming(schemas, _TOOL_NAME)
        self._arguments = {
            name: _Renaming(schema.get("properties", {}), _ARGUMENT_NAME) for name, (schema, _) in self._schemas.items()
        }

    def parameters(self) -> Any:
        """Return pydantic-ai's `ModelRequestParameters`."""
        from pydantic_ai.messages import InstructionPart
        from pydantic_ai.models import ModelRequestParameters

        agent = self._agent
        parameters = ModelRequestParameters(
            function_tools=[
                self._definition(name, each.description, strict=False) for name, each in agent.tools.items()
            ],
            instruction_parts=[InstructionPart(agent.instructions)] if agent.instructions.strip() else None,
        )
        if agent.output is None:
            return parameters
        description = "Give your final answer. Call it alone, once the work is done."
        answer = self._definition(OUTPUT_TOOL, description, kind="output")
        return replace(parameters, output_tools=[answer], output_mode="tool", allow_text_output=False)

    def sent(self, name: str, args: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        """A call in the history. Providers check names there too, even one that a model made up."""
        if renaming := self._arguments.get(name):
            args = {renaming.sent(key): value for key, value in args.items()}
        return self._names.sent(name), args

    def received(self, name: str, args: Any) -> tuple[str, Any]:
        """A call in a reply. Its arguments may be malformed."""
        name = self._names.received(name)
        if (renaming := self._arguments.get(name)) and isinstance(args, dict):
            args = {renaming.received(key): value for key, value in args.items()}
        return name, args

    def _definition(self, name: str, description: str, **options: Any) -> Any:
        from pydantic_ai.tools import ToolDefinition

        (schema, rules), rename = self._schemas[name], self._arguments[name].sent
        schema = _with_items(schema)
        if "properties" in schema:
            schema["properties"] = {rename(key): described for key, described in schema["properties"].items()}
        if "required" in schema:
            schema["required"] = [*map(rename, schema["required"])]
        description = f"{description}\n\n{rules}".strip() if rules else description
        return ToolDefinition(
            name=self._names.sent(name), description=description, parameters_json_schema=schema, **options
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


def _with_items(schema: Any) -> Any:
    """Return a copy in which every array has `items`, as OpenAI demands. Empty, that allows what it allowed before."""
    if isinstance(schema, list):
        return [*map(_with_items, schema)]
    if not isinstance(schema, dict):
        return schema
    copy = dict(schema)
    for key, value in schema.items():
        if key in _MAPS_OF_SCHEMAS and isinstance(value, dict):
            copy[key] = {name: _with_items(each) for name, each in value.items()}
        elif key in _HOLDERS_OF_SCHEMAS:
            copy[key] = _with_items(value)
    if "array" in schema.get("type", ()):
        copy.setdefault("items", {})
    return copy
