"""Makes a tool of an annotated function: its entry in the listing, its typed arguments, and its result as JSON."""

import inspect
import json
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Annotated, Any, get_args

from pydantic import (
    ConfigDict,
    Field,
    PydanticUndefinedAnnotation,
    PydanticUserError,
    TypeAdapter,
    ValidationError,
    create_model,
)
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from sayso_client.calls import Preview
from sayso_client.errors import ToolError
from sayso_client.files import DESCRIPTION, File, in_result
from sayso_client.plain import in_order
from sayso_client.serving.options import Options, as_listed, check_name, suggest
from sayso_client.serving.protocol import Answer, Call, Happened, NotHappened, json_answer, unverified
from sayso_client.signatures import hint_of, signature_of

_EMPTY = inspect.Parameter.empty
_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
_CONFIG = ConfigDict(extra="forbid", allow_inf_nan=False)
_LONGEST_WITH_UNDO = 59
_PLAIN_DATA = "Use text, numbers, dates, lists, dicts, enums, a dataclass or a pydantic model."


class AnnotatedTool:
    """A function that `@tools.tool` has decorated. Anything that is wrong with it raises `TypeError`."""

    def __init__(
        self, function: Callable[..., Any], name: str | None, description: str | None, options: Options
    ) -> None:
        self.name = name or getattr(function, "__name__", "")
        check_name("a tool", self.name)
        with _defining(f"Tool {self.name!r}"):
            if inspect.isgeneratorfunction(inner := inspect.unwrap(function)) or inspect.isasyncgenfunction(inner):
                raise TypeError("it needs a plain or async function that returns its result.")
            if _is_async_under_atomic(inspect.unwrap(function, stop=_is_async_under_atomic)):
                raise TypeError(
                    "@transaction.atomic does nothing for an async function, so a refusal would roll nothing back. "
                    "Make it a plain function."
                )
            if not isinstance(description, str | None):
                raise TypeError(f"description must be text, not {description!r}.")
            shown = [each for each in signature_of(function).parameters.values() if not _is_call(function, each)]
            # Fields get neutral names, so that a parameter may be called `schema`, `json` or `model_config`.
            self._names = {f"field{index}": each.name for index, each in enumerate(shown)}
            fields = {field: _field(function, each) for field, each in zip(self._names, shown, strict=True)}
            self._arguments = create_model("Arguments", __config__=_CONFIG, **fields)
            returns = _hint(function, "return")
            self._returns = None if returns in (Any, object) else _adapter("its return type", returns)
            self.options = as_listed(options, list(self._names.values()))
        self.entry: dict[str, Any] = {
            "name": self.name,
            "description": description or inspect.getdoc(function) or "",
            "schema": {key: value for key, value in self._arguments.model_json_schema().items() if key != "title"},
            "result_schema": self._returns and self._returns.json_schema(),
            "options": self.options,
        }
        self.takes_files = DESCRIPTION in json.dumps(self.entry["schema"], default=str)
        self.returns_files = DESCRIPTION in json.dumps(self.entry["result_schema"], default=str)

    def bind(self, purpose: str, function: Callable[..., Any]) -> Callable[[Call], Any]:
        """Return what calls the tool's function, or a hook, with whichever of the arguments it asks for."""
        parameters, names = signature_of(function).parameters.values(), list(self._names.values())
        if purpose == "undo":
            self._describe_undo(function)
            names.append("result")
        wants_call = [p.name for p in parameters if p.name not in names and (p.name == "call" or _is_call(function, p))]
        for each in parameters:
            if each.name not in (*names, *wants_call, "args") and each.default is _EMPTY and each.kind not in _VARIADIC:
                raise TypeError(
                    f"The {purpose} hook of tool {self.name!r}: it asks for {each.name!r}, "
                    f"which is not an argument of the tool. {suggest(each.name, names)}"
                )

        def invoke(call: Call) -> Any:
            values = self._values(call)
            offered = {"args": values, **values, **dict.fromkeys(wants_call, call)}
            if purpose == "undo":
                offered["result"] = self._typed(call.result)
            given = {p.name: offered[p.name] for p in parameters if p.name in offered and p.kind not in _VARIADIC}
            if any(p.kind is p.VAR_KEYWORD for p in parameters):
                given = values | given
            leading = [given.pop(p.name, p.default) for p in parameters if p.kind is p.POSITIONAL_ONLY]
            return function(*leading, **given)

        return invoke

    def _describe_undo(self, function: Callable[..., Any]) -> None:
        if self.options["effect"] == "read":
            raise TypeError(f"The undo hook of tool {self.name!r}: only a write can be undone, and the tool is a read.")
        if len(self.name) > _LONGEST_WITH_UNDO:
            raise TypeError(
                f"The undo hook of tool {self.name!r}: shorten its name to {_LONGEST_WITH_UNDO} characters."
            )
        result = signature_of(function).parameters.get("result")
        needs_result = result is not None and result.default is _EMPTY
        self.entry["undo"] = {"description": inspect.getdoc(function) or "", "needs_result": needs_result}

    def _typed(self, result: Any) -> Any:
        """Return a call's result as the function's return type, where it still fits that."""
        with suppress(ValidationError):
            if self._returns:
                return self._returns.validate_python(result)
        return result

    def answer(self, purpose: str, returned: Any) -> Answer:
        """Return the answer for what the function or a hook has returned. It may run a QuerySet's query."""
        if purpose in ("preview", "reconcile"):
            returned = _preview_fields(returned) if purpose == "preview" else _reconcile_fields(returned)
        data, problem = _as_json(returned)
        if purpose == "call" and not problem and self._returns:
            try:
                self._returns.validate_python(list(returned) if _is_django(returned, "QuerySet") else returned)
            except ValidationError as error:
                problem = f"Its result does not fit its return type: {_problems(error)}"
        if not problem or purpose in ("reconcile", "undo"):  # That it happened matters more than what it returned.
            return json_answer(data)
        if purpose == "call" and self.options["effect"] != "read":
            return unverified(data, problem)
        return json_answer({"error": problem}, 422)

    def _values(self, call: Call) -> dict[str, Any]:
        try:
            model = self._arguments.model_validate(call.args)
        except ValidationError as error:
            raise ToolError(f"The arguments do not fit {self.name}: {_problems(error)}") from None
        return {name: getattr(model, field) for field, name in self._names.items()}


