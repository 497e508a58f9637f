"""A tool's arguments: their schema, their validation, and how they reach the function and its hooks."""

import copy
import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any, Protocol

from sayso import codec
from sayso.calls import ToolCall
from sayso.exceptions import DefinitionError, InvalidValue, suggest
from sayso.schemas import Annotation, Schema, not_json
from sayso.sizes import check_arguments

_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
_CHECKED_FORMATS = ("email", "uri", "uuid", "hostname", "ipv4", "ipv6", "date")
_LOOSER_IN_PYDANTIC = ("date-time", "time", "duration", "regex")


class Signature(Protocol):
    schema: dict[str, Any]

    def validate(self, raw: Any) -> dict[str, Any]:
        """Return the arguments as they are shown, stored and run: JSON, coerced and with defaults.

        It raises `InvalidValue` if they do not fit.
        """

    def values(self, args: dict[str, Any]) -> dict[str, Any]:
        """Return a fresh copy of validated arguments, as the function's own types."""


class SchemaSignature:
    """Arguments described by a JSON Schema. `rounds` is for a tool that cannot be sent more digits than a float has."""

    def __init__(self, schema: Any, *, rounds: bool = False) -> None:
        self._rounds = rounds
        if not isinstance(schema, dict) or schema.get("type", "object") != "object":
            raise DefinitionError('its schema must describe an object: {"type": "object", "properties": {...}}.')
        self._checker = Schema({"type": "object", **schema})
        self.schema = self._checker.document

    def validate(self, raw: Any) -> dict[str, Any]:
        from pydantic_core import to_jsonable_python

        check_arguments(raw)
        with suppress(ValueError):  # A workflow may pass dates and the like. The checker names whatever is left.
            rounded = to_jsonable_python(raw)
            raw = rounded if self._rounds else _with_digits(rounded, raw)
        return self._checker.validate(raw)

    def values(self, args: dict[str, Any]) -> dict[str, Any]:
        return copied(args)


def _with_digits(data: Any, source: Any) -> Any:
    """Return `data`, the JSON that pydantic made of `source`, with the long numbers that it rounded put back."""
    if isinstance(data, dict) and isinstance(source, dict):
        return {key: _with_digits(item, source.get(key)) for key, item in data.items()}
    if isinstance(data, list) and isinstance(source, list | tuple):
        return list(map(_with_digits, data, source))
    return source if isinstance(source, codec.ExactFloat) else data


class FunctionSignature:
    """Arguments described by a function's annotations."""

    def __init__(self, function: Callable[..., Any]) -> None:
        import pydantic
        from pydantic.fields import FieldInfo

        fields: dict[str, Any] = {}
        self._names: dict[str, str] = {}
        for index, parameter in enumerate(parameters(function)):
            if parameter.annotation is ToolCall:
                continue
            _check_parameter(parameter)
            # Fields get neutral names, so that a parameter may be called `schema`, `json` or `model_config`.
            self._names[f"field{index}"] = parameter.name
            annotation, default = parameter.annotation, parameter.default
            if isinstance(default, FieldInfo):
                annotation, default = Annotated[annotation, default], inspect.Parameter.empty
            aliased = Annotated[annotation, pydantic.Field(alias=parameter.name)]  # type: ignore[valid-type]
            fields[f"field{index}"] = aliased if default is inspect.Parameter.empty else (aliased, default)
        config = pydantic.ConfigDict(extra="forbid", allow_inf_nan=False, ser_json_inf_nan="constants")
        self._annotation = Annotation(pydantic.create_model("Arguments", __config__=config, **fields))
        self.schema = {key: value for key, value in self._annotation.schema.items() if key != "title"}
        self._has_formats = b'"format"' in codec.encode(self.schema)
        self._with_formats = Schema(self.schema, _LOOSER_IN_PYDANTIC)
        self._without = Schema(self.schema, _LOOSER_IN_PYDANTIC + _CHECKED_FORMATS)

    def validate(self, raw: Any) -> dict[str, Any]:
        check_arguments(raw)
        model = self._annotation.validate(copied(raw) if isinstance(raw, dict) else raw)
        args: dict[str, Any] = self._annotation.to_json(model)
        if problems := dict(not_json(args)) or (self._has_formats and self._format_problems(args)):
            raise InvalidValue(problems)
        if codec.same(args, raw):
            return args
        # The function gets `args` validated once more, so they must mean the same the second time.
        again = self._annotation.validate(copied(args))
        for field, name in self._names.items():
            if getattr(again, field) != getattr(model, field) and not self._is_respelled(again, args, name):
                raise InvalidValue({name: "its type changes it at every validation, so it cannot be shown as it runs"})
        return args

    def values(self, args: dict[str, Any]) -> dict[str, Any]:
        model = self._annotation.validate(copied(args))
        return {name: getattr(model, field) for field, name in self._names.items()}

    def _is_respelled(self, again: Any, args: dict[str, Any], name: str) -> bool:
        """Return whether only the Python type differs, as when a date inside a plain `dict` comes back as text."""
        return bool(self._annotation.to_json(again)[name] == args[name])

    def _format_problems(self, args: dict[str, Any]) -> dict[str, str]:
        """Return the violations of a declared `format`.

        pydantic ignores a `format` that is only declared in the schema. In all else it has the last word.
        """
        found = self._with_formats.problems(args)
        others = self._without.problems(args) if found else {}
        return {place: text for place, text in found.items() if place not in others}


