"""Says in plain words what a validator found wrong with a value.

JSON Schema and pydantic each have their own wording, which is written for programmers. Every problem that Sayso shows a
person or tells a model is worded here instead, to follow the name of its place: "seats: must be a whole number". None
quotes the value, which may be a secret.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, get_args

from sayso import codec
from sayso.text import counted

_MOST_CHOICES = 20
_JSON_TYPES = (dict, list, str, int, float, type(None))
_UNFIT = "is not in a form that is accepted here"
_MISSING = "is missing"
_UNEXPECTED = "is not expected here"
_KINDS = {
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "array": "a list",
    "object": "a set of named values",
    "null": "empty",
    "date": "a date, like 2030-03-31",
    "time": "a time of day, like 14:30:00Z",
    "date-time": "a date and time, like 2030-03-31T14:30:00Z",
    "duration": "a length of time, like PT90M for 90 minutes",
    "email": "an email address, like ann@example.com",
    "uri": "a full web address, like https://example.com/page",
    "uuid": "a UUID, like 123e4567-e89b-42d3-a456-426614174000",
    "hostname": "a host's name, like example.com",
    "ipv4": "an IP address, like 192.0.2.1",
    "ipv6": "an IPv6 address, like 2001:db8::1",
    "regex": "a regular expression",
}
# Each keyword that sets a limit, with its sentence and what it counts.
_LIMITS = {
    "minimum": ("must be {} or more", ""),
    "maximum": ("must be {} or less", ""),
    "exclusiveMinimum": ("must be more than {}", ""),
    "exclusiveMaximum": ("must be less than {}", ""),
    "multipleOf": ("must be a multiple of {}", ""),
    "minLength": ("must have at least {}", "character"),
    "maxLength": ("may have at most {}", "character"),
    "minItems": ("must have at least {}", "item"),
    "maxItems": ("may have at most {}", "item"),
    "additionalItems": ("may have at most {}", "item"),
    "minProperties": ("must have at least {}", "named value"),
    "maxProperties": ("may have at most {}", "named value"),
    "minContains": ("must have at least {} of the kind that is asked for", "item"),
    "maxContains": ("may have at most {} of that kind", "item"),
    "max_digits": ("may have at most {}", "digit"),
    "decimal_places": ("may have at most {} after the decimal point", "digit"),
    "whole_digits": ("may have at most {} before the decimal point", "digit"),
}
_SENTENCES = {
    "uniqueItems": "has the same item more than once",
    "contains": "must have an item of the kind that is asked for",
    "unevaluatedItems": "has more items than are expected",
    "falseSchema": _UNEXPECTED,
    "not": "has a value that is ruled out here",
    "missing": _MISSING,
    "extra_forbidden": _UNEXPECTED,
    "none_required": "must be empty",
    "finite_number": "must be a finite number",
    "date_past": "must be in the past",
    "datetime_past": "must be in the past",
    "date_future": "must be in the future",
    "datetime_future": "must be in the future",
    "timezone_aware": "must have a time zone, like 2030-03-31T14:30:00Z",
    "timezone_naive": "must have no time zone, like 2030-03-31T14:30:00",
    "string_not_ascii": "may have only unaccented letters, digits and plain punctuation",
}
# pydantic's errors, as the keyword that means the same and the name of its limit.
_PYDANTIC_LIMITS = {
    "greater_than_equal": ("minimum", "ge"),
    "less_than_equal": ("maximum", "le"),
    "greater_than": ("exclusiveMinimum", "gt"),
    "less_than": ("exclusiveMaximum", "lt"),
    "multiple_of": ("multipleOf", "multiple_of"),
    "too_short": ("minItems", "min_length"),
    "too_long": ("maxItems", "max_length"),
    **{f"{kind}_too_short": ("minLength", "min_length") for kind in ("string", "bytes")},
    **{f"{kind}_too_long": ("maxLength", "max_length") for kind in ("string", "bytes", "url")},
    "decimal_max_digits": ("max_digits", "max_digits"),
    "decimal_max_places": ("decimal_places", "decimal_places"),
    "decimal_whole_digits": ("whole_digits", "whole_digits"),
}
# The rest of pydantic's errors begin with the type that was wanted.
_PYDANTIC_KINDS = {
    "string": ("string_", "bytes_", "path_"),
    "integer": ("int_",),
    "number": ("float_", "decimal_", "fraction_"),
    "boolean": ("bool_",),
    "array": ("list_", "tuple_", "set_", "frozen_set_", "deque_", "iterable_", "named_tuple_", "sequence_"),
    "object": ("dict_", "mapping_", "model_", "dataclass_", "ordered_dict_", "frozen_dict_", "counter_"),
    "date": ("date_",),
    "date-time": ("datetime_",),
    "duration": ("time_delta_",),
    "time": ("time_",),
    "uri": ("url_",),
    "uuid": ("uuid_",),
    "ipv4": ("ip_v4_address", "ip_any_address"),
    "ipv6": ("ip_v6_address",),
}
_JSON_MISTAKES = {
    "Expecting property name": "a name in double quotes should come next",
    "Expecting ','": "a comma or a closing bracket is missing",
    "Expecting ':'": "a colon is missing",
    "Expecting value": "a value should come next, with any text in double quotes",
    "Unterminated string": "this text has no closing quote",
    "Invalid control": "a line break or a tab inside quotes must be written \\n or \\t",
    "Invalid \\": "a backslash inside quotes must be written twice",
    "Illegal trailing comma": "there is a comma too many",
    "Extra data": "there is more after its end",
}


def schema_problems(error: Any) -> Iterator[tuple[str, str]]:
    """Yield each place that one of `jsonschema_rs`'s errors is about, with what is wrong there."""
    path, kind = list(map(str, error.instance_path)), error.kind
    if kind.name == "required":
        yield ".".join([*path, kind.property]), _MISSING
    elif kind.name in ("additionalProperties", "unevaluatedProperties"):
        yield from ((".".join([*path, name[:100]]), _UNEXPECTED) for name in kind.unexpected)
    else:
        yield ".".join(path), _schema_problem(error)


