"""Turns an MCP tool's result into the value that a model or a workflow gets."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from mcp.types import CallToolResult


def value_of(result: CallToolResult) -> Any:
    """The structured content, with whatever else the result says under `_content`. Without any, the content."""
    blocks = [block.model_dump(mode="json", by_alias=True, exclude_none=True) for block in result.content]
    blocks, structured = _without_files(blocks), _without_files(result.structured_content)
    if structured is None or result.is_error:
        return _content(blocks)
    repeated = {_canonical(part) for part in _parts(structured)}
    if rest := [block for block in blocks if repeated.isdisjoint(_readings(block))]:
        return {**(structured if isinstance(structured, dict) else {"result": structured}), "_content": _content(rest)}
    # Servers wrap a value that is not an object, since older versions of the protocol take nothing else.
    return structured["result"] if isinstance(structured, dict) and structured.keys() == {"result"} else structured


def _content(blocks: list[dict[str, Any]]) -> str | list[dict[str, Any]]:
    is_text = all(block["type"] == "text" for block in blocks)
    return "\n".join(block["text"] for block in blocks) if is_text else blocks


def _without_files(value: Any) -> Any:
    """Replace the base64 of each image, sound and binary resource with a marker. Structured content has them too."""
    match value:
        case {"type": "image" | "audio" | "blob", "mimeType": _, "data": str(data)}:
            return {**value, "data": _marker(data)}
        case {"uri": _, "blob": str(data)}:
            return {**value, "blob": _marker(data)}
        case dict():
            return {key: _without_files(item) for key, item in value.items()}
        case list():
            return [_without_files(item) for item in value]
    return value


def _marker(encoded: str) -> str:
    return f"[a file of {len(encoded.rstrip('=')) * 3 // 4:,} bytes, not shown]"


def _parts(structured: Any) -> Iterator[Any]:
    """What servers repeat as content for older clients: the whole, one of its fields, or each item of a list."""
    pending = [structured, *(structured.values() if isinstance(structured, dict) else ())]
    while pending:
        yield (part := pending.pop())
        if isinstance(part, list):
            pending += part


def _readings(block: dict[str, Any]) -> Iterator[str]:
    """A block as itself, as its text, and as the JSON that its text may hold."""
    yield _canonical(block)
    if block["type"] == "text":
        yield _canonical(block["text"])
        with suppress(ValueError, RecursionError):
            yield _canonical(json.loads(block["text"]))


def _canonical(value: Any) -> str:
    return json.dumps(value, sort_keys=True)
