"""Wraps cel-expr-python: its parser, and its functions applied to the values that it handles faithfully."""

import re
import threading
from collections.abc import Callable
from datetime import datetime, timedelta
from decimal import Decimal
from functools import cache, lru_cache
from typing import Any

from cel_expr_python import cel  # type: ignore[import-untyped]
from cel_expr_python.ext import ext_strings  # type: ignore[import-untyped]

from approvals.policies.conditions.values import Unevaluable, read
from sayso.exceptions import suggest

_MAX_OPERANDS = 4
_FAMILIAR = (
    "all", "exists", "exists_one", "filter", "map", "has", "size", "contains", "startsWith", "endsWith", "matches",
    "lowerAscii", "upperAscii", "trim", "split", "int", "double", "string", "timestamp", "duration", "commands",
)  # fmt: skip
_AS_TEXT = {datetime: "timestamp", timedelta: "duration"}  # It gives these out, but takes them in only as text.
_lock = threading.Lock()  # The library makes no promise about threads.


class InvalidCondition(Exception):
    """The text is not a condition at all, whatever the call."""


@cache
def _environment() -> cel.Env:
    operands = {f"v{number}": cel.Type.DYN for number in range(_MAX_OPERANDS)}
    return cel.NewEnv(variables=operands, extensions=[ext_strings.ExtStrings()])


def parse(source: str) -> bytes:
    """Return a serialised `cel.expr.ParsedExpr`. It is not type-checked, since the checker refuses `1 < 1.5`."""
    try:
        with _lock:
            return bytes(_environment().compile(source, disable_check=True).serialize())
    except RuntimeError as error:
        found = re.search(r"<input>:(\d+):(\d+): (?:Syntax error: )?(.*)", str(error))
        if not found:
            raise InvalidCondition("It is too long or too deeply nested. Split it into several policies.") from None
        if "'<EOF>'" in found[3]:
            raise InvalidCondition("It ends too soon. Look for a missing value, bracket or quote.") from None
        place = f"character {found[2]}" + (f" of its line {found[1]}" if "\n" in source else "")
        raise InvalidCondition(f"It cannot be read at {place}: {found[3].split(' expecting ')[0]}.") from None


def function(name: str, operands: int, method: bool) -> Callable[..., Any]:
    """Return one of the library's functions as a Python one, or raise `InvalidCondition` if there is none like it."""
    if name == "type":
        raise InvalidCondition("type() is not available, since all numbers are of one kind here.")
    if _compile_call(name, ("dyn",) * operands, method) is None:
        if name in _FAMILIAR:
            raise InvalidCondition(f"{name}() is given the wrong number of values, or is in the wrong place.")
        raise InvalidCondition(f"There is no function {name}() that is used like this. {suggest(name, _FAMILIAR)}")

    def apply(*values: Any) -> Any:
        if name == "size" and isinstance(values[0], str | list | dict):
            return Decimal(len(values[0]))
        if name in ("double", "dyn") and isinstance(values[0], Decimal):
            return values[0]
        expression = _compile_call(name, tuple(_AS_TEXT.get(type(value), "dyn") for value in values), method)
        data = {f"v{number}": _to_library_value(value) for number, value in enumerate(values)}
        with _lock:
            result = expression.eval(data=data) if expression else None
            # An error comes back as a value, and a truthy one.
            if result is None or result.type() == cel.Type.ERROR:
                raise Unevaluable(f"{name}() cannot work with what it was given")
            return read(result.plain_value())

    return apply


@lru_cache(maxsize=1024)
def _compile_call(name: str, conversions: tuple[str, ...], method: bool) -> cel.Expression | None:
    operands = [f"{conversion}(v{number})" for number, conversion in enumerate(conversions)]
    source = f"{operands[0]}.{name}({', '.join(operands[1:])})" if method else f"{name}({', '.join(operands)})"
    try:
        with _lock:
            return _environment().compile(source)
    except RuntimeError:
        return None


def _to_library_value(value: Any) -> Any:
    """Convert a value to the library's types, or raise `Unevaluable` if that would change it."""
    if isinstance(value, Decimal):
        if -(2**63) <= value < 2**63 and value == int(value):
            return int(value)
        if Decimal(repr(float(value))) != value:
            raise Unevaluable("a number is too large or too precise for a function")
        return float(value)
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, timedelta):
        return f"{value.total_seconds():f}s"
    if isinstance(value, bytes) and 0 in value:
        raise Unevaluable("some bytes hold a NUL")
    if isinstance(value, list):
        return [_to_library_value(read(item)) for item in value]
    if isinstance(value, dict):
        return {_to_library_value(read(key)): _to_library_value(read(item)) for key, item in value.items()}
    return value
