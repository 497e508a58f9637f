"""Follows a JSON Schema's references, and translates the dialects that servers really publish into draft 2020-12.

Tools come with schemas in older drafts, in OpenAPI's dialect, or in a mixture, and their users cannot edit them.
"""

import re
from collections.abc import Callable
from functools import cache, partial
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

if TYPE_CHECKING:
    from jsonschema_rs import Validator


def target_of(reference: str, schema: dict[str, Any]) -> Any:
    """Return what a pointer like `#/$defs/Name` or `#/anyOf/0` leads to, or None."""
    target: Any = schema
    for name in unquote(reference).split("/")[1:]:
        parts = {str(index): each for index, each in enumerate(target)} if isinstance(target, list) else target
        target = parts.get(name.replace("~1", "/").replace("~0", "~")) if isinstance(parts, dict) else None
    return target


_HOLD_SCHEMAS = {
    "additionalItems", "additionalProperties", "allOf", "anyOf", "contains", "else", "if", "items", "not", "oneOf",
    "prefixItems", "propertyNames", "then", "unevaluatedItems", "unevaluatedProperties",
}  # fmt: skip
_HOLD_NAMED_SCHEMAS = {"$defs", "definitions", "dependencies", "dependentSchemas", "patternProperties", "properties"}
_TYPE_NAMES = {
    "bool": "boolean", "dict": "object", "double": "number", "float": "number", "int": "integer", "list": "array",
    "str": "string",
}  # fmt: skip
_RECENT_DRAFT = re.compile(r"https?://json-schema\.org/(draft-07|draft/2019-09|draft/2020-12)/schema#?")
_PATTERN_TOKEN = re.compile(r"\\[pPu]\{[\w=]*\}|\\.|\[\^\]|\[(?:\\.|[^\]\\])*\]?|\{\d*,\d+\}|\{\d+,?\}|.", re.DOTALL)
_PATTERN_SPELLINGS = {"[^]": r"[\s\S]", r"\A": "^", r"\Z": "$", r"\z": "$", "{": r"\{", "}": r"\}"}
_CLASS_ESCAPE = re.compile(r"\\[dDsSwW]|\\[pP]\{.*")


def standardized(schema: dict[str, Any]) -> dict[str, Any]:
    """Return the schema as its author meant it. One that needs no translation is returned as it is."""
    body = {key: value for key, value in schema.items() if key != "$schema"}
    translated: dict[str, Any] = _translate(body, schema)
    is_recent = "$schema" not in schema or _RECENT_DRAFT.fullmatch(str(schema["$schema"]))
    return schema if is_recent and translated == body else translated


def _translate(given: Any, root: dict[str, Any]) -> Any:
    if isinstance(given, list):
        return [_translate(each, root) for each in given]
    if not isinstance(given, dict):
        return given
    part: dict[str, Any] = {}
    for key, value in given.items():
        if key in _HOLD_NAMED_SCHEMAS and isinstance(value, dict):
            part[key] = {name: _translate(each, root) for name, each in value.items()}
        elif (value is None and key not in ("const", "default")) or (key in _HOLD_NAMED_SCHEMAS and value == []):
            continue  # Go writes a field that is not set as null, and PHP writes an empty object as [].
        else:
            part[key] = _translate(value, root) if key in _HOLD_SCHEMAS else value
    _translate_required(part, given)
    _translate_bounds(part)
    _translate_tuple(part, root)
    _translate_type(part)
    if isinstance(part.get("pattern"), str):
        part["pattern"] = _translate_pattern(part["pattern"])
    if isinstance(part.get("patternProperties"), dict):
        part["patternProperties"] = {_translate_pattern(key): each for key, each in part["patternProperties"].items()}
    if not isinstance(part.get("examples", []), list):
        part["examples"] = [part["examples"]]
    if str(part.get("$id")).startswith("#/") or part.get("$id") == "#":  # Generators label each part with its place.
        del part["$id"]
    return _translate_nullable(part)


def _translate_required(part: dict[str, Any], given: dict[str, Any]) -> None:
    """Draft 3 marks a property with `required: true`, where later drafts list it in its object."""
    if isinstance(part.get("required"), bool):
        del part["required"]
    properties, listed = given.get("properties"), part.get("required", [])
    described = properties.items() if isinstance(properties, dict) else ()
    marked = [name for name, each in described if isinstance(each, dict) and each.get("required") is True]
    if isinstance(listed, list) and all(isinstance(name, str) for name in listed) and (listed or marked):
        part["required"] = list(dict.fromkeys([*listed, *marked]))