def pydantic_problems(errors: Iterable[Mapping[str, Any]], value: Any) -> dict[str, str]:
    """Return what is wrong with `value` by place, from a pydantic error's `errors()`."""
    found: dict[str, list[str]] = {}
    for error in errors:
        found.setdefault(_place(error, value), []).append(pydantic_problem(error))
    return {place: ", or ".join(dict.fromkeys(problems)) for place, problems in found.items()}


def pydantic_problem(error: Mapping[str, Any]) -> str:
    """Word one entry of a pydantic error's `errors()`. What a type's own validator says is passed on as it is."""
    name, details = error["type"], error.get("ctx", {})
    if name in _SENTENCES:
        return _SENTENCES[name]
    if name in _PYDANTIC_LIMITS:
        keyword, limit = _PYDANTIC_LIMITS[name]
        return limit_problem(keyword, details[limit])
    if name == "value_error" and "reason" in details:  # An `EmailStr`.
        return kind_problem("email")
    if name in ("value_error", "assertion_error"):
        return str(details.get("error", error["msg"])) or _UNFIT
    if name == "string_pattern_mismatch":
        return _pattern_problem(details["pattern"])
    if name in ("enum", "literal_error"):
        return f"must be {details['expected']}"
    if name == "url_scheme":
        return f"must be an address that begins with {details['expected_schemes']}"
    if name == "union_tag_invalid":
        return f"must have one of {details['expected_tags']} as its {details['discriminator']}"
    if name == "union_tag_not_found":
        return f"must say which kind it is in {details['discriminator']}"
    if kind := next((kind for kind, starts in _PYDANTIC_KINDS.items() if name.startswith(starts)), None):
        return kind_problem(kind)
    return _UNFIT if _is_built_in(name) else str(error["msg"])


def json_problem(error: ValueError | RecursionError) -> str:
    """Word what `json.loads` raised."""
    if not isinstance(error, json.JSONDecodeError):
        return "is too large or too deeply nested"
    mistake = next((f": {said}" for start, said in _JSON_MISTAKES.items() if error.msg.startswith(start)), "")
    return f"is not valid JSON at line {error.lineno}, character {error.colno}{mistake}"


