"""Conditions that CEL accepts and that cannot mean what their author meant, such as `300 < args.amount < 400`."""

import re
from decimal import Decimal

from approvals.policies.conditions.syntax import Node, tree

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
