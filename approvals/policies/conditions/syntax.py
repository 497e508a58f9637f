"""Reads a condition into a tree, and finds the slips that CEL accepts."""

import re
import struct
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from typing import Any, Literal

from approvals.policies.conditions import library
from approvals.policies.conditions.library import BadCondition
from approvals.policies.conditions.values import BROKEN_TEXT

# A condition as a tree, read from the protocol buffer that is the library's only way to show one.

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
    """Raises `BadCondition`."""
    if len(source) > MAX_LENGTH:
        raise BadCondition(f"It is longer than {MAX_LENGTH:,} characters. Split it into several policies.")
    if BROKEN_TEXT.search(source):
        raise BadCondition("It holds a NUL or half of a character. Type it again.")
    try:
        serialised = library.parsed(source)
    except BadCondition as error:
        unquoted = re.sub(r"\"[^\"]*\"|'[^']*'", "", source)
        hints = [hint for slip, hint in _SLIPS.items() if re.search(slip, unquoted)]
        raise BadCondition(" ".join([str(error), *hints])) from None
    return _node(_fields(_fields(serialised)[2][0])[2][0], 0)


def _node(message: bytes, depth: int) -> Node:
    """The field numbers are those of `cel.expr.Expr`, in the CEL specification's syntax.proto."""
    if depth > _MAX_DEPTH:
        raise BadCondition("It is too deeply nested. Split it into several policies.")
    number, content = next((number, found[0]) for number, found in _fields(message).items() if number != 2)
    fields = _fields(content)

    def parts(*numbers: int, of: dict[int, list[Any]] = fields) -> tuple[Node, ...]:
        return tuple(_node(part, depth + 1) for each in numbers for part in of[each])

    match number:
        case 3:
            return Node("literal", _constant(fields))
        case 4:
            return Node("name", fields[1][0].decode())
        case 5:
            return Node("has" if any(fields[3]) else "field", fields[2][0].decode(), parts(1))
        case 6:
            return Node("method" if fields[1] else "call", fields[2][0].decode(), parts(1, 3))
        case 7:
            return Node("list", None, parts(1))
        case 8 if not any(fields[1]):
            return Node("map", None, tuple(part for entry in fields[2] for part in parts(3, 4, of=_fields(entry))))
        case 9:
            return Node("loop", (fields[1][0].decode(), fields[3][0].decode()), parts(2, 4, 5, 6, 7))
    raise BadCondition("It builds a message with Name{...}, which a condition has no use for.")


def _constant(fields: dict[int, list[Any]]) -> Any:
    [(number, [raw])] = fields.items()
    match number:
        case 1:
            return None
        case 2:
            return bool(raw)
        case 3 | 4:
            return Decimal(raw - 2**64 if number == 3 and raw >= 2**63 else raw)
        case 5:
            return Decimal(repr(struct.unpack("<d", raw)[0]))
    return raw.decode(errors="replace") if number == 6 else raw


def _fields(message: bytes) -> dict[int, list[Any]]:
    fields: dict[int, list[Any]] = defaultdict(list)
    at = 0
    while at < len(message):
        tag, at = _varint(message, at)
        value: Any
        if tag & 7 == 0:
            value, at = _varint(message, at)
        else:
            size, at = _varint(message, at) if tag & 7 == 2 else (8, at)
            value, at = message[at : at + size], at + size
        fields[tag >> 3].append(value)
    return fields


def _varint(message: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while True:
        value |= (message[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if message[at - 1] < 0x80:
            return value, at


# Conditions that CEL accepts and that cannot mean what their author meant, such as `300 < args.amount < 400`.

ORDERINGS = {"_<_": "<", "_<=_": "<=", "_>_": ">", "_>=_": ">="}
_SIGNS = ORDERINGS | {"_==_": "==", "_!=_": "!=", "@in": "in"}


def slip_in(source: str) -> str:
    """What to write instead, or nothing if the condition has no such slip."""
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


def _is_call(node: Node, *operators: str) -> bool:
    return node.kind == "call" and node.value in operators


def _is_plain_value(node: Node) -> bool:
    return node.kind == "literal" and isinstance(node.value, Decimal | str)


def _written(node: Node) -> str:
    if _is_plain_value(node):
        return repr(node.value[:60]) if isinstance(node.value, str) else str(node.value)
    return ".".join(node.path) if node.path and node.kind != "has" else "…"
