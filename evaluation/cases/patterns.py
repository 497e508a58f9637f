"""Patterns, with which a case describes the arguments and outputs that real ones must fit."""

import re
from decimal import Decimal
from typing import Any

from runs.redaction.masking import leaves
from runs.redaction.patterns import MASK, compile_any
from sayso import codec
from sayso.exceptions import suggest
from sayso.text import composed, folded

OPERATORS = ("$contains", "$lacks", "$matches", "$min", "$max", "$exactly")
_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d{1,3})?")


def fits(pattern: Any, value: Any) -> bool:
    """Return whether a value fits a pattern.

    A mapping names only the keys that matter, a list names every item, and a masked part stands for anything.
    """
    return _fits(_composed(pattern), _composed(value))


def _fits(pattern: Any, value: Any) -> bool:
    if has_operators(pattern):
        return all(_holds(operator, operand, value) for operator, operand in pattern.items())
    if isinstance(pattern, dict):
        return isinstance(value, dict) and all(_fits(item, value.get(key)) for key, item in pattern.items())
    if isinstance(pattern, list):
        return isinstance(value, list) and len(pattern) == len(value) and all(map(_fits, pattern, value))
    if isinstance(pattern, str) and MASK in pattern:
        return value is not None and _fits_around_masks(pattern.split(MASK), codec.as_text(value))
    if isinstance(pattern, str) != isinstance(value, str) and _number(pattern) is not None:
        return _number(pattern) == _number(value)  # Someone who writes `order_id: 1007` means "1007" too.
    return bool(pattern == value) and isinstance(pattern, bool) == isinstance(value, bool)


def has_operators(pattern: Any) -> bool:
    return isinstance(pattern, dict) and any(str(key).startswith("$") for key in pattern)


def checked(pattern: Any) -> Any:
    """Return the pattern, or raise `ValueError` if it has an operator that cannot be applied."""
    if has_operators(pattern):
        for operator, operand in pattern.items():
            _check(operator, operand)
    elif isinstance(pattern, dict | list):
        for item in pattern.values() if isinstance(pattern, dict) else pattern:
            checked(item)
    return pattern


def literal(value: Any) -> Any:
    """Return the pattern for a value whose own keys might be taken for operators."""
    if has_operators(value):
        return {"$exactly": value}
    if isinstance(value, dict):
        return {key: literal(item) for key, item in value.items()}
    return [literal(item) for item in value] if isinstance(value, list) else value


def _check(operator: str, operand: Any) -> None:
    if operator not in OPERATORS:
        raise ValueError(f"{operator[:40]!r} is not an operator. {suggest(operator, OPERATORS)}")
    if operator in ("$min", "$max") and _number(operand) is None:
        raise ValueError(f"{operator} takes a number.")
    if operator == "$matches":
        try:
            compile_any(str(operand))
        except ValueError as error:
            raise ValueError(f"$matches takes a regular expression, and {str(operand)[:40]!r} {error}.") from None


def _holds(operator: str, operand: Any, value: Any) -> bool:
    if operator == "$exactly":
        return bool(operand == value)
    if operator in ("$min", "$max"):
        bound, number = _number(operand), _number(value)
        return bound is not None and number is not None and (number >= bound if operator == "$min" else number <= bound)
    if operator == "$matches":
        return value is not None and any(compile_any(str(operand)).spans(codec.as_text(value)))
    # Each text by itself too, since as JSON its line breaks and quotation marks are escaped.
    texts = {_loose(value), *map(folded, leaves(value))}
    parts = map(_loose, operand if isinstance(operand, list) else [operand])
    found = [any(part in text for text in texts) for part in parts]
    return all(found) if operator == "$contains" else not any(found)


def _fits_around_masks(parts: list[str], text: str) -> bool:
    first, *middle, last = parts
    if not (text.startswith(first) and text[len(first) :].endswith(last)):
        return False
    rest = text[len(first) : len(text) - len(last)]
    for part in middle:
        if (at := rest.find(part)) < 0:
            return False
        rest = rest[at + len(part) :]
    return True


def _loose(value: Any) -> str:
    return "" if value is None else folded(codec.as_text(value))


def _composed(value: Any) -> Any:
    """Return the value with every text and key in one Unicode form, so that texts that look the same are equal."""
    if isinstance(value, dict):
        return {_composed(key): _composed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_composed(item) for item in value]
    return composed(value) if isinstance(value, str) else value


def _number(value: Any) -> Decimal | None:
    is_scalar = isinstance(value, int | float | str) and not isinstance(value, bool)
    return Decimal(str(value)) if is_scalar and _NUMBER.fullmatch(str(value)) else None