class Binding:
    """Calls a function with whichever of the arguments, the `ToolCall` and the result it asks for."""

    def __init__(self, function: Callable[..., Any], signature: Signature, *, given_result: bool = False) -> None:
        self.function = function
        names = [*signature.schema.get("properties", {}), *(["result"] if given_result else [])]
        self._sources: list[tuple[inspect.Parameter, str]] = []
        may_take_all = isinstance(signature, SchemaSignature)
        for parameter in parameters(function):
            if parameter.kind in _VARIADIC:
                source = "rest"
            elif parameter.annotation is ToolCall or (parameter.name == "call" and "call" not in names):
                source = "call"
            elif given_result and parameter.name == "result":
                source = "result"
            elif parameter.name in names:
                source = "argument"
            elif may_take_all or parameter.name == "args":
                source, may_take_all = "all", False
            elif parameter.default is not inspect.Parameter.empty:
                continue
            else:
                hint = suggest(parameter.name, names)
                raise DefinitionError(f"it asks for {parameter.name!r}, which is not an argument of the tool. {hint}")
            self._sources.append((parameter, source))

    def __call__(self, values: dict[str, Any], call: ToolCall, result: Any = None) -> Any:
        special = {"call": call, "result": result, "all": values}
        keywords: dict[str, Any] = {}
        for parameter, source in self._sources:
            if source in special:
                keywords[parameter.name] = special[source]
            elif source == "argument":
                absent = None if parameter.default is inspect.Parameter.empty else parameter.default
                keywords[parameter.name] = values.get(parameter.name, absent)
            elif parameter.kind is inspect.Parameter.VAR_KEYWORD:
                keywords = {**values, **keywords}
        leading = [keywords.pop(p.name) for p, _ in self._sources if p.kind is inspect.Parameter.POSITIONAL_ONLY]
        return self.function(*leading, **keywords)


def copied(values: dict[str, Any]) -> dict[str, Any]:
    """Return a deep copy, since users' code may change what it is given. Most values need none of their own."""
    return {key: item if type(item) in (str, int, float, bool) else copy.deepcopy(item) for key, item in values.items()}


def parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    """Return a function's parameters, with annotations that were written as strings resolved."""
    return list(resolved(function).parameters.values())


def resolved(function: Callable[..., Any]) -> inspect.Signature:
    try:
        return inspect.signature(function, eval_str=True)
    except NameError as error:
        raise DefinitionError(f"an annotation cannot be resolved ({error}). Import it in the module.") from None


def _check_parameter(parameter: inspect.Parameter) -> None:
    name = parameter.name
    if parameter.kind in _VARIADIC:
        raise DefinitionError(f"*{name} has no schema. Name each parameter, or use Tool(schema=...).")
    if parameter.annotation is inspect.Parameter.empty:
        example = "ToolCall" if name == "call" else "str"
        raise DefinitionError(f"parameter {name!r} has no type. Annotate it, as in `{name}: {example}`.")
    shown = inspect.formatannotation(parameter.annotation)
    try:
        schema = Annotation(parameter.annotation).schema
    except TypeError as error:
        raise DefinitionError(
            f"parameter {name!r} has the type {shown}, which has no JSON schema ({error}). "
            "Use text, numbers, dates, lists, dicts, enums, a dataclass or a pydantic model."
        ) from None
    if b'"writeOnly":true' in codec.encode(schema):
        raise DefinitionError(f"parameter {name!r} hides its value, so it cannot be stored. Read secrets in the tool.")
