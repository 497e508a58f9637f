"""Turns a conversation into pydantic-ai's messages, in a form that any provider accepts.

A provider that refuses one message refuses every later request too, which would block the run for good. So nothing
that a model once said goes back unchecked. The same conversation always gives the same messages, as caches need.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import count
from typing import Any

from runs.loop.tool_definitions import ToolDefinitions
from runs.loop.transcript import Message, Replied, Said, Told
from sayso import codec
from sayso.agents import OUTPUT_TOOL

# Anthropic limits the characters of a call's id, and OpenAI its length.
_PORTABLE_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
_BLANK = "(empty)"
_RECEIVED = "Received. If it cannot be accepted, the next message says why."


def library_messages(messages: Iterable[Message], instructions: str, model: str, tools: ToolDefinitions) -> list[Any]:
    """`model` is the name of the one that will be asked. It alone gets back its own thinking and signatures."""
    from pydantic_ai import messages as library

    converted: list[Any] = []
    awaiting: list[Any] = []
    used_ids: set[str] = set()

    def tell(part: Any) -> None:
        if not converted or converted[-1].kind == "response":
            converted.append(library.ModelRequest([], instructions=instructions if instructions.strip() else None))
        converted[-1].parts.append(part)

    def answer(call: Any, result: str) -> None:
        tell(library.ToolReturnPart(call.tool_name, result if result.strip() else _BLANK, call.tool_call_id))

    for message in messages:
        match message:
            case Said(text):
                tell(library.UserPromptPart(text if text.strip() else _BLANK))
            case Told(results):
                for call, result in zip(awaiting, results, strict=True):
                    answer(call, result)
            case Replied():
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


def _is_replayable(parts: list[dict[str, Any]]) -> bool:
    """OpenAI takes a reasoning item only with the items that followed it. Sayso 0.1.0 kept no id of a final answer."""
    ids = [(part.get("call", part).get("provider") or {}).get("id", "") for part in parts]
    return all(ids) or not any(each.startswith("rs_") for each in ids)


def _without_provider_data(parts: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Another model's words and calls. Its thinking, signatures and item ids mean nothing here, and may be refused."""
    bare = [{key: value for key, value in part.items() if key != "provider"} for part in parts]
    return [
        part | {"call": {"id": part["call"]["id"]}} if "call" in part else part
        for part in bare
        if part["kind"] != "thinking"
    ]


def _sendable(parts: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Leave out blank text, which Anthropic refuses, and thinking that would then be out of place."""
    kept: list[dict[str, Any]] = []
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
    """OpenAI needs the item that follows its reasoning, and Gemini a part that it signed, however blank they are."""
    return "id" in provider or "thought_signature" in provider.get("provider_details", {})


def _part(stored: dict[str, Any], tools: ToolDefinitions, used_ids: set[str], *, keeps_id: bool) -> Any:
    from pydantic_ai import messages as library

    stored = codec.plain(stored)  # Also a copy, since a model object may be the user's and change what it is given.
    if "call" in stored:  # A final answer is stored as text, and goes back as the call that it was.
        args = stored["text"]
        with suppress(ValueError, RecursionError):
            args = codec.plain(codec.loads(args))
        stored = {"kind": "call", "tool": OUTPUT_TOOL, "args": args, **stored["call"]}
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