@contextmanager
def _defining(what: str) -> Iterator[None]:
    try:
        yield
    except TypeError as error:
        raise TypeError(f"{what}: {error}") from None


def _problems(error: ValidationError) -> str:
    """Say what is wrong and where, without the values, which may be secret."""
    return "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}".lstrip(": ") for each in error.errors()[:20])


def _hint(function: Callable[..., Any], name: str) -> Any:
    try:
        return hint_of(function, name)
    except NameError as error:
        raise TypeError(f"an annotation cannot be resolved ({error}). Import it in the module.") from None


def _is_async_under_atomic(function: Callable[..., Any]) -> bool:
    """Check for Django's decorator around an async function. Its transaction ends before the function begins."""
    if not (inspect.isfunction(function) and inspect.iscoroutinefunction(getattr(function, "__wrapped__", None))):
        return False
    atomic = getattr(sys.modules.get("django.db.transaction"), "Atomic", ())
    return any(isinstance(cell.cell_contents, atomic) for cell in function.__closure__ or ())


def _is_call(function: Callable[..., Any], parameter: inspect.Parameter) -> bool:
    hint = _hint(function, parameter.name)
    return hint is Call or get_args(hint) == (Call, type(None))


def _field(function: Callable[..., Any], parameter: inspect.Parameter) -> Any:
    name, default = parameter.name, parameter.default
    if parameter.kind in _VARIADIC:
        raise TypeError(f"*{name} has no schema. Name each parameter.")
    if parameter.annotation is _EMPTY:
        example = "Call" if name == "call" else "str"
        raise TypeError(f"parameter {name!r} has no type. Annotate it, as in `{name}: {example}`.")
    hint = _hint(function, name)
    if '"writeOnly": true' in json.dumps(_adapter(f"the type of parameter {name!r}", hint).json_schema()):
        raise TypeError(f"parameter {name!r} hides its value, so it cannot be stored. Read secrets in the tool.")
    if isinstance(default, FieldInfo):
        hint, default = Annotated[hint, default], _EMPTY
    aliased = Annotated[hint, Field(alias=name)]  # type: ignore[valid-type]
    return aliased if default is _EMPTY else (aliased, default)


def _adapter(what: str, hint: Any) -> TypeAdapter[Any]:
    try:
        adapter: TypeAdapter[Any] = TypeAdapter(hint)
        adapter.json_schema()
    except (PydanticUserError, PydanticUndefinedAnnotation) as error:
        raise TypeError(f"{what} has no JSON schema ({error.message.split('. ')[0]}). {_PLAIN_DATA}") from None
    return adapter


def _preview_fields(returned: Any) -> Any:
    if isinstance(returned, Preview):
        return {name: value for name, value in vars(returned).items() if value is not None}
    return returned


def _reconcile_fields(returned: Any) -> Any:
    if isinstance(returned, Happened):
        return {"happened": True, "result": returned.result}
    return {"happened": False} if isinstance(returned, NotHappened) else returned


def _as_json(value: Any) -> tuple[Any, str]:
    """Return a value as JSON data, and what had to be left out of it, if anything.

    A model instance is left out. All its fields would give a model and the journal more than its author meant to.
    """
    left_out: list[str] = []

    def convert(part: Any) -> Any:
        if isinstance(part, File):
            return in_result(part)
        if _is_django(part, "QuerySet"):
            return list(part)
        if _is_django(part, "Model") or not _has_own_text(part):
            if isinstance(part, Iterable):  # Such as `dict.values()`.
                return dict(part) if hasattr(part, "keys") else list(part)
            left_out.append(type(part).__name__)
            return f"<{left_out[-1]}>"
        return str(part)  # Such as a lazy translation, or an amount of money.

    data = to_jsonable_python(value, bytes_mode="base64", inf_nan_mode="constants", fallback=convert)
    data = in_order(json.loads(json.dumps(data), parse_constant=str), value)
    if not left_out:
        return data, ""
    fix = "Return the fields that the agent needs, as a dict or with .values()."
    return data, f"Its result holds an instance of {left_out[0]}, which is not JSON. {fix}"


def _has_own_text(value: Any) -> bool:
    return any("__str__" in vars(kind) for kind in type(value).__mro__[:-1])


def _is_django(value: Any, name: str) -> bool:
    """Check for a class of `django.db.models`, without importing Django into an application that has none."""
    return isinstance(value, getattr(sys.modules.get("django.db.models"), name, ()))