def _translate_bounds(part: dict[str, Any]) -> None:
    """Turn an exclusive bound from a flag into a number.

    In draft 4 and OpenAPI 3.0, `exclusiveMinimum` is a flag on `minimum`.
    """
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if isinstance(part.get(exclusive), bool) and part.pop(exclusive) and bound in part:
            part[exclusive] = part.pop(bound)


def _translate_tuple(part: dict[str, Any], root: dict[str, Any]) -> None:
    """Move a list under `items` to `prefixItems`.

    Before draft 2020-12, a list under `items` describes each position. References into it must follow the move.
    """
    if isinstance(part.get("items"), list):
        if positions := part.pop("items"):
            part["prefixItems"] = positions
        if part.get("additionalItems") is False and "maxItems" not in part:
            del part["additionalItems"]
            part["maxItems"] = len(positions)
        elif "additionalItems" in part:
            part["items"] = part.pop("additionalItems")
    if isinstance(reference := part.get("$ref"), str) and target_of(reference, root) is not None:
        part["$ref"] = re.sub(r"/items(?=/\d+(/|$))", "/prefixItems", reference)


def _translate_type(part: dict[str, Any]) -> None:
    given = part.get("type")
    names = [given] if isinstance(given, str) else given
    if isinstance(names, list) and all(isinstance(name, str) for name in names):
        names = list(dict.fromkeys(_TYPE_NAMES.get(name.lower(), name.lower()) for name in names))
        part["type"] = names[0] if isinstance(given, str) else names
        if "any" in names:
            del part["type"]


def _translate_nullable(part: dict[str, Any]) -> dict[str, Any]:
    """OpenAPI 3.0 has no null type, and says `nullable: true`."""
    if part.get("nullable") is not True:
        return part
    del part["nullable"]
    if part.keys() & {"$ref", "allOf", "anyOf", "oneOf", "const"}:
        about: dict[str, Any] = {key: part.pop(key) for key in ("title", "description", "default") if key in part}
        return {"anyOf": [part, {"type": "null"}], **about}
    types = [part["type"]] if isinstance(part.get("type"), str) else part.get("type")
    if isinstance(types, list) and "null" not in types:
        part["type"] = [*types, "null"]
    if isinstance(part.get("enum"), list) and None not in part["enum"]:
        part["enum"] = [*part["enum"], None]
    return part


def _translate_pattern(pattern: str) -> str:
    """Respell what JavaScript and Python accept and the validator does not, such as the hyphen in `[\\w-.]`."""
    if _has_format("regex", pattern):
        return pattern
    return _PATTERN_TOKEN.sub(lambda found: _respell(found[0]), pattern)


def _respell(token: str) -> str:
    if token in _PATTERN_SPELLINGS:
        return _PATTERN_SPELLINGS[token]
    if token.startswith("{,"):
        return f"{{0{token[1:]}"
    if not token.startswith("["):
        return token
    members = re.findall(r"\\[pP]\{[\w=]*\}|\\.|.", token, re.DOTALL)
    for index, member in enumerate(members):
        if member == "-" and any(map(_CLASS_ESCAPE.match, members[index - 1 : index + 2])):
            members[index] = r"\-"
    return "".join(members)


def lenient_formats() -> dict[str, Callable[[str], bool]]:
    """Return checks for the formats whose RFC refuses values that the tools which declare them accept."""
    return {
        "uri": lambda text: bool(re.match(r"[A-Za-z][A-Za-z0-9+.-]*:", text)) and _is_one_word(text),
        "uri-reference": _is_one_word,
        "email": partial(_has_format, "idn-email"),
        "hostname": lambda text: _has_format("hostname", text.replace("_", "a")) or _has_format("idn-hostname", text),
        "date-time": lambda text: (
            _has_format("date", text[:10]) and text[10:11] in ("T", "t", " ") and _is_time(text[11:])
        ),
        "time": _is_time,
        "duration": lambda text: _has_format("duration", re.sub(r"\.\d+S$", "S", text)),
    }


def _is_one_word(text: str) -> bool:
    return text.isprintable() and " " not in text


def _is_time(text: str) -> bool:
    """Return whether a text is a time of day, with or without an offset."""
    return _has_format("time", text) or _has_format("time", f"{text}Z")


def _has_format(name: str, text: str) -> bool:
    return _format_validator(name).is_valid(text)


@cache
def _format_validator(name: str) -> "Validator":
    import jsonschema_rs

    return jsonschema_rs.validator_for({"format": name}, validate_formats=True)
