"""Turns an agent's tools and its conversation into a request that any provider accepts.

A provider that refuses one message refuses every later request too, which would block the run for good. So nothing that
a model once said goes back unchecked. The same conversation always gives the same messages, as caches need.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count
from typing import Any

from runs.journal.values import Part
from runs.llm.files import short_id
from runs.llm.transcript import Message, ModelMessage, ToolResults, UserMessage
from sayso import Agent, codec
from sayso.agents import OUTPUT_TOOL
from sayso.files import FileReference
from sayso.schema_dialects import target_of

# Tools and output.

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
        """Return a past call's name and arguments as they are sent to the provider.

        Providers check names there too, even one that a model made up.
        """
        if renaming := self._arguments.get(name):
            args = {renaming.sent(key): value for key, value in args.items()}
        return self._names.sent(name), args

    def received(self, name: str, args: Any) -> tuple[str, Any]:
        """Return the real name and arguments of a call in a reply. Its arguments may be malformed."""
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
    """Return the schema of the tool through which the model gives its final answer.

    Providers take only an object as a tool's arguments, so any other output is wrapped in one.
    """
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


# Messages.

# Anthropic limits the characters of a call's id, and OpenAI its length.
_PORTABLE_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
_BLANK = "(empty)"
_RECEIVED = "Received. If it cannot be accepted, the next message says why."


def library_messages(messages: Iterable[Message], instructions: str, model: str, tools: ToolDefinitions) -> list[Any]:
    """Convert a conversation into pydantic-ai's messages.

    `model` is the name of the one that will be asked. It alone gets back its own thinking and signatures. The
    messages' files must be as `FileShower.shown` gives them.
    """
    from pydantic_ai import messages as library

    converted: list[Any] = []
    awaiting: list[Any] = []
    used_ids: set[str] = set()

    def tell(part: Any) -> None:
        if not converted or converted[-1].kind == "response":
            converted.append(library.ModelRequest([], instructions=instructions if instructions.strip() else None))
        converted[-1].parts.append(part)

    def content(text: str, files: Sequence[FileReference]) -> Any:
        attached = [
            library.BinaryContent(each.file.data, media_type=each.file.media_type, identifier=short_id(each))
            for each in files
        ]
        return [text, *attached] if attached else text if text.strip() else _BLANK

    def answer(call: Any, result: str, files: Sequence[FileReference] = ()) -> None:
        tell(library.ToolReturnPart(call.tool_name, content(result, files), call.tool_call_id))

    for message in messages:
        match message:
            case UserMessage(text, files):
                tell(library.UserPromptPart(content(text, files)))
            case ToolResults(results, of_each):
                for call, result, files in zip(awaiting, results, of_each or [()] * len(results), strict=True):
                    answer(call, result, files)
            case ModelMessage():
                is_own = message.model == model and _is_replayable(message.parts)
                stored = _sendable(message.parts if is_own else _without_provider_data(message.parts))
                parts = [_part(each, tools, used_ids, keeps_id=is_own) for each in stored]
                origin = (
                    {"provider_name": message.provider, "provider_details": codec.plain(message.details)}
                    if is_own
                    else {}
                )
                converted.append(library.ModelResponse(parts, **origin))
                awaiting = [part for part, each in zip(parts, stored, strict=True) if each["kind"] == "call"]
                for part in (part for part, each in zip(parts, stored, strict=True) if "call" in each):
                    answer(part, _RECEIVED)
    return converted


def _is_replayable(parts: list[Part]) -> bool:
    """Return whether a reply can go back with its provider's data.

    OpenAI takes a reasoning item only with the items that followed it. Sayso 0.1.0 kept no id of a final answer.
    """
    ids = [(part.get("call", part).get("provider") or {}).get("id", "") for part in parts]
    return all(ids) or not any(each.startswith("rs_") for each in ids)


def _without_provider_data(parts: list[Part]) -> list[Part]:
    """Return only the words and calls of another model's reply.

    Its thinking, signatures and item ids mean nothing here, and may be refused.
    """
    bare = [part.copy() for part in parts if part["kind"] != "thinking"]
    for part in bare:
        part.pop("provider", None)
        if "call" in part:
            part["call"] = {"id": part["call"]["id"]}
    return bare


def _sendable(parts: list[Part]) -> list[Part]:
    """Leave out blank text, which Anthropic refuses, and thinking that would then be out of place."""
    kept: list[Part] = []
    after_gap = False
    for part in parts:
        if part["kind"] == "text" and not part["text"].strip() and not _is_wanted_back(part.get("provider", {})):
            after_gap = True
        elif not (after_gap and part["kind"] == "thinking" and kept and kept[-1]["kind"] == "thinking"):
            kept.append(part)
            after_gap = False
    while kept and kept[-1]["kind"] == "thinking":
        kept.pop()
    return kept or [{"kind": "text", "text": _BLANK}]


def _is_wanted_back(provider: dict[str, Any]) -> bool:
    """Return whether a blank part must still be sent.

    OpenAI needs the item that follows its reasoning, and Gemini a part that it signed, however blank they are.
    """
    return "id" in provider or "thought_signature" in provider.get("provider_details", {})


def _part(stored: Part, tools: ToolDefinitions, used_ids: set[str], *, keeps_id: bool) -> Any:
    from pydantic_ai import messages as library

    stored = codec.plain(stored)  # Also a copy, since a model object may be the user's and change what it is given.
    if "call" in stored:  # A final answer is stored as text, and goes back as the call that it was.
        args = stored["text"]
        with suppress(ValueError, RecursionError):
            args = codec.plain(codec.loads(args))
        call = stored["call"]
        stored = {
            "kind": "call",
            "tool": OUTPUT_TOOL,
            "args": args,
            "id": call["id"],
            "provider": call.get("provider", {}),
        }
    kept = stored.get("provider", {})
    if stored["kind"] != "call":
        return (library.TextPart if stored["kind"] == "text" else library.ThinkingPart)(stored["text"], **kept)
    call_id = stored["id"]
    # A model's ids repeat and can be empty. Some models need theirs back as they were, however odd.
    if not call_id or call_id in used_ids or not (keeps_id or _PORTABLE_ID.fullmatch(call_id)):
        call_id = next(each for number in count(len(used_ids)) if (each := f"call_sayso_{number}") not in used_ids)
    used_ids.add(call_id)
    args = stored["args"] if isinstance(stored["args"], dict) else {"malformed_arguments": stored["args"]}
    return library.ToolCallPart(*tools.sent(stored["tool"], args), call_id, **kept)
