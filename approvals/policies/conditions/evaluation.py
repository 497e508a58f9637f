"""Compiles a condition's tree into a function of a call's facts, and evaluates it."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from approvals.policies.conditions import library, shell
from approvals.policies.conditions.library import InvalidCondition
from approvals.policies.conditions.syntax import Node, explain_slip, tree
from approvals.policies.conditions.values import NAMES, OPERATORS, Unevaluable, kind, read, truth
from sayso.exceptions import suggest

Scope = dict[str, Any]
Program = Callable[[Scope], Any]

MAX_WORK = 100_000
_WORK = "@work"
_NOT_YES_OR_NO = ("_+_", "_-_", "_*_", "_/_", "_%_", "-_", "size", "int", "double", "string", "lowerAscii", "commands")


class _TooMuchWork(Exception):
    """Ends the evaluation at once, where `Unevaluable` might be absorbed by `||` and the loop go on."""


def evaluate(source: str, facts: Scope) -> Any:
    """Return the value of a condition. The only exception that this raises is `Unevaluable`."""
    try:
        return _compiled(source)({**facts, _WORK: [0]})
    except InvalidCondition:
        raise Unevaluable("it is not a valid condition") from None
    except (_TooMuchWork, RecursionError):
        raise Unevaluable("there is too much to go through") from None


def check(source: str, *, yes_or_no: bool) -> None:
    """Raise `InvalidCondition` if the source could not be evaluated for any call."""
    _compiled(source)
    if slip := explain_slip(source):
        raise InvalidCondition(slip)
    top = tree(source)
    if yes_or_no and (
        top.kind in ("list", "map")
        or (top.kind == "literal" and not isinstance(top.value, bool))
        or (top.kind in ("call", "method") and top.value in _NOT_YES_OR_NO)
        or (top.kind != "has" and top.path and top.path[-1] != "reversible" and _is_built_in(top.path))
    ):
        raise InvalidCondition("It must come out as true or false. Compare it with something, as in args.amount <= 20.")


def _is_built_in(path: tuple[str, ...]) -> bool:
    return len(path) == 1 or (len(path) == 2 and path[0] != "args")


@lru_cache(maxsize=4096)
def _compiled(source: str) -> Program:
    return _program(tree(source), frozenset())


def _program(node: Node, local: frozenset[str]) -> Program:
    if node.kind == "loop":
        return _loop(node, local)
    parts = [_program(part, local) for part in node.parts]
    _check_names(node, local)
    match node.kind, node.value:
        case "literal", value:
            return lambda scope: read(value)
        case "name", name:
            return lambda scope: _raise_if_error(scope[name])
        case "field" | "has", _:
            return _field(node, parts[0])
        case "list", _:
            return lambda scope: [part(scope) for part in parts]
        case "map", _:
            return lambda scope: {_key(k(scope)): v(scope) for k, v in zip(parts[::2], parts[1::2], strict=True)}
        case "call", "_&&_" | "_||_":
            return _logic(parts, settles=node.value == "_||_")
        case "call", "_?_:_":
            return lambda scope: parts[1 if truth(parts[0](scope)) else 2](scope)
        case "call", "@not_strictly_false":
            return lambda scope: _value_or_error(parts[0], scope) is not False
        case "call", "commands" if len(parts) == 1:
            return lambda scope: _commands(parts[0](scope), scope)
    apply = OPERATORS.get(node.value) or library.function(node.value, len(parts), node.kind == "method")
    _check_literals(node, apply)

    def call(scope: Scope) -> Any:
        values = [part(scope) for part in parts]
        if node.value == "@in" and isinstance(values[1], list | dict):
            _spend(scope, len(values[1]))
        elif node.value == "_+_" and isinstance(values[0], list):
            _spend(scope, len(values[0]) // 500)
        return apply(*values)

    return call


def _commands(line: Any, scope: Scope) -> list[list[str]]:
    if not isinstance(line, str):
        raise Unevaluable(f"commands() needs text, and got {kind(line)}")
    _spend(scope, min(len(line), shell.MAX_LENGTH) // 4)
    return shell.commands(line)


def _field(node: Node, holder_of: Program) -> Program:
    missing = f"the call has no {'.'.join(node.path) or node.value}"

    def field(scope: Scope) -> Any:
        holder = holder_of(scope)
        if isinstance(holder, dict) and node.kind == "has":
            return node.value in holder
        if isinstance(holder, dict) and node.value in holder:
            return read(holder[node.value])
        raise Unevaluable(missing)

    return field


def _logic(parts: list[Program], *, settles: bool) -> Program:
    """Compile `&&` or `||`. As in CEL, `false && error` is false and `true || error` is true, in either order."""

    def logic(scope: Scope) -> bool:
        doubt = None
        for part in parts:
            try:
                if truth(part(scope)) is settles:
                    return settles
            except Unevaluable as error:
                doubt = doubt or error
        if doubt:
            raise doubt
        return not settles

    return logic


def _loop(node: Node, local: frozenset[str]) -> Program:
    """Compile the loop that the parser makes of `all`, `exists`, `exists_one`, `map` and `filter`."""
    item_name, result_name = node.value
    items_of, start = (_program(part, local) for part in node.parts[:2])
    goes_on, step, result = (_program(part, local | {item_name, result_name}) for part in node.parts[2:])

    def loop(outer: Scope) -> Any:
        items = items_of(outer)
        if not isinstance(items, list | dict):
            raise Unevaluable(f"it goes through {kind(items)} as if it were a list")
        scope = {**outer, result_name: start(outer)}
        for item in items:
            _spend(scope, 1)
            if not goes_on(scope):
                break
            scope[item_name] = _value_or_error(read, item)
            scope[result_name] = _value_or_error(step, scope)
        return result(scope)

    return loop


def _value_or_error(function: Callable[[Any], Any], given: Any) -> Any:
    try:
        return function(given)
    except Unevaluable as doubt:
        return doubt


def _raise_if_error(value: Any) -> Any:
    if isinstance(value, Unevaluable):
        raise Unevaluable(*value.args)
    return value


def _key(value: Any) -> Any:
    if isinstance(value, list | dict | bool):
        raise Unevaluable(f"it uses {kind(value)} as a key")
    return value


def _spend(scope: Scope, work: int) -> None:
    scope[_WORK][0] += work
    if scope[_WORK][0] > MAX_WORK:
        raise _TooMuchWork


def _check_names(node: Node, local: frozenset[str]) -> None:
    path = node.path
    if not path or path[0] in local:
        return
    if path[0] not in NAMES:
        if path[0].lower() in ("true", "false", "null"):
            raise InvalidCondition(f"Write {path[0].lower()} in small letters.")
        raise InvalidCondition(
            f"There is nothing called {path[0]!r}. For an argument write args.{path[0]}, and put text in quotes. "
            f"{suggest(path[0], NAMES)}"
        )
    if path[0] == "origin" and len(path) > 2:
        raise InvalidCondition(f"There is no {'.'.join(path)}. Write origin.{path[1]}, which covers all that is in it.")
    if len(path) == 2 and (known := NAMES[path[0]]) is not None and path[1] not in known:
        raise InvalidCondition(f"There is no {'.'.join(path)}. {suggest(path[1], known) if known else 'It is a name.'}")


def _check_literals(node: Node, apply: Callable[..., Any]) -> None:
    """Refuse a pattern or a time that is wrong as written, and so for every call."""
    if node.value in ("matches", "timestamp", "duration") and node.parts[-1].kind == "literal":
        written = node.parts[-1].value
        others = [""] * (len(node.parts) - 1)
        try:
            apply(*others, read(written))
        except Unevaluable:
            what = "regular expression (RE2)" if node.value == "matches" else node.value
            raise InvalidCondition(f"{str(written)!r} is not a valid {what}.") from None
