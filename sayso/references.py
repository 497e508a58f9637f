"""Follows a JSON Schema's references to its own parts."""

from typing import Any
from urllib.parse import unquote


def target_of(reference: str, schema: dict[str, Any]) -> Any:
    """What a pointer like `#/$defs/Name` or `#/anyOf/0` leads to, or None."""
    target: Any = schema
    for name in unquote(reference).split("/")[1:]:
        parts = {str(index): each for index, each in enumerate(target)} if isinstance(target, list) else target
        target = parts.get(name.replace("~1", "/").replace("~0", "~")) if isinstance(parts, dict) else None
    return target
