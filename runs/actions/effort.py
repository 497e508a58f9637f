"""Bounds what a caller's schema may cost. A few references that each name the next twice would take hours to check."""

from typing import Any

from people.refusals import Invalid
from sayso.references import target_of

MAX_CHECKS = 100_000
_OF_THE_VALUE = ("allOf", "anyOf", "oneOf", "not", "if", "then", "else")
_OF_ITS_PARTS = (
    "additionalItems", "additionalProperties", "contains", "items", "prefixItems", "propertyNames", "unevaluatedItems",
    "unevaluatedProperties",
)  # fmt: skip


def require_checkable(schema: dict[str, Any], args: Any) -> None:
    """Counts, from above, how many subschemas any one value in `args` can be held against."""
    counted: dict[tuple[int, int], int] = {}

    def checks(part: Any, depth: int) -> int:
        if not isinstance(part, dict) or depth < 0:
            return 0
        if (place := (id(part), depth)) not in counted:
            counted[place] = MAX_CHECKS  # Only a reference that leads back to itself finds this.
            here = [*_listed(part, _OF_THE_VALUE), *_named(part, "dependentSchemas", "dependencies")]
            below = [*_listed(part, _OF_ITS_PARTS), *_named(part, "patternProperties")]
            total = sum(checks(each, depth) for each in [*here, _target(schema, part)])
            total += sum(checks(each, depth - 1) for each in below)
            total += max((checks(each, depth - 1) for each in _named(part, "properties")), default=0)
            counted[place] = 1 + total
        return counted[place]

    try:
        is_checkable = checks(schema, _depth(args)) <= MAX_CHECKS
    except RecursionError:
        is_checkable = False
    if not is_checkable:
        raise Invalid("schema: Its references branch or repeat too often to be checked.", {"schema": "too complex"})


def _listed(part: dict[str, Any], keys: tuple[str, ...]) -> list[Any]:
    return [each for key in keys if key in part for each in (part[key] if isinstance(part[key], list) else [part[key]])]


def _named(part: dict[str, Any], *keys: str) -> list[Any]:
    return [each for key in keys if isinstance(part.get(key), dict) for each in part[key].values()]


def _target(schema: dict[str, Any], part: dict[str, Any]) -> Any:
    reference = part.get("$ref")
    is_pointer = reference is None or f"{reference}/".startswith("#/")
    leads_elsewhere = "$dynamicRef" in part or "$recursiveRef" in part or ("$id" in part and part is not schema)
    if not is_pointer or leads_elsewhere:
        raise Invalid('schema: It may refer only within itself, as in "#/$defs/Name".', {"schema": "invalid"})
    return target_of(reference, schema) if reference else None


def _depth(value: Any) -> int:
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return max((1 + _depth(each) for each in parts), default=0)
