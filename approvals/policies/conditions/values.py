"""The names that a condition can use, and what their values mean.

Every number is a decimal, and whatever is in doubt cannot be evaluated.
"""

import decimal
import operator
import re
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from decimal import Decimal, InvalidOperation
from functools import partial
from typing import Any

from approvals.policies.rules import CallFacts
from sayso.codec import ExactFloat
from sayso.schema_dialects import target_of
from sayso.schemas import MAX_DEPTH

_KINDS = {
    Decimal: "a number", str: "text", bool: "true or false", type(None): "null", list: "a list", dict: "an object",
    bytes: "bytes", datetime: "a time", timedelta: "a duration",
}  # fmt: skip
_ORDERED = (Decimal, str, bytes, datetime, timedelta)
BROKEN_TEXT = re.compile("[\x00\ud800-\udfff]")


class Unevaluable(Exception):
    """The condition is neither true nor false for this call. The message completes "because ..."."""


def read(value: Any) -> Any:
    """Convert one value to what a condition sees. The items of a list or an object are converted when reached."""
    exact = type(value)
    if exact is str:
        # The tool may well see other text than is compared here.
        if BROKEN_TEXT.search(value):
            raise Unevaluable("some text holds a NUL or half of a character")
    elif exact in (int, float, ExactFloat, Decimal):
        value = Decimal(repr(value) if isinstance(value, float) else value)
        if not value.is_finite():
            raise Unevaluable(f"{value} is not a finite number")
    elif exact is partial:  # A fact that is worked out only if a condition reaches it.
        return read(value())
    elif exact is tuple:
        return list(value)
    elif exact not in _KINDS:
        raise Unevaluable(f"a {exact.__name__} cannot be used in a condition")
    return value


def kind(value: Any) -> str:
    """Name a value's type for a message."""
    return _KINDS[type(value)]


def truth(value: Any) -> bool:
    if isinstance(value, bool):
        return value
    raise Unevaluable(f"it gives {kind(value)} where true or false is needed")


def equal(left: Any, right: Any) -> bool:
    if left is None or right is None:
        return left is right
    if type(left) is not type(right):
        raise Unevaluable(f"it compares {kind(left)} with {kind(right)}")
    if isinstance(left, list):
        return len(left) == len(right) and not _some_pair(zip(left, right, strict=True), are_equal=False)
    if isinstance(left, dict):
        return left.keys() == right.keys() and not _some_pair(((left[k], right[k]) for k in left), are_equal=False)
    return bool(left == right)


def among(value: Any, items: Any) -> bool:
    if not isinstance(items, list | dict):
        raise Unevaluable(f"`in` needs a list or an object, and got {kind(items)}")
    return _some_pair(((value, item) for item in items), are_equal=True)


def _some_pair(pairs: Iterable[tuple[Any, Any]], *, are_equal: bool) -> bool:
    """Check whether any pair is equal, or unequal. One clear answer settles it, even if others cannot be compared."""
    doubt = None
    for left, right in pairs:
        try:
            if equal(read(left), read(right)) is are_equal:
                return True
        except Unevaluable as error:
            doubt = error
    if doubt:
        raise doubt
    return False


def item_at(holder: Any, key: Any) -> Any:
    if isinstance(holder, dict) and isinstance(key, str | Decimal) and key in holder:
        return read(holder[key])
    if isinstance(holder, list) and isinstance(key, Decimal) and 0 <= key < len(holder) and key == int(key):
        return read(holder[int(key)])
    raise Unevaluable(f"it looks up an entry that {kind(holder)} does not have")


def _ordering(compare: Callable[[Any, Any], Any]) -> Callable[[Any, Any], bool]:
    def apply(left: Any, right: Any) -> bool:
        if type(left) is not type(right) or not isinstance(left, _ORDERED):
            raise Unevaluable(f"it compares {kind(left)} with {kind(right)}")
        return bool(compare(left, right))

    return apply


