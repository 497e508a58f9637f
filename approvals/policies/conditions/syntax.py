"""Parses a condition into a tree, and finds the slips that CEL accepts, such as `300 < args.amount < 400`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from typing import Any, Literal

from google.protobuf.any_pb2 import Any as AnyMessage

from approvals.policies.conditions import library, syntax_pb2
from approvals.policies.conditions.library import InvalidCondition
from approvals.policies.conditions.values import BROKEN_TEXT
from approvals.policies.rules import ORIGINS

MAX_LENGTH = 4000
_MAX_DEPTH = 60
_SLIPS = {
    r"[“”‘’]": "Use straight quotes.",
    r"(?<![=!<>])=(?!=)": "To compare, write ==, !=, <= or >=.",
    r"(?i)\band\b": "Write && for and.",
    r"(?i)\bor\b": "Write || for or.",
    r"(?i)\bnot\b": "Write ! for not, as in !(agent in ['a', 'b']).",
    r"[$€£]\d|\d,\d": "Write numbers plainly, as in 1250.50.",
}


@dataclass(frozen=True)
class Node:
    kind: Literal["literal", "name", "field", "has", "call", "method", "list", "map", "loop"]
    value: Any = None
    """The literal, or the name of the variable, field or function. For a loop, its item's and its result's names."""
    parts: tuple["Node", ...] = ()
    """A method's first is its receiver. A loop has its range, start, test, step and result."""

    def walk(self) -> Iterator["Node"]:
        yield self
        for part in self.parts:
            yield from part.walk()

    @property
    def path(self) -> tuple[str, ...]:
        """`args.order.id` as its three names. Empty for anything but a chain of fields."""
        if self.kind == "name":
            return (self.value,)
        if self.kind in ("field", "has"):
            name = self.value
        elif self.value == "_[_]" and self.parts and self.parts[1].kind == "literal":
            name = self.parts[1].value
        else:
            return ()
        holder = self.parts[0].path
        return (*holder, name) if holder and isinstance(name, str) else ()


@lru_cache(maxsize=4096)
def tree(source: str) -> Node:
    """Parse a condition, or raise `InvalidCondition`."""
    if len(source) > MAX_LENGTH:
        raise InvalidCondition(f"It is longer than {MAX_LENGTH:,} characters. Split it into several policies.")
    if BROKEN_TEXT.search(source):
        raise InvalidCondition("It holds a NUL or half of a character. Type it again.")
    try:
        serialised = library.parse(source)
    except InvalidCondition as error:
        unquoted = re.sub(r"\"[^\"]*\"|'[^']*'", "", source)
        hints = [hint for slip, hint in _SLIPS.items() if re.search(slip, unquoted)]
        raise InvalidCondition(" ".join([str(error), *hints])) from None
    # A protocol buffer, wrapped in an `Any`, is the library's only way to show a tree.
    return _node(syntax_pb2.ParsedExpr.FromString(AnyMessage.FromString(serialised).value).expr, 0)


def _node(serialised: bytes, depth: int) -> Node:
    if depth > _MAX_DEPTH:
        raise InvalidCondition("It is too deeply nested. Split it into several policies.")
    expr = syntax_pb2.Expr.FromString(serialised)

    def parts(*inner: bytes) -> tuple[Node, ...]:
        return tuple(_node(part, depth + 1) for part in inner)

    match expr.WhichOneof("kind"):
        case "constant":
            return Node("literal", _constant(expr.constant))
        case "identifier":
            return Node("name", expr.identifier.name)
        case "select":
            select = expr.select
            return Node("has" if select.is_presence_test else "field", select.field, parts(select.operand))
        case "call" if expr.call.receiver:
            return Node("method", expr.call.function, parts(expr.call.receiver, *expr.call.arguments))
        case "call":
            return Node("call", expr.call.function, parts(*expr.call.arguments))
        case "list":
            return Node("list", None, parts(*expr.list.items))
        case "struct" if not expr.struct.message_name:
            return Node("map", None, parts(*(part for each in expr.struct.entries for part in (each.key, each.value))))
        case "comprehension":
            loop = expr.comprehension
            names = (loop.item_name, loop.result_name)
            return Node("loop", names, parts(loop.range, loop.start, loop.test, loop.step, loop.result))
    raise InvalidCondition("It builds a message with Name{...}, which a condition has no use for.")