def kind_problem(*kinds: str) -> str:
    """Say that a value must be of one of these JSON Schema types or formats."""
    ordered = sorted(dict.fromkeys(kinds), key=lambda kind: kind == "null")
    return "must be " + " or ".join(_KINDS.get(kind, f"in the format {kind}") for kind in ordered)


def limit_problem(keyword: str, limit: Any) -> str:
    """Say that a value is past the limit which this JSON Schema keyword sets."""
    if keyword in ("minLength", "minItems", "minProperties") and limit == 1:
        return "cannot be empty"
    sentence, noun = _LIMITS[keyword]
    return sentence.format(counted(int(limit), noun) if noun else str(limit).removesuffix(".0"))


def _place(error: Mapping[str, Any], value: Any) -> str:
    """Return the path in the value that an error is about.

    pydantic's location also names the members of a union that it tried, which are no places in the value.
    """
    path = []
    for number, part in enumerate(error["loc"], 1):
        is_in_list = isinstance(value, list | tuple) and isinstance(part, int) and part < len(value)
        if is_in_list or (isinstance(value, dict) and part in value):
            value = value[part]
        elif not (error["type"] == "missing" and number == len(error["loc"])) and isinstance(value, _JSON_TYPES):
            continue
        path.append(str(part))
    return ".".join(path)


def _schema_problem(error: Any) -> str:
    kind, keyword = error.kind, error.kind.name
    if keyword in _SENTENCES:
        return _SENTENCES[keyword]
    if keyword in _LIMITS:
        return limit_problem(keyword, kind.multiple_of if keyword == "multipleOf" else kind.limit)
    if keyword in ("type", "format"):
        return kind_problem(*(kind.types if keyword == "type" else [kind.format]))
    if keyword in ("enum", "const"):
        return _choice_problem(kind.options if keyword == "enum" else [kind.expected_value])
    if keyword == "pattern" and not hasattr(kind, "pattern"):  # The regular expression engine gave up.
        return "is too long to be checked against the pattern that is needed here"
    if keyword == "pattern":
        return _pattern_problem(kind.pattern)
    if keyword == "propertyNames":
        return f"has a name that {_schema_problem(kind.error)}"
    if keyword in ("anyOf", "oneOf"):
        return _union_problem(error)
    return _UNFIT


def _union_problem(error: Any) -> str:
    if not all(members := error.kind.context):
        return "fits more than one of the forms that are accepted here, and must fit only one"
    firsts = [member[0] for member in members]
    if all(each.kind.name == "type" and each.instance_path == error.instance_path for each in firsts):
        return kind_problem(*(kind for each in firsts for kind in each.kind.types))
    if all(each.kind.name == "const" and each.instance_path == error.instance_path for each in firsts):
        return _choice_problem([each.kind.expected_value for each in firsts])
    depth, ways = len(".".join(map(str, error.instance_path))), []
    for first in firsts[:5]:
        place, problem = next(schema_problems(first))
        ways.append(f"{place[depth:].lstrip('.') or 'it'} {problem}")
    return f"fits none of the forms that are accepted here: {', or '.join(dict.fromkeys(ways))}"[:500]


def _choice_problem(options: list[Any]) -> str:
    named = [repr(each[:60]) if isinstance(each, str) else codec.as_text(each)[:60] for each in options[:_MOST_CHOICES]]
    if len(options) > _MOST_CHOICES:
        named.append(f"one of {len(options) - _MOST_CHOICES:,} more")
    return f"must be {', '.join(named[:-1])}{' or ' * (len(named) > 1)}{named[-1]}" if named else _UNEXPECTED


def _pattern_problem(pattern: Any) -> str:
    return f"is not written in the way that is needed here, which is the pattern {str(pattern)[:200]}"


def _is_built_in(name: str) -> bool:
    """Return whether an error is pydantic's own, and not a `PydanticCustomError` in its author's words."""
    from pydantic_core.core_schema import ErrorType

    return name in get_args(ErrorType)
