"""A function's arguments as the JSON that an approver sees, and back."""

import inspect
import sys
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cached_property
from types import SimpleNamespace
from typing import Any, get_type_hints

from pydantic import ConfigDict, PydanticUserError, TypeAdapter, ValidationError, with_config
from typing_extensions import TypedDict

from sayso_client.errors import ToolError
from sayso_client.plain import in_order, overlay

_CONFIG = ConfigDict(extra="forbid", allow_inf_nan=False, ser_json_inf_nan="constants")
_LENIENT: dict[str, Any] = {}
if sys.version_info >= (3, 14):  # Annotations are lazy there, and may name what exists only for type checkers.
    from annotationlib import Format

    _LENIENT["annotation_format"] = Format.FORWARDREF


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    return inspect.signature(function, **_LENIENT)


def hint_of(function: Callable[..., Any], name: str) -> Any:
    """A parameter's type, or that of "return". One at a time, since another may exist only for type checkers."""
    signature = signature_of(function)
    given = signature.return_annotation if name == "return" else signature.parameters[name].annotation
    holder = SimpleNamespace(__annotations__={name: Any if given is inspect.Signature.empty else given})
    return get_type_hints(holder, getattr(inspect.unwrap(function), "__globals__", {}), include_extras=True)[name]


class Signature:
    def __init__(self, function: Callable[..., Any], ignore: Collection[str]) -> None:
        self._function, self._signature = function, signature_of(function)
        parameters = self._signature.parameters
        if strangers := set(ignore) - set(parameters):
            raise TypeError(f"`ignore` names {sorted(strangers)}, which {function.__name__} does not take.")
        self.shown = {name: each for name, each in parameters.items() if name not in {"self", "cls", *ignore}}

    @cached_property
    def schema(self) -> dict[str, Any]:
        return self._adapter.json_schema()

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """Every argument by name, validated and with defaults filled in, and the JSON of those that are shown."""
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        valid = self._adapter.validate_python({name: bound.arguments[name] for name in self.shown})
        return bound.arguments | valid, self._json(valid)

    def approved(self, given: dict[str, Any], args: dict[str, Any]) -> dict[str, Any]:
        """`given`, changed to match `args`. That undoes any change made to the caller's objects during the wait."""
        try:
            own = {name: given[name] for name in self.shown}
            chosen = overlay(own, self._json(own), args)
            valid = self._adapter.validate_python(chosen)
        except ValidationError as error:
            raise ToolError(f"The approved arguments do not fit {self._function.__name__}: {error}") from error
        return given | {name: own[name] if chosen[name] is own[name] else valid[name] for name in own}

    def call(self, arguments: dict[str, Any]) -> Any:
        bound = self._signature.bind_partial()
        bound.arguments.update(arguments)
        return self._function(*bound.args, **bound.kwargs)

    def restore(self, result: Any) -> Any:
        """A stored result as the type that the function returns, where it fits."""
        with suppress(NameError, PydanticUserError, ValidationError):
            return TypeAdapter(hint_of(self._function, "return")).validate_python(result)
        return result

    def _json(self, values: dict[str, Any]) -> dict[str, Any]:
        return dict(in_order(self._adapter.dump_python(values, mode="json", by_alias=True, warnings=False), values))

    @cached_property
    def _adapter(self) -> TypeAdapter[dict[str, Any]]:
        name, make = self._function.__name__, TypedDict
        try:
            hints = {each.name: _gathered(each, hint_of(self._function, each.name)) for each in self.shown.values()}
            return TypeAdapter(with_config(_CONFIG)(make(name, hints)))  # type: ignore[operator]
        except (NameError, PydanticUserError) as error:
            raise TypeError(
                f"An argument of {name} cannot be shown to an approver. Name it in `ignore=[...]`. "
                + str(error).partition(". ")[0]
            ) from error


def _gathered(parameter: inspect.Parameter, hint: Any) -> Any:
    if parameter.kind is parameter.VAR_POSITIONAL:
        return tuple[hint, ...]
    if parameter.kind is parameter.VAR_KEYWORD:
        return dict[str, hint]
    return hint | None if parameter.default is None and isinstance(hint, type) else hint