def _constant(constant: syntax_pb2.Constant) -> Any:
    match constant.WhichOneof("kind"):
        case "bool_value":
            return constant.bool_value
        case "int_value":
            return Decimal(constant.int_value)
        case "uint_value":
            return Decimal(constant.uint_value)
        case "double_value":
            return Decimal(repr(constant.double_value))
        case "string_value":
            return constant.string_value.decode(errors="replace")
        case "bytes_value":
            return constant.bytes_value
    return None


ORDERINGS = {"_<_": "<", "_<=_": "<=", "_>_": ">", "_>=_": ">="}
_SIGNS = ORDERINGS | {"_==_": "==", "_!=_": "!=", "@in": "in"}


def explain_slip(source: str) -> str:
    """Say what to write instead if a condition cannot mean what its author meant. Otherwise return ""."""
    return next(filter(None, (_slip(node, source) for node in tree(source).walk() if node.kind == "call")), "")


def _slip(node: Node, source: str) -> str:
    if node.value in ("_&&_", "_||_") and (bare := next(filter(_is_plain_value, node.parts), None)):
        return (
            f"{_written(bare)} is not compared with anything. Write a whole comparison on each side of "
            f"{node.value.strip('_')}, or use a list, as in args.kind in ['a', 'b']."
        )
    if node.value not in _SIGNS:
        return ""
    left, right = node.parts
    if slip := _origin_slip(node.value, left, right) or _origin_slip(node.value, right, left):
        return slip
    # The tree has no brackets, and `(args.amount > 500) == args.large` is sound.
    may_be_truths = node.value in ("_==_", "_!=_") and not _is_plain_value(right)
    is_meant = may_be_truths and (isinstance(right.value, bool) or re.search(r"\)\s*[=!]=", source))
    if _is_call(left, *_SIGNS) and not is_meant:
        first, middle, last = map(_written, (*left.parts, right))
        both = f"{first} {_SIGNS[left.value]} {middle} && {middle} {_SIGNS[node.value]} {last}"
        return f"Comparisons cannot be chained. Write each one out, as in {both}."
    if _is_call(left, "!_") and not may_be_truths:
        whole = f"{_written(left.parts[0])} {_SIGNS[node.value]} {_written(right)}"
        return f"The ! applies only to the name after it. Put the comparison in brackets, as in !({whole})."
    return ""


def _origin_slip(operator: str, subject: Node, other: Node) -> str:
    """Refuse a comparison of an origin that could never hold, or never fail."""
    if len(subject.path) != 2 or subject.path[0] != "origin" or subject.kind == "has":
        return ""
    if operator in ORDERINGS or (other.kind == "list" and operator != "@in"):
        return f"Use == with one origin, or list several, as in {_written(subject)} in ['request', 'context']."
    for each in other.parts if other.kind == "list" else (other,):
        if each.kind == "literal" and each.value not in ORIGINS:
            return f"{str(each.value)[:60]!r} is not an origin. The origins are {', '.join(ORIGINS)}."
    return ""


def _is_call(node: Node, *operators: str) -> bool:
    return node.kind == "call" and node.value in operators


def _is_plain_value(node: Node) -> bool:
    return node.kind == "literal" and isinstance(node.value, Decimal | str)


def _written(node: Node) -> str:
    if _is_plain_value(node):
        return repr(node.value[:60]) if isinstance(node.value, str) else str(node.value)
    return ".".join(node.path) if node.path and node.kind != "has" else "…"
