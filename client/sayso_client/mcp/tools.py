"""Which of a server's tools the proxy offers, and what it tells Sayso and its own clients of each."""

import logging
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from typing import Any

from mcp import types

from sayso_client.calls import Traits, accepted_name
from sayso_client.plain import digest
from sayso_client.unguarded import PROXY_MARK

log = logging.getLogger("sayso_client")


@dataclass(frozen=True)
class Declared:
    """What the proxy's user has said of the tools. A server's own hint may tighten that, and never loosen it."""

    read: Sequence[str] = ()
    atomic: Sequence[str] = ()
    untrusted: Sequence[str] = ()
    timeout: float = 60
    trusted: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.timeout <= 0:
            raise ValueError("--timeout must be above 0.")

    def traits(self, tool: types.Tool) -> Traits:
        is_open = bool(tool.annotations and tool.annotations.open_world_hint)
        untrusted = _among(tool.name, self.untrusted) or (is_open and not _among(tool.name, self.trusted))
        return Traits("read" if _among(tool.name, self.read) else "write", timeout=self.timeout, untrusted=untrusted)

    def fails_cleanly(self, name: str) -> bool:
        """Servers report any exception as a tool's error, also one that came after the effect."""
        return _among(name, [*self.read, *self.atomic])

    def offered(self, tool: types.Tool) -> types.Tool:
        """A write loses its output schema. Clients take a result that breaks one for a failure, and call again."""
        output_schema = tool.output_schema if _among(tool.name, self.read) else None
        return tool.model_copy(update={"output_schema": output_schema, "meta": {**(tool.meta or {}), PROXY_MARK: True}})


def name_in_sayso(tool: types.Tool, listed: Sequence[types.Tool]) -> str:
    """Where respelling makes two names alike, as `a.b` and `a_b`, one policy must not cover both."""
    name = accepted_name(tool.name)
    is_shared = any(other.name != tool.name and accepted_name(other.name) == name for other in listed)
    return f"{name[:55]}_{digest(tool.name)[:8]}" if is_shared and name != tool.name else name


async def keep_usable_tools(message: Any, send: Callable[[Any], Awaitable[dict[str, Any]]]) -> dict[str, Any]:
    """Middleware for the SDK's client. It and the proxy's clients would refuse a whole list for one odd schema."""
    result = await send(message)
    if message.method == "tools/list":
        result["tools"] = [tool for tool in result.get("tools", []) if _make_usable(tool)]
    return result


def _make_usable(tool: dict[str, Any]) -> bool:
    tool["inputSchema"] = _as_object_schema(tool.get("inputSchema") or {})
    tool["outputSchema"] = _as_object_schema(tool.get("outputSchema"))
    if tool["inputSchema"] is None:
        return _leave_out(tool["name"], "its schema does not describe an object")
    if (tool.get("execution") or {}).get("taskSupport") == "required":
        return _leave_out(tool["name"], "it runs only as an MCP task, which the proxy does not support")
    return True


def _as_object_schema(given: Any) -> dict[str, Any] | None:
    """The schema with the top level that MCP prescribes, or None if it cannot have one."""
    if not isinstance(given, dict):
        return None
    schema = {"type": "object", **given}
    for key in ("properties", "required"):
        if schema.get(key) in (None, [], True, False):
            schema.pop(key, None)
    properties, required = schema.get("properties", {}), schema.get("required", [])
    has_properties = isinstance(properties, dict) and all(isinstance(each, dict | bool) for each in properties.values())
    has_names = isinstance(required, list) and all(isinstance(name, str) for name in required)
    return schema if schema["type"] == "object" and has_properties and has_names else None


@cache
def _leave_out(name: str, reason: str) -> bool:
    """Cached, so that it is said once and not before every call."""
    log.warning("The tool %r is left out: %s.", name, reason)
    return False


def _among(name: str, globs: Sequence[str]) -> bool:
    return any(fnmatchcase(name, glob) for glob in globs)
