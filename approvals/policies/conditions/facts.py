"""The names that a condition can use, and their values for one call."""

from decimal import Decimal, InvalidOperation
from typing import Any

from approvals.policies.rules import Call
from sayso.references import target_of
from sayso.schemas import MAX_DEPTH

NAMES: dict[str, tuple[str, ...] | None] = {
    "args": None,
    "tool": ("name", "effect", "reversible"),
    "agent": (),
    "run": ("context", "labels", "flags"),
    "requester": ("name", "groups"),
}
"""Each with its fields, or None where they depend on the tool."""


def facts(call: Call) -> dict[str, Any]:
    return {
        "args": _with_decimals(call.args, [call.schema], call.schema, 0),
        "tool": {"name": call.tool, "effect": call.effect, "reversible": call.reversible},
        "agent": call.agent,
        "run": {"context": call.context, "labels": call.labels, "flags": call.flags},
        "requester": {"name": call.requester, "groups": call.requester_groups},
    }


def alternatives(parts: list[Any], root: dict[str, Any]) -> list[dict[str, Any]]:
    """Every part of a schema that may describe a value, with references and unions opened."""
    found: dict[int, dict[str, Any]] = {}
    waiting = list(parts)
    while waiting:
        part = waiting.pop()
        if isinstance(part, dict) and id(part) not in found:
            found[id(part)] = part
            for union in ("anyOf", "oneOf", "allOf"):
                waiting += part.get(union, ())
            if str(part.get("$ref")).startswith("#"):
                waiting.append(target_of(part["$ref"], root))
    return list(found.values())


def types(options: list[dict[str, Any]]) -> set[str]:
    """The JSON types that the options name. A decimal is a number, though it may travel as text."""
    found = set()
    for option in options:
        named = "number" if option.get("format") == "decimal" else option.get("type", ())
        found |= {named} if isinstance(named, str) else set(named)
    return found


def _with_decimals(value: Any, parts: list[Any], root: dict[str, Any], depth: int) -> Any:
    if not isinstance(value, str | list | dict) or depth > MAX_DEPTH or not (options := alternatives(parts, root)):
        return value
    if isinstance(value, str):
        try:
            return Decimal(value) if "number" in types(options) else value
        except InvalidOperation:
            return value
    if isinstance(value, list):
        return [_with_decimals(v, [_item(o, at) for o in options], root, depth + 1) for at, v in enumerate(value)]
    return {
        name: _with_decimals(
            item, [o.get("properties", {}).get(name, o.get("additionalProperties")) for o in options], root, depth + 1
        )
        for name, item in value.items()
    }


def _item(option: dict[str, Any], at: int) -> Any:
    first = option.get("prefixItems", ())
    return first[at] if at < len(first) else option.get("items")