def _arithmetic(sign: str, calculate: Callable[[Any, Any], Any], *others: type) -> Callable[[Any, Any], Any]:
    def apply(left: Any, right: Any) -> Any:
        try:
            if isinstance(left, Decimal) and isinstance(right, Decimal):
                with decimal.localcontext(prec=400):
                    return calculate(left, right)
            if isinstance(left, others) and isinstance(right, others):
                return calculate(left, right)
        except ArithmeticError:
            raise Unevaluable("it divides by zero or makes too large a number") from None
        except TypeError:
            pass
        raise Unevaluable(f"it has {sign} between {kind(left)} and {kind(right)}")

    return apply


def _negative(value: Any) -> Decimal:
    if isinstance(value, Decimal):
        return value.copy_negate()
    raise Unevaluable(f"it has a minus before {kind(value)}")


OPERATORS: dict[str, Callable[..., Any]] = {
    "_==_": equal,
    "_!=_": lambda left, right: not equal(left, right),
    "_<_": _ordering(operator.lt),
    "_<=_": _ordering(operator.le),
    "_>_": _ordering(operator.gt),
    "_>=_": _ordering(operator.ge),
    "_+_": _arithmetic("+", operator.add, str, bytes, list, datetime, timedelta),
    "_-_": _arithmetic("-", operator.sub, datetime, timedelta),
    "_*_": _arithmetic("*", operator.mul),
    "_/_": _arithmetic("/", operator.truediv),
    "_%_": _arithmetic("%", operator.mod),
    "-_": _negative,
    "!_": lambda value: not truth(value),
    "@in": among,
    "_[_]": item_at,
}


# The names, and their values for one call.

NAMES: dict[str, tuple[str, ...] | None] = {
    "args": None,
    "origin": None,
    "tool": ("name", "effect", "reversible"),
    "agent": (),
    "run": ("id", "context", "labels", "flags"),
    "requester": ("name", "groups"),
}
"""Each with its fields, or None where they depend on the tool."""


def facts(call: CallFacts) -> dict[str, Any]:
    """Return the value of each name for one call."""
    return {
        "args": _with_decimals(call.args, [call.schema], call.schema, 0),
        "origin": {name: partial(call.origin_of, name) for name in call.args},
        "tool": {"name": call.tool, "effect": call.effect, "reversible": call.reversible},
        "agent": call.agent,
        "run": {"id": call.run_id, "context": call.context, "labels": call.labels, "flags": call.flags},
        "requester": {"name": call.requester, "groups": call.requester_groups},
    }


def alternatives(parts: list[Any], root: dict[str, Any]) -> list[dict[str, Any]]:
    """Return every part of a schema that may describe a value, following references and unions."""
    found: dict[int, dict[str, Any]] = {}
    waiting = list(parts)
    while waiting:
        part = waiting.pop()
        if isinstance(part, dict) and id(part) not in found:
            found[id(part)] = part
            for union in ("anyOf", "oneOf", "allOf"):
                waiting += part.get(union, ())
            if str(part.get("$ref")).startswith("#"):
                waiting.append(target_of(part["$ref"], root))
    return list(found.values())


def types(options: list[dict[str, Any]]) -> set[str]:
    """Return the JSON types that the options name. A decimal is a number, though it may travel as text."""
    found = set()
    for option in options:
        named = "number" if option.get("format") == "decimal" else option.get("type", ())
        found |= {named} if isinstance(named, str) else set(named)
    return found


def _with_decimals(value: Any, parts: list[Any], root: dict[str, Any], depth: int) -> Any:
    """Turn each text that the schema calls a number into a decimal."""
    if not isinstance(value, str | list | dict) or depth > MAX_DEPTH or not (options := alternatives(parts, root)):
        return value
    if isinstance(value, str):
        try:
            return Decimal(value) if "number" in types(options) else value
        except InvalidOperation:
            return value
    if isinstance(value, list):
        return [_with_decimals(v, [item_schema(o, at) for o in options], root, depth + 1) for at, v in enumerate(value)]
    return {
        name: _with_decimals(
            item, [o.get("properties", {}).get(name, o.get("additionalProperties")) for o in options], root, depth + 1
        )
        for name, item in value.items()
    }


def item_schema(option: dict[str, Any], at: int) -> Any:
    """Return the schema of one item of a list."""
    first = option.get("prefixItems", ())
    return first[at] if at < len(first) else option.get("items")
