"""Checks values against a Python annotation or a JSON Schema, without ever fetching one."""

import copy
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any

from sayso import codec
from sayso.context import call_users_code
from sayso.exceptions import DefinitionError, InvalidValue
from sayso.problems import pydantic_problems, schema_problems
from sayso.schema_dialects import lenient_formats, standardized, target_of


class Annotation:
    """One annotated type. Raises `TypeError` if pydantic has no schema for it."""

    def __init__(self, annotation: Any) -> None:
        import pydantic

        self._invalid = pydantic.ValidationError
        try:
            self._adapter: pydantic.TypeAdapter[Any] = pydantic.TypeAdapter(annotation)
            self.schema: dict[str, Any] = self._adapter.json_schema()
        except (pydantic.PydanticUserError, pydantic.PydanticUndefinedAnnotation) as error:
            raise TypeError(error.message.split(". ")[0]) from None

    def validate(self, value: Any, *, strict: bool | None = None) -> Any:
        """Return `value` as the annotated type, or raise `InvalidValue`. `strict` overrides the type's own setting."""
        try:
            return call_users_code(partial(self._adapter.validator.validate_python, strict=strict), value)
        except self._invalid as error:
            raise InvalidValue(pydantic_problems(error.errors(include_url=False)[:20], value)) from None
        except Exception as error:  # The type's own validators are users' code.
            raise InvalidValue({"": f"{type(error).__name__}: {error}"}) from None

    def to_json(self, value: Any) -> Any:
        try:
            return self._adapter.serializer.to_python(
                value, mode="json", by_alias=True, round_trip=True, warnings=False
            )
        except ValueError as error:
            raise InvalidValue({"": f"it cannot be written as JSON: {error}"}) from None


MAX_DEPTH = 32
_MAX_PROBLEMS = 20
_NEEDS_BACKTRACKING = re.compile(rb"\(\?<?[=!]|\(\?>|\\\\[1-9k]")
_BACKTRACKING_BUDGET = 10**9
"""The size of the arguments times the steps back that a pattern may take, each of which can read all of them."""
_annotation = cache(Annotation)


