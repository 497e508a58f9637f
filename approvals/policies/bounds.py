"""Finds the amounts that an `allow` bounds from above only, so that it also lets negative ones through.

The conditions are worked out with one amount far below zero and then far above it, and all else unknown.
"""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any

from approvals.policies.catalogue import KnownTool
from approvals.policies.conditions.facts import alternatives, types
from approvals.policies.conditions.slips import ORDERINGS
from approvals.policies.conditions.syntax import Node

Path = tuple[str, ...]
_ITEM = "[]"
"""In a path, any item of a list."""


def open_below(allowing: Node | None, stopping: Sequence[Node], tools: Sequence[KnownTool]) -> Iterator[Path]:
    """The amounts, each as it is written. `stopping` are the conditions of earlier rules that take calls away."""
    conditions = [*stopping, *([allowing] if allowing else [])]
    for written, whole in dict.fromkeys(found for each in conditions for found in _compared(each, {})):
        passes = [
            not any(_holds(each, written, is_high) for each in stopping)
            and (allowing is None or _holds(allowing, written, is_high) is not False)
            for is_high in (False, True)
        ]
        if passes == [True, False] and (not tools or any(_may_be_negative(whole, tool.schema) for tool in tools)):
            yield written


def _compared(node: Node, items: dict[str, Path]) -> Iterator[tuple[Path, Path]]:
    """Each argument that is compared by size, as it is written and as a path from `args`."""

    def from_args(path: Path) -> Path:
        return (*items[path[0]], *path[1:]) if path and path[0] in items else path

    if node.kind == "loop":
        items = items | {node.value[0]: (*from_args(node.parts[0].path), _ITEM)}
    if node.kind == "call" and node.value in ORDERINGS and not any(map(_is_text, node.parts)):
        yield from ((part.path, whole) for part in node.parts if (whole := from_args(part.path))[:1] == ("args",))
    for part in node.parts:
        yield from _compared(part, items)


def _is_text(node: Node) -> bool:
    return node.kind == "literal" and not isinstance(node.value, Decimal)


def _holds(node: Node, amount: Path, is_high: bool) -> bool | None:
    """None if it depends on something else."""
    if node.kind == "loop":
        return _holds(node.parts[3], amount, is_high)
    if node.kind == "has" and node.path == amount[: len(node.path)]:
        return True
    if node.kind != "call":
        return None
    if node.value in ("_&&_", "_||_"):
        results, settles = [_holds(part, amount, is_high) for part in node.parts], node.value == "_||_"
        return settles if settles in results else None if None in results else not settles
    if node.value == "!_":
        return None if (inner := _holds(node.parts[0], amount, is_high)) is None else not inner
    sides = [part.path == amount for part in node.parts]
    if node.value in ORDERINGS and any(sides):
        return (">" in node.value) == (is_high == sides[0])
    return {"_==_": False, "@in": False, "_!=_": True}.get(node.value) if any(sides) else None


def _may_be_negative(path: Path, schema: dict[str, Any]) -> bool:
    options = alternatives([schema], schema)
    for name in path[1:]:
        parts = [each.get("items") if name == _ITEM else each.get("properties", {}).get(name) for each in options]
        options = alternatives(parts, schema)
    lowest = [each[key] for each in options for key in ("minimum", "exclusiveMinimum") if key in each]
    return bool(types(options) & {"number", "integer"}) and not any(bound >= 0 for bound in lowest)