class Schema:
    """A JSON Schema that values can be checked against."""

    def __init__(self, document: dict[str, Any], unchecked_formats: Iterable[str] = ()) -> None:
        import jsonschema_rs

        self.document = standardized(document)
        formats: dict[str, Any] = lenient_formats() | dict.fromkeys(unchecked_formats, lambda text: True)
        self._build = partial(
            jsonschema_rs.validator_for, self.document, formats=formats, validate_formats=True, offline=True
        )
        self._backtracks = _NEEDS_BACKTRACKING.search(codec.encode(self.document)) is not None
        try:
            self._validator = self._build()
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            raise DefinitionError(f"its schema is not valid JSON Schema: {str(error).splitlines()[0]}") from None

    def problems(self, args: Any) -> dict[str, str]:
        """Return what is wrong with `args`, by place."""
        if found := dict(not_json(args)):
            return found
        validator = self._bounded_for(args) if self._backtracks else self._validator
        try:
            errors = validator.iter_errors(args)
        except ValueError:  # It takes no subclass of a JSON type, such as `codec.ExactFloat`.
            errors = validator.iter_errors(codec.plain(args))
        for error in _precise(errors):
            for place, problem in schema_problems(error):
                if len(found) == _MAX_PROBLEMS:
                    return found
                found.setdefault(place, problem)
        return found

    def _bounded_for(self, args: Any) -> Any:
        """Return a validator whose backtracking is limited for arguments of this size.

        A pattern with a look-around or a back-reference could take minutes. Others run in linear time.
        """
        from jsonschema_rs import FancyRegexOptions

        size = len(codec.encode(args))
        if size * size <= _BACKTRACKING_BUDGET:
            return self._validator
        return self._build(pattern_options=FancyRegexOptions(backtrack_limit=_BACKTRACKING_BUDGET // size))

    def validate(self, args: Any) -> dict[str, Any]:
        """Return `args` coerced and with defaults filled in, or raise `InvalidValue`."""
        if self.problems(args) and (problems := self.problems(args := self._coerced(args))):
            raise InvalidValue(problems)
        filled: dict[str, Any] = self.with_defaults(args)
        return filled

    def with_defaults(self, value: Any) -> Any:
        """Return the value with defaults filled in, except any that the schema itself refuses, as many do a null."""
        filled = self._filled(value, self.document, "", ())
        refused = [f"{place}." for place in self.problems(filled)] if filled != value else []
        return self._filled(value, self.document, "", refused) if refused else filled

    def _coerced(self, args: Any) -> Any:
        """Return a copy in which text such as "1" or "true" is converted wherever the schema refuses its type."""
        if not isinstance(args, dict) or any(not_json(args)):
            return args
        wanted: defaultdict[tuple[object, ...], list[str]] = defaultdict(list)
        for error in _type_errors(self._validator.iter_errors(args)):
            wanted[*error.instance_path, repr(error.instance)] += error.kind.types

        def coerced(value: Any, path: tuple[object, ...]) -> Any:
            if isinstance(value, dict):
                return {key: coerced(item, (*path, _as_in_path(key))) for key, item in value.items()}
            if isinstance(value, list):
                return [coerced(item, (*path, index)) for index, item in enumerate(value)]
            return _converted(value, wanted.get((*path, repr(value)), ()))

        return coerced(args, ())

    def _filled(self, value: Any, part: Any, path: str, refused: Sequence[str]) -> Any:
        part = self.resolve(part)
        if isinstance(value, list):
            return [self._filled(item, part.get("items", {}), f"{path}{n}.", refused) for n, item in enumerate(value)]
        if not isinstance(value, dict):
            return value
        properties = part.get("properties", {})
        filled = {key: self._filled(item, properties.get(key), f"{path}{key}.", refused) for key, item in value.items()}
        for name, described in properties.items():
            has_default = name not in filled and isinstance(described, dict) and "default" in described
            if has_default and not any(place.startswith(f"{path}{name}.") for place in refused):
                filled[name] = copy.deepcopy(described["default"])
        return filled

    def resolve(self, part: Any) -> dict[str, Any]:
        """Return a part of the schema with its local `$ref` followed, and `X or null` read as X."""
        for _ in range(MAX_DEPTH):
            if not isinstance(part, dict):
                break
            rest = {key: item for key, item in part.items() if key not in ("$ref", "anyOf")}
            options = [option for option in part.get("anyOf", []) if option != {"type": "null"}]
            if str(part.get("$ref")).startswith("#"):
                target = target_of(part["$ref"], self.document)
            elif len(options) == 1:
                target = options[0]
            else:
                return part
            part = {**target, **rest} if isinstance(target, dict) else rest
        return {}


def fields_not_json(fields: dict[str, Any]) -> dict[str, str]:
    """Apply `not_json` to several named values, such as a request's. Each may be nested as deep as its own limit."""
    deepest = {name: codec.MAX_DEPTH if name == "result" else MAX_DEPTH for name in fields}
    return {place: why for name, value in fields.items() for place, why in not_json(value, (name,), deepest[name])}


def not_json(
    value: Any, path: tuple[str, ...] = (), deepest: int = MAX_DEPTH, depth: int = 0
) -> Iterator[tuple[str, str]]:
    """Yield the places in `value` that strict JSON cannot hold, each with the reason."""
    if depth == deepest and isinstance(value, dict | list):
        yield path[0], f"is nested more than {deepest} levels deep"
    elif isinstance(value, dict):
        for key, item in value.items():
            if isinstance(key, str) and (key.isascii() or _is_unicode(key)):
                yield from not_json(item, (*path, key), deepest, depth + 1)
            else:
                yield ".".join(path), f"has the key {key!r}, which is not text"
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from not_json(item, (*path, str(index)), deepest, depth + 1)
    elif isinstance(value, str):
        if not _is_unicode(value):
            yield ".".join(path), "holds half of a surrogate pair, which is not text"
    elif isinstance(value, float):
        if not math.isfinite(value):
            yield ".".join(path), f"{value} is not a finite number"
    elif isinstance(value, int):
        if value.bit_length() > 1024:
            yield ".".join(path), "is too large a number"
    elif value is not None:
        yield ".".join(path), f"a {type(value).__name__} is not a JSON value"


def _precise(errors: Iterable[Any]) -> Iterator[Any]:
    """Yield the errors, narrowing a union's to its one member that has the value's type, as in `X or null`."""
    from jsonschema_rs import ValidationErrorKind as Kind

    for error in errors:
        members: list[list[Any]] = error.kind.context if isinstance(error.kind, Kind.AnyOf) else []
        near = [
            member
            for member in members
            if not any(isinstance(e.kind, Kind.Type) and e.instance_path == error.instance_path for e in member)
        ]
        yield from _precise(near[0]) if len(near) == 1 else [error]


def _type_errors(errors: Iterable[Any]) -> Iterator[Any]:
    """Yield the errors about a value's type, including those of each member of a union that nothing matched."""
    from jsonschema_rs import ValidationErrorKind as Kind

    for error in errors:
        if isinstance(error.kind, Kind.Type):
            yield error
        elif isinstance(error.kind, Kind.AnyOf | Kind.OneOfNotValid):
            yield from _type_errors(each for member in error.kind.context for each in member)


def _converted(value: Any, wanted: Sequence[str]) -> Any:
    """Return `value` as the first wanted type that pydantic would convert it to for an annotated tool, if any."""
    for name, kind in (("integer", int), ("number", int), ("number", float), ("boolean", bool)):
        if name in wanted and type(value) in (str, int):
            with suppress(InvalidValue):
                return _annotation(kind).validate(value)
    return value


def _as_in_path(key: str) -> str | int:
    """Return a key as it appears in an error's path, where one that looks like a number is that number."""
    return int(key) if key.isascii() and key.isdigit() and len(key) < 20 else key


def _is_unicode(text: str) -> bool:
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True
